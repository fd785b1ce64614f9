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

from lobemr.anatomy import LOBES
from lobemr.errors import InputError
from lobemr.evaluation.overlap import dice
from lobemr.exams.reading import read_exam
from lobemr.images.orientation import CORONAL, reoriented
from lobemr.images.volume import Volume
from lobemr.results.overlays import overlay
from lobemr.segmentation.models import Models, load_models
from lobemr.segmentation.pipeline import segment_volume


class Figure(NamedTuple):
    measure: str
    value: float
    least: float = -np.inf
    most: float = np.inf
    detail: str = ""

    @property
    def missed(self) -> bool:
        return not self.least <= self.value <= self.most


def lung_figures(data: Path, models: Models) -> Iterator[Figure]:
    scores, swapped = {}, {}
    for case in labelled_cases(data, "mr/uva*"):
        truth = case.lungs.voxels
        found = segment_volume(case.image, lung_only=True, models=models).labels.voxels
        scores[case.name] = dice(truth > 0, found > 0)
        swapped[case.name] = np.mean(found[truth > 0] == 3 - truth[truth > 0])
    worst, most_swapped = min(scores, key=scores.get), max(swapped, key=swapped.get)
    median = np.median(list(scores.values()))
    yield Figure("Whole lung, real MR, median Dice", median, 0.95, detail=f"{len(scores)} cases")
    yield Figure("Whole lung, real MR, lowest Dice", scores[worst], 0.90, detail=worst)
    yield Figure("Lung on the wrong side, most", swapped[most_swapped], 0, 0.03, most_swapped)


def lobe_figures(data: Path, models: Models) -> Iterator[Figure]:
    real = labelled_cases(data, "mr/uva3d-*")
    slabs = [in_slabs(case) for case in real]
    outlines = [outline_case(path) for path in sorted(data.glob("shapes/luna-*/lobes.nii.gz"))]
    pseudo = labelled_cases(data, "pseudo/*")
    for measure, cases, outline_given, least in (
        ("uva3d as acquired, end to end", real, False, 0.89),
        ("uva3d in slabs, end to end", slabs, False, 0.89),
        ("uva3d, outline given", real, True, -np.inf),
        ("uva3d, outline alone", map(without_vessels, real), True, -np.inf),
        ("luna in slabs, outline alone", outlines, True, 0.91),
        ("pseudo-MR, outline given", pseudo, True, 0.945),
        ("pseudo-MR, outline alone", map(without_vessels, pseudo), True, -np.inf),
    ):
        scores = np.array([_lobe_scores(case, outline_given, models) for case in cases])
        by_lobe = zip(LOBES, scores.mean(axis=0), strict=True)
        detail = " ".join(f"{lobe.key} {score:.3f}" for lobe, score in by_lobe)
        yield Figure(f"Lobes, {measure}", scores.mean(), least, detail=detail)


def agreement_figures(data: Path, models: Models) -> Iterator[Figure]:
    real = labelled_cases(data, "mr/uva3d-*")
    images = [case.image for case in (*real, *map(in_slabs, real))]
    originals = [segment_volume(image, models=models).labels for image in images]
    other_order = CORONAL[:, [2, 0, 1]] * [1, -1, -1]
    for measure, altered, least in (
        ("another axis order", lambda image: reoriented(image, other_order), 0.995),
        ("another intensity scale", lambda image: image.with_voxels(image.voxels * 0.0137), 0.995),
        ("62% of the size", lambda image: shrunk(image, 0.62), 0.93),
    ):
        scores = [
            _dice_by_lobe(before, reoriented(segment_volume(altered(image), models=models).labels))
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


def _lobe_scores(case: Case, outline_given: bool, models: Models) -> list[float]:
    mask = case.lungs if outline_given else None
    return _dice_by_lobe(
        case.lobes, segment_volume(case.image, lung_mask=mask, models=models).labels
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
    for figures in (lung_figures, lobe_figures, agreement_figures):
        for figure in figures(arguments.data, models):
            verdict = "MISSED" if figure.missed else ""
            print(f"{figure.measure:50} {figure.value:.4f} {verdict:6} {figure.detail}", flush=True)
            missed |= figure.missed
    if arguments.overlays:
        write_overlays(arguments.data, models, arguments.overlays)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
