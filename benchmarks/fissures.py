"""How well traced strokes rebuild and correct real lobes, and how long an update takes.

    python benchmarks/fissures.py DATA

DATA holds shapes/luna-*/lobes.nii.gz. The times are for generated chests, and include reading and
writing the segments, for which the slicer-core wheel must be installed.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from lobemr.anatomy.structures import LOBES, LUNG_LABEL_OF_LOBE, LUNGS
from lobemr.fissures.correction import correct_fissure
from lobemr.fissures.dividing import divide_lungs
from lobemr.fissures.kinds import FISSURES, RIGHT_OBLIQUE, Fissure, any_of
from lobemr.fissures.placement import trace_stroke
from lobemr.fissures.strokes import Stroke, length_of
from lobemr.images.image_files import read_volume
from lobemr.images.masks import nearest_labels
from lobemr.images.orientation import coronal_grid, reorient
from lobemr.images.volume import Volume
from lobemr.phantom import chest

SLAB_MM, POINTS, JITTER_MM, EVERY = 12, 7, 2.0, 3
MISPLACED_MM = 12
FRONT = np.array([0.0, 1.0, 0.0])


def in_slabs(lobes: Volume) -> Volume:
    """Coronal slabs, each pixel with the label that most of its planes have."""
    coronal = reorient(lobes)
    planes = round(SLAB_MM / coronal.grid.spacing[0])
    count, rows, columns = coronal.grid.shape[0] // planes, *coronal.grid.shape[1:]
    grouped = coronal.voxels[: count * planes].reshape(count, planes, rows, columns)
    votes = [(grouped == label).sum(axis=1, dtype=np.uint8) for label in range(6)]
    grid = coronal_grid((count, rows, columns), coronal.grid.spacing * [planes, 1, 1])
    return Volume(np.argmax(votes, axis=0).astype(np.uint8), grid)


def traces(lobes: Volume, fissure: Fissure, count: int = POINTS) -> Iterator[np.ndarray]:
    """For each coronal slice that shows 20 mm of the fissure, evenly spread points on it."""
    above, below = any_of(lobes.voxels, fissure.above), any_of(lobes.voxels, fissure.below)
    for number, meet in enumerate(above[:, :-1] & below[:, 1:]):
        columns = np.flatnonzero(meet.any(axis=0))
        if len(columns) * lobes.grid.spacing[2] >= 20:
            chosen = columns[np.linspace(0, len(columns) - 1, count).round().astype(int)]
            rows = meet[:, chosen].argmax(axis=0) + 0.5
            yield lobes.grid.to_ras(np.c_[np.full(count, number), rows, chosen])


def sides_in(lobes: Volume) -> Volume:
    return lobes.with_voxels(np.array(LUNG_LABEL_OF_LOBE, np.uint8)[lobes.voxels])


def rebuilt_dice(lobes: Volume, first: int, random: np.random.Generator) -> list[float]:
    strokes = []
    for fissure in FISSURES.values():
        shown = list(traces(lobes, fissure))
        for points in shown[min(first, len(shown) - 1) :: EVERY]:
            jitter = random.normal(0, JITTER_MM, points.shape) * (1 - FRONT)
            strokes.append(Stroke(fissure, points + jitter, FRONT))
    rebuilt = divide_lungs(sides_in(lobes), strokes)[0].voxels
    pairs = [(rebuilt == lobe.label, lobes.voxels == lobe.label) for lobe in LOBES]
    return [2 * (one & other).sum() / (one.sum() + other.sum()) for one, other in pairs]


def print_accuracy(cases: list[Volume]) -> None:
    random = np.random.default_rng(0)
    dice = np.array(
        [[rebuilt_dice(case, first, random) for first in range(EVERY)] for case in cases]
    )
    print(f"Dice on {len(cases)} lobe maps, with each of the {EVERY} choices of first slice\n")
    print("| |", " | ".join(lobe.key for lobe in LOBES), "| Mean |\n" + "|---" * 7 + "|")
    by_case = np.dstack([dice, dice.mean(axis=2)]).mean(axis=1)
    for name, row in (("Mean", by_case.mean(axis=0)), ("Worst case", by_case.min(axis=0))):
        print(f"| {name} |", " | ".join(f"{value:.3f}" for value in row), "|")


def misplaced(lobes: Volume, fissure: Fissure, mm: float) -> Volume:
    """`lobes` with one fissure moved up by `mm`, inside the same outline."""
    inside = any_of(lobes.voxels, (*fissure.above, *fissure.below))
    grown = nearest_labels(lobes.voxels * inside, lobes.grid.spacing)
    rows = np.arange(lobes.grid.shape[1]) + round(mm / lobes.grid.spacing[1])
    moved = grown.take(rows, axis=1, mode="clip")
    crossed = inside & (any_of(moved, fissure.above) != any_of(grown, fissure.above))
    return lobes.with_voxels(np.where(crossed, moved, lobes.voxels))


def errors_around_strokes(lobes: Volume, fissure: Fissure, mm: float) -> Iterator[np.ndarray]:
    """For each stroke, the error before and after it, on its slice and on the two next to it."""
    start = misplaced(lobes, fissure, mm)
    truth = any_of(lobes.voxels, fissure.above)
    for path in list(traces(lobes, fissure, 25))[1::EVERY]:
        after = correct_fissure(start, trace_stroke(start, fissure, path, FRONT, one_slice=False))
        number = round(lobes.grid.to_indices(path[0])[0])
        wrong = [
            (any_of(each.voxels, fissure.above) != truth).sum((1, 2)) for each in (start, after)
        ]
        own, before, behind = np.pad(wrong, ((0, 0), (1, 1)))[:, number + np.array([1, 0, 2])].T
        yield (
            np.array([own, (before + behind) / 2]) * lobes.grid.spacing[1:].prod() / length_of(path)
        )


def print_corrections(cases: list[Volume]) -> None:
    errors = np.array(
        [
            error
            for number, case in enumerate(cases)
            for fissure in FISSURES.values()
            for error in errors_around_strokes(case, fissure, MISPLACED_MM * (-1) ** number)
        ]
    )
    print(f"\nError in mm around each of {len(errors)} correcting strokes\n")
    print("| Slice | Median before | Median after | 95th percentile after |\n" + "|---" * 4 + "|")
    for name, (before, after) in zip(
        ("The stroke's", "Its neighbours"), errors.transpose(1, 2, 0), strict=True
    ):
        figures = np.median(before), np.median(after), np.percentile(after, 95)
        print(f"| {name} |", " | ".join(f"{value:.1f}" for value in figures), "|")


def seconds(action: Callable[[], object]) -> np.ndarray:
    wall, cpu = time.perf_counter(), time.process_time()
    action()
    return np.array([time.perf_counter() - wall, time.process_time() - cpu])


def update_times(lobes: Volume, *, from_nothing: bool) -> tuple[np.ndarray, np.ndarray]:
    """Seconds for each of five strokes on the right oblique fissure, and for dragging the first."""
    import slicer

    from LungLobeMRLib.bridge.segment_writing import add_segmentation
    from LungLobeMRLib.fissures.curves import curves_of
    from LungLobeMRLib.fissures.drawing import draw_stroke, follow_curves
    from LungLobeMRLib.fissures.journal import strokes_of

    scene = slicer.vtkMRMLScene()
    start, structures = (sides_in(lobes), LUNGS) if from_nothing else (lobes, LOBES)
    node = add_segmentation(scene, start, structures, "Lobes")
    shown = list(traces(lobes, RIGHT_OBLIQUE))
    paths = [shown[int(at)] + [0, 0, 12] for at in np.linspace(0.1, 0.8, 5) * len(shown)]
    drawing = [seconds(lambda p=path: draw_stroke(node, RIGHT_OBLIQUE, p, FRONT)) for path in paths]
    first = strokes_of(node)[0]
    curves_of(node)[first.id].SetNthControlPointPosition(2, *(first.points[2] - [0, 0, 8]))
    return np.array(drawing), seconds(lambda: follow_curves(node))


def print_times() -> None:
    print("\nSeconds for an update, on the clock (and of CPU)\n")
    print("| Grid | Start | Slowest of five strokes | Dragging the first of them |")
    print("|---" * 4 + "|")
    for slices, spacing in ((8, (16, 1.5, 1.5)), (256, (1.3, 1.3, 1.3))):
        lobes = chest(grid=coronal_grid((slices, 256, 256), spacing)).lobes
        for start, from_nothing in (("Lobes", False), ("Lungs", True)):
            drawing, dragging = update_times(lobes, from_nothing=from_nothing)
            cells = [f"{wall:.2f} ({cpu:.2f})" for wall, cpu in (drawing.max(axis=0), dragging)]
            print(f"| 256 × 256 × {slices} | {start} |", " | ".join(cells), "|")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    files = sorted(parser.parse_args().data.glob("shapes/luna-*/lobes.nii.gz"))
    if not files:
        raise SystemExit("DATA has no shapes/luna-*/lobes.nii.gz.")
    slabs = [in_slabs(read_volume(file)) for file in files]
    print_accuracy(slabs)
    print_corrections(slabs)
    if find_spec("slicer") is None:
        raise SystemExit("The times need real MRML nodes: pip install slicer-core")
    print_times()
