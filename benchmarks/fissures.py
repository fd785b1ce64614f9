"""How well traced strokes rebuild and correct real lobes, and how long an update takes.

    python benchmarks/fissures.py DATA

DATA holds shapes/luna-*/lobes.nii.gz and chests/.
The times are for generated chests, and include reading and
writing the segments, for which the slicer-core wheel must be installed.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from contourpy import contour_generator
from scipy import ndimage

import lobemr
from lobemr.anatomy.structures import LOBES, LUNG_LABEL_OF_LOBE, LUNGS
from lobemr.errors import InputError
from lobemr.evaluation.metrics import dice
from lobemr.fissures.added import find_enclosed_lung
from lobemr.fissures.dividing import divide_lungs
from lobemr.fissures.guessing import guess_fissure
from lobemr.fissures.history import History
from lobemr.fissures.kinds import FISSURES, RIGHT_OBLIQUE, Fissure, any_of
from lobemr.fissures.placement import labels_at, trace_stroke
from lobemr.fissures.splitting import positions_of
from lobemr.fissures.strokes import Stroke
from lobemr.images.image_files import read_volume
from lobemr.images.masks import nearest_labels
from lobemr.images.orientation import coronal_grid, reorient
from lobemr.images.volume import Volume
from lobemr.phantom import chest

SLAB_MM, POINTS, JITTER_MM, EVERY = 12, 7, 2.0, 3
MISSED_MM = 30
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
    return lobe_dice(divide_lungs(sides_in(lobes), strokes)[0].voxels, lobes.voxels)


def lobe_dice(voxels: np.ndarray, truth: np.ndarray) -> list[float]:
    return [dice(voxels == lobe.label, truth == lobe.label) for lobe in LOBES]


def print_accuracy(cases: list[Volume]) -> None:
    random = np.random.default_rng(0)
    scores = np.array(
        [[rebuilt_dice(case, first, random) for first in range(EVERY)] for case in cases]
    )
    print(f"Dice on {len(cases)} lobe maps, with each of the {EVERY} choices of first slice\n")
    print("| |", " | ".join(lobe.key for lobe in LOBES), "| Mean |\n" + "|---" * 7 + "|")
    by_case = np.dstack([scores, scores.mean(axis=2)]).mean(axis=1)
    for name, row in (("Mean", by_case.mean(axis=0)), ("Worst case", by_case.min(axis=0))):
        print(f"| {name} |", " | ".join(f"{value:.3f}" for value in row), "|")


def correct(truth: Volume, lobes: Volume, count: int, guesses: list[bool]) -> Volume:
    """Trace each true fissure on `count` slices, spread evenly over those that show it."""
    history = History.starting_from(lobes)
    for fissure in FISSURES.values():
        shown = list(traces(truth, fissure, 12))
        places = {int((n + 0.5) / count * len(shown)) for n in range(count) if shown}
        for path in (shown[place] for place in sorted(places)):
            with suppress(InputError):
                stroke = trace_stroke(history.labels, fissure, path, FRONT, one_slice=False)
                guesses.append(guess_fissure(history.labels, FISSURES.values(), path) == fissure)
                history = history.with_stroke(stroke)
    return history.labels


def print_corrections(folders: list[Path]) -> None:
    models, guesses, scores = lobemr.load_models(), [], []
    for folder in folders:
        truth = reorient(read_volume(folder / "lobes.nii.gz"))
        found = reorient(lobemr.segment(folder / "image.nii.gz", models=models).labels)
        after = [found, *(correct(truth, found, count, guesses) for count in (1, 3))]
        # What perfect fissures would give, as no stroke moves the outline.
        best = nearest_labels(truth.voxels, truth.grid.spacing) * (found.voxels > 0)
        scores.append(
            [lobe_dice(each, truth.voxels) for each in (*(a.voxels for a in after), best)]
        )
    print(f"\nDice on {len(folders)} chests, segmented and then corrected\n")
    print("| Strokes for each fissure | All lobes | Middle lobe |\n" + "|---" * 3 + "|")
    for name, row in zip(("0", "1", "3", "True fissures"), np.mean(scores, axis=0), strict=True):
        print(f"| {name} | {row.mean():.3f} | {row[3]:.3f} |")
    print(f"\nThe fissure was told from the stroke in {sum(guesses)} of {len(guesses)}.")


def restore_piece(lobes: Volume, count: int, random: np.random.Generator) -> float:
    """Cut a ball out of the pleura, draw around it on `count` slices, and score what comes back."""
    lung = lobes.voxels > 0
    centre = random.choice(positions_of(lung & ~ndimage.binary_erosion(lung), lobes))
    side = sides_in(lobes).voxels
    missed = side == labels_at(lobes.with_voxels(side), centre[None])
    missed[missed] = np.linalg.norm(positions_of(missed, lobes) - centre, axis=1) < MISSED_MM
    labels = lobes.with_voxels(lobes.voxels * ~missed)
    filled = np.cumsum(missed.sum(axis=(1, 2))) / missed.sum()
    for number in np.searchsorted(filled, (np.arange(count) + 0.5) / count):
        # The rim is a curve through the centres of the piece's outermost pixels.
        rim = max(contour_generator(z=missed[number].T.astype(float)).lines(0.75), key=len)
        path = lobes.grid.to_ras(np.c_[np.full(len(rim), number), rim])
        with suppress(InputError):
            added = find_enclosed_lung(labels, path, FRONT)
            labels = labels.with_voxels(labels.voxels + added.voxels)
    return dice(labels.voxels > lobes.voxels * ~missed, missed)


def print_added_lung(cases: list[Volume]) -> None:
    print(f"\nDice of a missed piece of {MISSED_MM} mm radius, four in each lobe map\n")
    print("| Slices drawn on | Median | Lowest tenth |\n" + "|---" * 3 + "|")
    for count in (1, 2):
        random = np.random.default_rng(0)
        scores = [restore_piece(case, count, random) for case in cases for _ in range(4)]
        print(f"| {count} | {np.median(scores):.2f} | {np.percentile(scores, 10):.2f} |")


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
    data = parser.parse_args().data
    files = sorted(data.glob("shapes/luna-*/lobes.nii.gz"))
    if not files:
        raise SystemExit("DATA has no shapes/luna-*/lobes.nii.gz.")
    slabs = [in_slabs(read_volume(file)) for file in files]
    print_accuracy(slabs)
    print_corrections(sorted(file.parent for file in data.glob("chests/*/image.nii.gz")))
    print_added_lung(slabs)
    if find_spec("slicer") is None:
        raise SystemExit("The times need real MRML nodes: pip install slicer-core")
    print_times()
