"""A site's own MR as training data."""
