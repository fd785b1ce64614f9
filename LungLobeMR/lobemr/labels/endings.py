"""The file endings that pick an export format."""

from pathlib import Path

SEG_NRRD = ".seg.nrrd"
DICOM_SEG = ".dcm"
EXPORT_ENDINGS = (".nii.gz", ".nii", SEG_NRRD, ".nrrd", ".mha", DICOM_SEG)


def split_ending(path: Path) -> tuple[str, str]:
    """`("a.b", ".nii.gz")` for `a.b.NII.GZ`."""
    for ending in EXPORT_ENDINGS:
        if path.name.lower().endswith(ending):
            return path.name[: -len(ending)], ending
    return path.stem, path.suffix.lower()
