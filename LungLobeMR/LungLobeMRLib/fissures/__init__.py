"""The Segment Editor's Fissure effect. `segments`, `journal`, `curves` and `drawing` need no Qt."""
