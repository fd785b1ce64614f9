"""Reading TotalSegmentator's CT and MR datasets as they are unzipped.

Each has meta.csv, and for each scan a folder with the image and `segmentations/<organ>.nii.gz`.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from lobemr.datasets.cases import Case
from lobemr.errors import InputError
from lobemr.images.image_files import read_volume
from lobemr.labels.parts import lobe_files
from lobemr.tables.csv_reading import read_csv

META, MASKS = "meta.csv", "segmentations"
_IMAGES = ("ct.nii.gz", "mri.nii.gz")
# An apex may graze the image's edge by this much, and a smaller mask is a stray speck.
_MOST_CUT_CM2, _LEAST_ML = 2, 5


def find_dataset(folder: Path) -> Path | None:
    """Return `folder` if it is such a dataset, or the dataset that is all that it holds."""
    if not folder.is_dir():
        return None
    inner = [p for p in folder.iterdir() if not p.name.startswith((".", "__MACOSX"))]
    inner = [path for path in inner if path.suffix != ".zip"]
    for root in (folder, *inner * (len(inner) == 1)):
        if (root / META).is_file() and any(root.glob(f"*/{MASKS}/lung_*.nii.gz")):
            return root
    return None


def list_scans(root: Path) -> list[Case]:
    """List the scans of meta.csv that are there, each with its masks, split and age."""
    cases = []
    for row in read_csv(root / META, ["image_id"]):
        name, columns = row["image_id"], {key: row[key] for key in ("age", "split")}
        if image := next(filter(Path.is_file, (root / name / file for file in _IMAGES)), None):
            labels = image.with_name(MASKS)
            cases.append(Case(name, image, name, labels=labels, use=row["split"], columns=columns))
    return cases


def list_chests(root: Path, say: Callable[[str], None]) -> list[Case]:
    """List the scans that hold both lungs whole."""
    scans = list_scans(root)
    say(f"Checking which of TotalSegmentator's {len(scans)} scans hold whole lungs.")
    chests = [scan for scan in scans if _holds_whole_lungs(scan.path.with_name(MASKS))]
    say(f"Scans passed over, as they do not hold whole lungs: {len(scans) - len(chests)}")
    return chests


def _holds_whole_lungs(folder: Path) -> bool:
    files = lobe_files(folder) if folder.is_dir() else []
    try:
        # Most other scans are of the abdomen, which the upper lobes show first.
        return len(files) in (2, 5) and all(map(_is_whole, reversed(files)))
    except InputError:
        # Reading it for use will name the damage.
        return True


def _is_whole(file: Path) -> bool:
    mask = read_volume(file)
    ml = mask.grid.voxel_ml
    cut_cm2 = sum(
        np.count_nonzero(np.moveaxis(mask.voxels, axis, 0)[[0, -1]]) * ml / (spacing / 10)
        for axis, spacing in enumerate(mask.grid.spacing)
    )
    return bool(cut_cm2 <= _MOST_CUT_CM2 and np.count_nonzero(mask.voxels) * ml >= _LEAST_ML)
