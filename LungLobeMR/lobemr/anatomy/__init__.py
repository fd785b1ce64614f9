"""Lungs and lobes: which ones a person has, their names and codes, and where they lie."""
