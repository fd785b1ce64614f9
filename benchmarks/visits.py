"""What a reviewed visit's fissures gain as the start for the next visit.

    python benchmarks/visits.py ../shared/data

Each real lobe map is scanned twice in 12 mm slabs, in another place, tilt and depth of breath, and
the second time up to 6% larger. The images are drawings: outline, noise and, for medmpd, the real
large vessels. The first visit's true lobes stand for a reader's.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from lobemr.anatomy.anatomy import Anatomy
from lobemr.images.image_files import read_volume
from lobemr.images.orientation import coronal_grid
from lobemr.images.volume import Volume
from lobemr.segmentation.models import load_models
from lobemr.segmentation.segment import segment
from lobemr.study.earlier_fissures import carry_fissures

GRID = coronal_grid((24, 144, 144), np.array([12, 2.8, 2.8]))
LOBES = np.arange(1, 6)


def scan(lobes: Volume, vessels: Volume, size: float, random: np.random.Generator) -> tuple:
    """The image and true lobes of one visit."""
    lung = lobes.grid.to_ras(np.argwhere(lobes.voxels[::3, ::3, ::3]) * 3)
    top, bottom = lung[:, 2].max(), lung[:, 2].min()
    tilt = Rotation.from_rotvec(random.uniform(-3, 3, 3), degrees=True).as_matrix()
    shift, travel = random.uniform(-10, 10, 3), random.uniform(-10, 10, 2)
    indices = np.moveaxis(np.indices(GRID.shape), 0, -1)
    labels, blood = [], []
    for offset in (-1 / 3, 0, 1 / 3):
        at = (GRID.to_ras(indices + np.array([offset, 0, 0])) + shift) @ tilt / size
        at += (lung.min(axis=0) + lung.max(axis=0)) / 2
        # The base follows the diaphragm most, and its back by another distance than its front.
        dome = np.interp(at[..., 1], [lung[:, 1].min(), lung[:, 1].max()], travel)
        at[..., 2] += dome * np.clip((top - at[..., 2]) / (top - bottom), 0, 1) ** 1.5
        for found, volume in ((labels, lobes), (blood, vessels)):
            where = np.moveaxis(volume.grid.to_indices(at), -1, 0)
            found.append(ndimage.map_coordinates(volume.voxels, where, order=0))
    air = (np.array(labels) > 0) & (np.array(blood) == 0)
    image = np.where(air, 100, 800).mean(axis=0) + random.normal(0, 15, GRID.shape)
    return Volume(image, GRID), Volume(labels[1].astype(np.uint8), GRID)


def shares(labels: Volume) -> np.ndarray:
    counts = np.bincount(labels.voxels.ravel(), minlength=6)[1:6]
    return 100 * counts / counts.sum()


def score(first: Volume, second: Volume, truths: tuple[Volume, Volume]) -> list[float]:
    """The second visit's Dice, of all lobes and the middle one, and the false change of shares."""
    found, true = (each.voxels[..., None] == LOBES for each in (second, truths[1]))
    dice = 2 * (found & true).sum((0, 1, 2)) / (found.sum((0, 1, 2)) + true.sum((0, 1, 2)))
    false_change = shares(second) - shares(first) - shares(truths[1]) + shares(truths[0])
    return [dice.mean(), dice[3], np.abs(false_change).mean()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data, models = parser.parse_args().data, load_models()
    print("| Chests | First visit | Second visit | Dice | Middle lobe | False change (points) |")
    print("|---|---|---|---|---|---|")
    for name in ("luna", "medmpd"):
        scores = []
        for seed, folder in enumerate(sorted(data.glob(f"shapes/{name}-*"))[:10]):
            random, lobes = np.random.default_rng(seed), read_volume(folder / "lobes.nii.gz")
            organs = folder / "organs.nii.gz"
            vessels = (
                read_volume(organs) if organs.exists() else lobes.with_voxels(0 * lobes.voxels)
            )
            sizes = 0.8, 0.8 * random.uniform(1, 1.06)
            images, truths = zip(*(scan(lobes, vessels, s, random) for s in sizes), strict=True)
            first, second = (
                segment(image, lung_mask=Anatomy().sides(true), situs="usual", models=models).labels
                for image, true in zip(images, truths, strict=True)
            )
            carried = carry_fissures(truths[0], second, Anatomy()) or second
            pairs = (first, second), (truths[0], second), (truths[0], carried)
            scores.append([score(*pair, truths) for pair in pairs])
        ways = "Automatic | Automatic", "Reviewed | Automatic", "Reviewed | Earlier fissures"
        for way, (dice, middle, change) in zip(ways, np.mean(scores, axis=0), strict=True):
            print(f"| {len(scores)} `{name}` | {way} | {dice:.3f} | {middle:.3f} | {change:.1f} |")


if __name__ == "__main__":
    main()
