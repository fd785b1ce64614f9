"""The Segment Editor's Fissure effect. `drawing` and what it imports need no Qt."""

# A segmentation refers by this role to the node that holds its strokes and other steps.
STEPS_ROLE = "LungLobeMR.FissureStore"
