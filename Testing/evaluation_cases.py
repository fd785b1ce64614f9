"""Small label maps with known errors, for the tests of evaluation."""

import numpy as np

from lobemr.anatomy.structures import LOBES
from lobemr.evaluation.comparison import compare
from lobemr.evaluation.lobe_masks import masks_of
from lobemr.images.image_files import write_volume
from lobemr.images.orientation import coronal_grid
from lobemr.images.volume import Volume
from lobemr.labels.parts import parts_from_labels


def block_lobes(fissure=0, base=0):
    """Five boxes on thick coronal slices; the fissures and the base are moved down by rows."""
    voxels = np.zeros((4, 32, 24), np.uint8)
    right, left = voxels[:, :, 2:10], voxels[:, :, 14:22]
    left[:, 2 : 26 + base], left[:, 2 : 14 + fissure] = 2, 1
    right[:, 2 : 26 + base], right[:, 2 : 18 + fissure], right[:, 2 : 10 + fissure] = 5, 4, 3
    return Volume(voxels, coronal_grid(voxels.shape, (12, 2, 1.5)))


def renumbered(labels, changes):
    table = np.arange(256, dtype=np.uint8)
    table[list(changes)] = list(changes.values())
    return labels.with_voxels(table[labels.voxels])


def as_lungs(labels):
    return renumbered(labels, {2: 1, 3: 2, 4: 2, 5: 2})


def masks_from_labels(labels, *mapping):
    return masks_of(parts_from_labels(labels, *mapping))


def metrics_of(reference, prediction, **options):
    """{"LU": {"dice": ...}, ...}"""
    found = compare(masks_from_labels(reference), masks_from_labels(prediction), **options)
    return {structure.key: score.metrics for structure, score in found.scores.items()}


def flat(metrics):
    return {(key, name): value for key, row in metrics.items() for name, value in row.items()}


def write_cohort(folder, cases=6):
    """Folders `reference`, `good`, `fair` and `poor`, and groups.csv. Case names start with 0."""
    random = np.random.default_rng(3)
    for number in range(cases):
        base, fissure = number % 4, number % 3
        write_volume(block_lobes(fissure, base), folder / "reference" / f"{number:03}.nii.gz")
        for error, method in enumerate(("good", "fair", "poor")):
            moved = fissure - 2 * error - int(random.integers(0, 3))
            labels = block_lobes(moved, base - error - int(random.integers(0, 2)))
            write_volume(labels, folder / method / f"{number:03}.nrrd")
    rows = "".join(f"{number},{('CF', 'Healthy')[number % 2]}\n" for number in range(cases))
    (folder / "groups.csv").write_text(f"case,group\n{rows}")
    return folder


def lobe_masks(labels):
    return {lobe: labels.voxels == lobe.label for lobe in LOBES}
