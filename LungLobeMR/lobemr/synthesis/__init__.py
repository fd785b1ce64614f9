"""Made-up MR: training samples from CT and lobe maps, and the sample exam."""
