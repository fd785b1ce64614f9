"""One module for each kind of image file. Callers go through `lobemr.images.image_files`."""
