"""Pseudo-MR from CT, after Pusterla et al. (arXiv:2108.13754)."""
