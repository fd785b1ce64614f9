"""Lung and lung lobe segmentation on MRI."""
