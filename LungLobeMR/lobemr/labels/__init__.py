"""The one reader for label maps and `.seg.nrrd` files."""
