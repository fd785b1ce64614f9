"""Whole studies: running every exam, reviewing them, and comparing visits."""
