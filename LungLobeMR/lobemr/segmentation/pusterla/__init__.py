"""Running the three networks of Pusterla et al. (arXiv:2108.13754)."""
