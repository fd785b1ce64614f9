"""How often each flag is raised on true lobe maps cut into thick coronal slices, and on faults.

    python benchmarks/flags.py [--data ../shared/data]

It uses the `validate` and `test` rows of shapes/; the flags' limits come from `train` rows.
"""

import argparse
import csv
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from lobemr.anatomy.anatomy import Anatomy
from lobemr.images.grid import Grid
from lobemr.images.image_files import read_volume
from lobemr.images.masks import bounding_box
from lobemr.images.orientation import reorient
from lobemr.images.volume import Volume
from lobemr.results.flags import find_flags

CODES = ("cut-off", "missing-lobe", "fragmented-lobe", "odd-shares", "few-slices", "orientation")
MARGIN = 4


def stack(lobes: Volume, slices: int, depth_share: float) -> Volume:
    """Evenly spaced slices over the middle `depth_share` of the lung, with a margin around."""
    step = depth_share * lobes.grid.shape[0] / slices
    at = lobes.grid.shape[0] / 2 + step * (np.arange(slices) - (slices - 1) / 2)
    voxels = np.pad(lobes.voxels[at.astype(int)], [(0, 0), (MARGIN, MARGIN), (MARGIN, MARGIN)])
    return Volume(voxels, Grid(voxels.shape, lobes.grid.affine @ np.diag([step, 1, 1, 1])))


def variants(lobes: Volume) -> Iterator[tuple[str, Volume]]:
    for slices in (6, 8, 11):
        yield f"{slices} slices over the whole depth", stack(lobes, slices, 1.0)
    for percent in (90, 80, 60):
        yield f"8 slices over {percent}% of the depth", stack(lobes, 8, percent / 100)
    whole = stack(lobes, 8, 1.0)
    cut = MARGIN + round(30 / whole.grid.spacing[1])
    yield "8 slices, top 30 mm cut off", whole.cropped(np.s_[:, cut:, :])
    yield "8 slices, upside down", whole.with_voxels(whole.voxels[:, ::-1])
    # Segmenting labels by position, so a mirrored chest has its sides' labels exchanged.
    exchanged = np.array([0, 2, 2, 1, 1, 1], np.uint8)[whole.voxels[:, :, ::-1]]
    yield "8 slices, lungs only, left and right exchanged", whole.with_voxels(exchanged)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared" / "data")
    shapes = parser.parse_args().data / "shapes"
    with (shapes / "manifest.csv").open(encoding="utf-8") as manifest:
        names = [row["id"] for row in csv.DictReader(manifest) if row["use"] != "train"]
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for name in names:
        lobes = reorient(read_volume(shapes / name / "lobes.nii.gz")).cropped(np.s_[:, ::2, ::2])
        for variant, labels in variants(lobes.cropped(bounding_box(lobes.voxels > 0))):
            codes = {
                flag.code
                for flag in find_flags(
                    labels, Anatomy(parts="lobes" if labels.voxels.max() > 2 else "lungs")
                )
            }
            counts[variant].update([*codes, *["any"] * bool(codes)])
    print(f"| Of {len(names)} subjects | any | {' | '.join(CODES)} |")
    print("|---" * (len(CODES) + 2) + "|")
    for variant, count in counts.items():
        print(f"| {variant} | {' | '.join(str(count[code]) for code in ('any', *CODES))} |")


if __name__ == "__main__":
    main()
