"""From CT files to pseudo-MR stacks and training sets on disk."""
