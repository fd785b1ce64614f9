"""How often an exam accepts corrections of its lobes, and another person's on the same grid."""

import os
import tempfile
from pathlib import Path

import numpy as np
from scipy import ndimage

from lobemr.errors import InputError
from lobemr.images.image_files import read_volume
from lobemr.images.orientation import reorient
from lobemr.images.volume import Volume
from lobemr.results.result import Result
from lobemr.results.stored_results import check_lies_on

DATA = Path(os.environ.get("LOBEMR_DATA", Path(__file__).parents[2] / "shared" / "data"))
SETS = {"chests/*/lobes.nii.gz": (1, 2), "mr/uva2d-*/lung.nii.gz": (1,)}


def correct(labels: Volume, image: Volume, left: tuple[int, ...]) -> dict[str, list[np.ndarray]]:
    """Return, by kind, a correction's lung and its image."""
    lung, on_left, greys = labels.voxels > 0, np.isin(labels.voxels, left), image.voxels
    size = 2 * round(6 / labels.grid.spacing[1]) + 1
    block = round(16 / labels.grid.spacing[1])
    rows, columns = (
        np.minimum(np.arange(n) // block * block + block // 2, n - 1) for n in lung.shape[1:]
    )
    tissue = np.random.default_rng(0).normal(1, 0.05, lung.shape) * np.percentile(greys, 85)
    return {
        "as it is": [lung, greys],
        "one lung": [on_left, greys],
        "a solid lung": [lung, np.where(on_left, tissue, greys)],
        "6 mm wider": [ndimage.maximum_filter(lung, (1, size, size)), greys],
        "6 mm narrower": [ndimage.minimum_filter(lung, (1, size, size)), greys],
        "in 16 mm blocks": [lung[:, rows][:, :, columns], greys],
    }


def judge(lung: np.ndarray, image: Volume, file: Path) -> tuple[bool, ...]:
    """Tell whether the lung is accepted with the record beside `file`, and by the image alone."""

    def is_accepted(file: Path | None) -> bool:
        try:
            check_lies_on(image.with_voxels(lung.astype(np.uint8)), image, file)
        except InputError:
            return False
        return True

    return is_accepted(file), is_accepted(None)


def record_earlier(lung: np.ndarray, image: Volume, file: Path) -> None:
    """Leave the record of an earlier result, beside a file that has changed since."""
    Result(image.with_voxels(lung.astype(np.uint8)), image=image).save(file, overwrite=True)
    file.write_bytes(b"")


def main(file: Path) -> None:
    for pattern, left in SETS.items():
        cases = [
            [reorient(read_volume(each)) for each in (path, path.with_name("image.nii.gz"))]
            for path in sorted(DATA.glob(pattern))
        ]
        # Every third slice is as telling, and quicker.
        cases = [[v.cropped(np.s_[::3, :, :]) for v in case] for case in cases]
        verdicts: dict[str, list[tuple[bool, ...]]] = {}
        for labels, image in cases:
            for kind, (lung, greys) in correct(labels, image, left).items():
                seen = np.isin(labels.voxels, left, invert=True) if "solid" in kind else True
                record_earlier(seen & (labels.voxels > 0), image.with_voxels(greys), file)
                verdicts.setdefault(kind, []).append(judge(lung, image.with_voxels(greys), file))
            record_earlier(labels.voxels > 0, image, file)
            for other, _ in cases:
                if other is not labels and other.grid.shape == image.grid.shape:
                    verdict = judge(other.voxels > 0, image, file)
                    verdicts.setdefault("another's", []).append(verdict)
        for kind, found in verdicts.items():
            recorded, alone = np.sum(found, axis=0)
            print(f"{pattern}, {kind}: {recorded} with a record, {alone} without, of {len(found)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder, "lobes.nii"))
