"""The one way to write: staged, checked, locked, then put in place."""
