"""Dice on a training set's pseudo-MR by thickness and blur, as in Pusterla's Table S1."""

import warnings
from collections.abc import Iterator

import numpy as np

from lobemr.anatomy.structures import LOBES, LUNG_LABEL_OF_LOBE
from lobemr.evaluation.metrics import dice
from lobemr.images.image_files import read_volume
from lobemr.images.masks import bounding_box
from lobemr.segmentation.models import Models
from lobemr.segmentation.pipeline import segment_volume
from lobemr.synthesis.pusterla import manifest
from lobemr.synthesis.pusterla.pseudo_mr import Stack
from lobemr.synthesis.pusterla.training_set import TrainingSet
from lobemr.synthesis.pusterla.variants import Variant
from lobemr.tables.csv_writing import Cell

SLICES = 8
COLUMNS = (
    *("thickness_mm", "sigma", "cts"),
    *(f"{key}_{figure}" for key in (*(x.key for x in LOBES), "all") for figure in ("mean", "sd")),
    "all_pooled_sd",
)


def exam_like_stacks(cts: TrainingSet, member: manifest.Member) -> Iterator[Stack]:
    """For each variant, eight evenly spaced slices through the lungs."""
    lobes = read_volume(cts.folder / member.name / manifest.LOBES)
    depth = bounding_box(lobes.voxels > 0)[0]
    step_mm = max((depth.stop - depth.start) // (SLICES + 1), 1) * lobes.grid.spacing[0]
    for variant in cts.variants:
        stack = cts.stack(member, variant, step_mm)
        first = max(len(stack.image.voxels) - SLICES, 0) // 2
        box = (slice(first, first + SLICES), slice(None), slice(None))
        yield Stack(*(volume.cropped(box) for volume in stack))


def dice_by_variant(cts: TrainingSet, member: manifest.Member, models: Models) -> list[list[float]]:
    """Score one CT by variant and lobe, with the true outline given. An absent lobe has NaN."""
    scores, labels = [], read_volume(cts.folder / member.name / manifest.LOBES).voxels
    absent = [lobe for lobe in LOBES if lobe.label not in labels]
    for image, lobes in exam_like_stacks(cts, member):
        outline = lobes.with_voxels(np.take(LUNG_LABEL_OF_LOBE, lobes.voxels))
        found = segment_volume(
            image,
            lung_mask=outline,
            models=models,
            situs="usual",
            absent=[lobe.key for lobe in absent],
        ).labels.voxels
        scores.append(
            [
                np.nan if lobe in absent else dice(lobes.voxels == lobe.label, found == lobe.label)
                for lobe in LOBES
            ]
        )
    return scores


def summary_row(variant: Variant, scores: np.ndarray) -> dict[str, Cell]:
    """Sum up scores by CT and lobe. Over all lobes, the SD is that of the five means."""
    with warnings.catch_warnings(action="ignore"):  # of too few CTs, which rightly gives NaN
        means, spreads = np.nanmean(scores, axis=0), np.nanstd(scores, axis=0, ddof=1)
    figures = [
        *np.column_stack([means, spreads]).ravel(),
        *(np.nanmean(means), np.nanstd(means, ddof=1), np.sqrt(np.mean(spreads**2))),
    ]
    cells = [variant.thickness_mm, variant.sigma, len(scores), *map(float, figures)]
    return dict(zip(COLUMNS, cells, strict=True))
