"""MRML nodes to and from `lobemr`'s Volumes, always in world coordinates. No Qt."""
