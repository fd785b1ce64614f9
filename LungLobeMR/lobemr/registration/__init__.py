"""Aligning another scan to the lobes."""
