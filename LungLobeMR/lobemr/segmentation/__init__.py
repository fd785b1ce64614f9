"""From a 3D stack to lungs and lobes, with trained models."""
