"""The lung segmentation methods of Astley et al. (doi:10.1002/jmri.28643)."""
