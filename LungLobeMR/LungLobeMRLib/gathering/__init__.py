"""From the one volume a user chooses to all the slices and frames of its exam. No Qt."""
