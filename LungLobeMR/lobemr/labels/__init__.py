"""The one reader for label maps, `.seg.nrrd` files and folders of masks."""
