"""The Segment Editor's Fissure effect. `segments`, `journal`, `curves` and `drawing` need no Qt."""

# A segmentation refers by this role to the node that holds its strokes and other steps.
STEPS_ROLE = "LungLobeMR.FissureStore"
