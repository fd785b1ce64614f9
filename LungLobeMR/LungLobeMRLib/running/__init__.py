"""Segmenting in a child process, and putting the result in the scene. No Qt."""
