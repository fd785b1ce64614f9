"""Accuracy of the models on the `test` rows of the data folder. Exits 1 if a target is missed.

python benchmarks/accuracy.py DATA_FOLDER [--model DIR]... [--overlays DIR]
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from cases import Case, in_slabs, labelled_cases, outline_case, shrunk, without_vessels
from lesions import with_lesions
from scipy.stats import spearmanr

from lobemr.anatomy.lobe_frame import LobeFrame
from lobemr.anatomy.structures import LOBES, LUNG_LABEL_OF_LOBE, RIGHT_MIDDLE
from lobemr.errors import InputError
from lobemr.evaluation.metrics import Boundaries, dice, hausdorff_by_slice
from lobemr.exams.reading import read_exam
from lobemr.images.orientation import CORONAL, reorient
from lobemr.images.volume import Volume
from lobemr.results.overlays import overlay
from lobemr.segmentation.average_lobes import atlas_chances
from lobemr.segmentation.lobes import divide_into_lobes
from lobemr.segmentation.models import Models, load_models
from lobemr.segmentation.pipeline import segment_volume

_MIDDLE = LOBES.index(RIGHT_MIDDLE)


class Figure(NamedTuple):
    measure: str
    value: float
    least: float = -np.inf
    most: float = np.inf
    detail: str = ""

    @property
    def missed(self) -> bool:
        return not self.least <= self.value <= self.most


class Scored(NamedTuple):
    """One case: the first three by lobe, the distances for every lobe on every slice."""

    dice: list[float]
    atlas: list[float]
    confidence: list[float]
    slice_hd_mm: np.ndarray
    atlas_slice_hd_mm: np.ndarray


def lung_figures(data: Path, models: Models) -> Iterator[Figure]:
    scores, swapped = {}, {}
    for case in labelled_cases(data, "mr/uva*"):
        truth = case.lungs.voxels
        found = segment_volume(case.image, lung_only=True, models=models).labels.voxels
        scores[case.name] = dice(truth > 0, found > 0)
        swapped[case.name] = np.mean(found[truth > 0] == 3 - truth[truth > 0])
    worst, most_swapped = min(scores, key=scores.get), max(swapped, key=swapped.get)
    median = np.median(list(scores.values()))
    yield Figure("Whole lung, real MR, median Dice", median, 0.961, detail=f"{len(scores)} cases")
    yield Figure("Whole lung, real MR, lowest Dice", scores[worst], 0.90, detail=worst)
    yield Figure("Lung on the wrong side, most", swapped[most_swapped], 0, 0.03, most_swapped)


def lesion_figures(data: Path, models: Models) -> Iterator[Figure]:
    # With one draw for each case, the seed alone moves the figure by several points.
    cases = labelled_cases(data, "mr/uva*") * 8
    for place, at_pleura in (("anywhere", False), ("at the pleura", True)):
        rng = np.random.default_rng(0)
        kept = []
        for case in cases:
            # A slice holds less of a lesion than a volume does, so cases weigh the same.
            image, painted = with_lesions(case, at_pleura, rng)
            found = segment_volume(image, lung_only=True, models=models).labels.voxels
            kept.append(np.mean(found[painted] > 0))
        yield Figure(f"Lesions {place}, share kept in the lung", np.mean(kept), 0.9)


def lobe_figures(data: Path, models: Models) -> Iterator[Figure]:
    real = labelled_cases(data, "mr/uva3d-*")
    slabs = [in_slabs(case) for case in real]
    outlines = [outline_case(path) for path in sorted(data.glob("shapes/luna-*/lobes.nii.gz"))]
    pseudo = labelled_cases(data, "pseudo/*")
    everything: dict[str, list[Scored]] = {}
    for measure, cases, outline_given, least in (
        ("uva3d as acquired, end to end", real, False, 0.89),
        ("uva3d in slabs, end to end", slabs, False, 0.92),
        ("uva3d, outline given", real, True, -np.inf),
        ("uva3d, outline alone", map(without_vessels, real), True, -np.inf),
        ("luna in slabs, outline alone", outlines, True, 0.925),
        ("pseudo-MR, outline given", pseudo, True, 0.965),
        ("pseudo-MR, outline alone", map(without_vessels, pseudo), True, -np.inf),
    ):
        scored = everything[measure] = [_scored(c, outline_given, models) for c in cases]
        ours, by_atlas = (
            np.mean([getattr(s, part) for s in scored], 0) for part in ("dice", "atlas")
        )
        by_lobe = " ".join(f"{lobe.key} {at:.3f}" for lobe, at in zip(LOBES, ours, strict=True))
        detail = f"{by_lobe}; atlas {by_atlas.mean():.3f}, its RM {by_atlas[_MIDDLE]:.3f}"
        yield Figure(f"Lobes, {measure}", ours.mean(), least, detail=detail)

    with_image, without = (
        np.mean([scored.dice for scored in everything[f"uva3d, outline {kind}"]])
        for kind in ("given", "alone")
    )
    yield Figure("Lobes, uva3d, gain from the image", with_image - without, -0.01)
    scored = everything["pseudo-MR, outline given"]
    yield Figure("Middle lobe, pseudo-MR", np.mean([s.dice[_MIDDLE] for s in scored]), 0.92)
    ours, by_atlas = (
        np.median(np.concatenate([getattr(s, part) for s in scored]))
        for part in ("slice_hd_mm", "atlas_slice_hd_mm")
    )
    yield Figure("Hausdorff by slice, pseudo-MR, median mm", ours, 0, 6, f"atlas {by_atlas:.1f}")
    yield from _confidence_figures([s for scored in everything.values() for s in scored])


def _confidence_figures(scored: list[Scored]) -> Iterator[Figure]:
    expected, real = np.array([(s.confidence, s.dice) for s in scored]).swapaxes(0, 1)
    error = expected - real
    detail = f"{error.size} lobes; on average {error.mean():+.3f} from Dice"
    yield Figure("Confidence, mean distance from Dice", np.abs(error).mean(), detail=detail)
    # The middle lobe is always the worst, which alone would give a high correlation.
    within = [spearmanr(*pair).statistic for pair in zip(expected.T, real.T, strict=True)]
    detail = " ".join(f"{lobe.key} {rho:.2f}" for lobe, rho in zip(LOBES, within, strict=True))
    overall = spearmanr(expected.ravel(), real.ravel()).statistic
    yield Figure("Confidence, rank correlation with Dice", overall, detail=detail)
    by_exam = spearmanr(expected.min(axis=1), real.mean(axis=1)).statistic
    yield Figure("Lowest confidence against an exam's mean Dice", by_exam)


def agreement_figures(data: Path, models: Models) -> Iterator[Figure]:
    real = labelled_cases(data, "mr/uva3d-*")
    images = [case.image for case in (*real, *map(in_slabs, real))]
    originals = [segment_volume(image, models=models).labels for image in images]
    other_order = CORONAL[:, [2, 0, 1]] * [1, -1, -1]
    for measure, altered, least in (
        ("another axis order", lambda image: reorient(image, other_order), 0.995),
        ("another intensity scale", lambda image: image.with_voxels(image.voxels * 0.0137), 0.995),
        ("62% of the size", lambda image: shrunk(image, 0.62), 0.93),
    ):
        scores = [
            _dice_by_lobe(before, reorient(segment_volume(altered(image), models=models).labels))
            for image, before in zip(images, originals, strict=True)
        ]
        yield Figure(f"Agreement at {measure}, lowest", np.mean(scores, axis=1).min(), least)


def write_overlays(data: Path, models: Models, folder: Path) -> None:
    """A picture of every MR, for the many that have no masks to score against."""
    folder.mkdir(parents=True, exist_ok=True)
    for path in sorted(data.glob("mr/*/image.nii.gz")):
        image = read_exam(path).stack
        try:
            labels = segment_volume(image, models=models).labels
        except InputError as error:
            print(f"{path.parent.name} was refused: {error}")
        else:
            overlay(image, labels, LOBES).save(folder / f"{path.parent.name}.png")


def _scored(case: Case, outline_given: bool, models: Models) -> Scored:
    mask = case.lungs if outline_given else None
    result = segment_volume(case.image, lung_mask=mask, models=models)
    both = result.labels, _by_atlas(result.labels)
    return Scored(
        *(_dice_by_lobe(case.lobes, found) for found in both),
        [result.confidence[lobe.key] for lobe in LOBES],
        *(_slice_distances(case.lobes, found) for found in both),
    )


def _by_atlas(found: Volume) -> Volume:
    """The outline of the lobes `found`, divided by the average atlas alone."""
    sides = np.array(LUNG_LABEL_OF_LOBE)[found.voxels]
    to_stack = LobeFrame(sides, found.grid.spacing).to_stack()
    return found.with_voxels(divide_into_lobes(sides, np.log(atlas_chances()), to_stack).labels)


def _slice_distances(reference: Volume, found: Volume) -> np.ndarray:
    outlines = [
        Boundaries(np.left_shift(1, lobes.voxels.astype(np.uint8), dtype=np.uint8), (1, 2))
        for lobes in (reference, found)
    ]
    return np.concatenate(
        [
            hausdorff_by_slice(*(each.of(1 << lobe.label) for each in outlines), found.grid, 0)
            for lobe in LOBES
        ]
    )


def _dice_by_lobe(reference: Volume, found: Volume) -> list[float]:
    return [dice(reference.voxels == lobe.label, found.voxels == lobe.label) for lobe in LOBES]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path, action="append", default=[])
    parser.add_argument("--overlays", type=Path)
    arguments = parser.parse_args()
    models = load_models(arguments.model)
    missed = False
    for figures in (lung_figures, lesion_figures, lobe_figures, agreement_figures):
        for figure in figures(arguments.data, models):
            verdict = "MISSED" if figure.missed else ""
            print(f"{figure.measure:50} {figure.value:.4f} {verdict:6} {figure.detail}", flush=True)
            missed |= figure.missed
    if arguments.overlays:
        write_overlays(arguments.data, models, arguments.overlays)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
