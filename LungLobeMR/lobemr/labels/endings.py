"""Moved to sidecar.py."""

from lobemr.labels.sidecar import DICOM_SEG, EXPORT_ENDINGS, SEG_NRRD, split_ending

__all__ = ["DICOM_SEG", "EXPORT_ENDINGS", "SEG_NRRD", "split_ending"]
