"""Where a CT's lobes come from, and the checks on both."""
