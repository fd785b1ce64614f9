"""Accuracy of the models on the `test` rows of the data folder. Exits 1 on a gross fault.

python benchmarks/accuracy.py DATA_FOLDER [--only SECTION]... [--model DIR]... [--overlays DIR]
"""

import argparse
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import lesions
import numpy as np
from cases import (
    Case,
    five_slices,
    in_noise,
    in_slabs,
    labelled_cases,
    lobe_cases,
    mirrored,
    outline_case,
    shrunk,
    without_vessels,
)
from lungless_cases import lungless_images
from rendered_cases import medmpd_in_bodies
from scipy.stats import spearmanr

from lobemr.anatomy.anatomy import Anatomy
from lobemr.anatomy.lobe_frame import LobeFrame
from lobemr.anatomy.structures import LOBES, LUNG_OF, RIGHT_MIDDLE
from lobemr.errors import InputError
from lobemr.evaluation.metrics import Boundaries, dice, hausdorff_by_slice
from lobemr.exams.reading import read_exam
from lobemr.images.image_files import read_volume
from lobemr.images.orientation import CORONAL, reorient
from lobemr.images.volume import Volume
from lobemr.results.flags import find_flags, flag_codes
from lobemr.results.overlays import draw_overlay
from lobemr.segmentation.average_lobes import atlas_chances
from lobemr.segmentation.lobes import divide_into_lobes
from lobemr.segmentation.models import Models, load_models
from lobemr.segmentation.pipeline import segment_volume
from lobemr.segmentation.segment import segment

_MIDDLE = LOBES.index(RIGHT_MIDDLE)
# The lobes of uva3d follow an atlas, so they only show gross faults.
_ATLAS_LIKE_FLOOR = 0.85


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
    yield Figure("Whole lung, real MR, median Dice", median, detail=f"{len(scores)} cases")
    yield Figure("Whole lung, real MR, lowest Dice", scores[worst], 0.90, detail=worst)
    yield Figure("Lung on the wrong side, most", swapped[most_swapped], 0, 0.03, most_swapped)


def refusal_figures(data: Path, models: Models) -> Iterator[Figure]:
    accepted: dict[str, list[bool]] = defaultdict(list)
    for kind, image in lungless_images(data):
        accepted[kind].append(False)
        with suppress(InputError):
            segment_volume(image, lung_only=True, models=models)
            accepted[kind][-1] = True
    for kind, each in accepted.items():
        yield Figure(f"Real {kind} taken for a chest", sum(each), 0, 0, f"of {len(each)}")


def rendered_figures(data: Path, models: Models) -> Iterator[Figure]:
    """Score stacks with real vessels and true partial volume, with no mask given."""
    groups = {f"Med-MPD as {each}": medmpd_in_bodies(data, each) for each in ("bssfp", "spgr")}
    groups["lidc-0001 as bssfp"] = map(_breathing_case, sorted(data.glob("breathing/*")))
    for name, cases in groups.items():
        rows = []
        for case in cases:
            lobes = segment_volume(case.image, models=models).labels
            truth, found = case.lungs.voxels > 0, lobes.voxels > 0
            by_lobe, areas = _dice_by_lobe(case.lobes, lobes), truth.sum(axis=(1, 2))
            ends = [dice(truth[n], found[n]) for n in np.flatnonzero(areas > 0.02 * areas.sum())]
            error = 100 * (found.sum() / truth.sum() - 1)
            rows.append([np.mean(by_lobe), by_lobe[_MIDDLE], error, ends[0], ends[-1]])
        mean, *rest = np.mean(rows, axis=0)
        detail = "RM {:.3f}; lung volume {:+.1f}%; lung Dice in front {:.3f}, at the back {:.3f}"
        yield Figure(f"Lobes, {name}", mean, detail=detail.format(*rest))


def _breathing_case(folder: Path) -> Case:
    lobes = reorient(read_volume(folder / "lobes.nii.gz"))
    image = reorient(read_exam(folder / "film.nii.gz").stack)
    return Case(folder.name, image, Anatomy().sides(lobes), lobes)


def lower_lobe_figures(data: Path, models: Models) -> Iterator[Figure]:
    """Count how often a consolidated lower lobe, and an effusion, is called an effusion."""
    rng, cases = np.random.default_rng(1), lobe_cases(data, "chests/*")
    for name, paint, parts in (
        ("Consolidated lower lobes", lesions.with_solid_lobe, (2, 5)),
        ("Effusions", lesions.with_effusion, (1, 2)),
    ):
        sick = (paint(case, part, rng).image for case in cases for part in parts)
        codes = [flag_codes(segment(image, models=models).flags).split() for image in sick]
        detail = f"of {len(codes)}; as consolidation {sum('solid-lobe' in c for c in codes)}"
        yield Figure(
            f"{name}, flagged as effusion", sum("fluid" in c for c in codes), detail=detail
        )


def lobectomy_figures(data: Path, _: Models) -> Iterator[Figure]:
    """Flag lobe maps whose lung has lost part of one lobe's volume: the others fill the rest."""
    paths = sorted(path for n in ("luna", "medmpd") for path in data.glob(f"shapes/{n}-*/lobes*"))
    maps = [outline_case(path) for path in paths]
    for lost in (0, 0.4, 0.6, 1):
        flagged = [
            "small-lung" in flag_codes(find_flags(lesions.resected(case, lobe, lost), Anatomy()))
            for case in maps
            for lobe in LOBES
        ]
        by_lobe = np.reshape(flagged, (-1, len(LOBES))).mean(axis=0).round(2)
        measure = f"Flagged, with {lost:.0%} of a lobe's volume lost"
        yield Figure(measure, np.mean(flagged), detail=f"{len(maps)} maps; by lobe {by_lobe}")


def lesion_figures(data: Path, models: Models) -> Iterator[Figure]:
    # With one draw for each case, the seed alone moves the figure by several points.
    cases = labelled_cases(data, "mr/uva*") * 8
    for place, at_pleura in (("anywhere", False), ("at the pleura", True)):
        rng = np.random.default_rng(0)
        kept = []
        for case in cases:
            # A slice holds less of a lesion than a volume does, so cases weigh the same.
            image, painted = lesions.with_lesions(case, at_pleura, rng)
            found = segment_volume(image, lung_only=True, models=models).labels.voxels
            kept.append(np.mean(found[painted] > 0))
        yield Figure(f"Lesions {place}, share kept in the lung", np.mean(kept))


def lobe_figures(data: Path, models: Models) -> Iterator[Figure]:
    real = labelled_cases(data, "mr/uva3d-*")
    slabs = [in_slabs(case) for case in real]
    outlines = [outline_case(path) for path in sorted(data.glob("shapes/luna-*/lobes.nii.gz"))]
    pseudo = labelled_cases(data, "pseudo/*")
    everything: dict[str, list[Scored]] = {}
    for measure, cases, outline_given, least in (
        ("chests, end to end", lobe_cases(data, "chests/*"), False, -np.inf),
        ("uva3d as acquired, end to end", real, False, _ATLAS_LIKE_FLOOR),
        ("uva3d in slabs, end to end", slabs, False, _ATLAS_LIKE_FLOOR),
        ("uva3d, outline given", real, True, _ATLAS_LIKE_FLOOR),
        ("luna in slabs, outline alone", outlines, True, -np.inf),
        ("pseudo-MR, outline given", pseudo, True, -np.inf),
        ("pseudo-MR in noise", map(in_noise, pseudo), True, -np.inf),
        ("pseudo-MR, outline alone", map(without_vessels, pseudo), True, -np.inf),
    ):
        scored = everything[measure] = [_scored(c, outline_given, models) for c in cases]
        ours, atlas = (np.mean([getattr(s, part) for s in scored], 0) for part in ("dice", "atlas"))
        by_lobe = " ".join(f"{lobe.key} {at:.3f}" for lobe, at in zip(LOBES, ours, strict=True))
        detail = f"{by_lobe}; atlas {atlas.mean():.3f}, its RM {atlas[_MIDDLE]:.3f}"
        yield Figure(f"Lobes, {measure}", ours.mean(), least, detail=detail)

    scored = everything["pseudo-MR, outline given"]
    ours, atlas = (
        np.median(np.concatenate([getattr(s, part) for s in scored]))
        for part in ("slice_hd_mm", "atlas_slice_hd_mm")
    )
    yield Figure("Hausdorff by slice, pseudo-MR, median mm", ours, detail=f"atlas {atlas:.1f}")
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


def patient_figures(data: Path, models: Models) -> Iterator[Figure]:
    for case in lobe_cases(data, "patients/*"):
        result = segment(case.image, models=models)
        truth, found = case.lobes.voxels, result.labels.voxels
        scores, parts = [], []
        for lobe in LUNG_OF:
            masks = truth == lobe.label, found == lobe.label
            true_ml, ml = (mask.sum() * case.image.grid.voxel_ml for mask in masks)
            if true_ml or ml:
                scores.append(dice(*masks))
                parts.append(f"{lobe.key} {scores[-1]:.2f} ({ml:.0f}/{true_ml:.0f} ml)")
        parts.append(f"lung {dice(truth > 0, found > 0):.3f}; flags: {flag_codes(result.flags)}")
        yield Figure(f"Patient {case.name}", np.mean(scores), detail=" ".join(parts))


def disease_figures(data: Path, models: Models) -> Iterator[Figure]:
    """Each of `chests` as it is, and painted, mirrored or cut in several ways."""
    rng = np.random.default_rng(0)
    scores: dict[str, list[tuple[float, bool]]] = defaultdict(list)

    def score(measure: str, case: Case, flag: str, labels: Sequence[int] = ()) -> None:
        """Dice of the lobes with these labels, or else of the lung, and whether it is flagged."""
        try:
            result = segment(case.image, models=models)
        except InputError:
            return scores[f"{measure} ({flag})"].append((0, False))
        truth, found = case.lobes.voxels, result.labels.voxels
        overlaps = [dice(truth == label, found == label) for label in labels]
        overlap = np.mean(overlaps or dice(truth > 0, found > 0))
        codes = flag_codes(result.flags).split()
        scores[f"{measure} ({flag})"].append((overlap, any(at in codes for at in flag.split())))

    def large_lobes(case: Case) -> np.ndarray:
        counts = np.bincount(case.lobes.voxels.ravel())[1:]
        return 1 + np.flatnonzero(counts > 0.05 * counts.sum())

    for index, case in enumerate(lobe_cases(data, "chests/*")):
        side = 1 + index % 2
        score("Healthy, lung", case, "solid-lobe fluid situs-inversus")
        for label in (1 + index % 5, 1 + (index + 2) % 5):
            sick = lesions.with_solid_lobe(case, label, rng)
            score("Solid lobe", sick, "solid-lobe", [label])
        sick = lesions.with_collapsed_middle_lobe(case, rng)
        score("Collapsed middle lobe", sick, "solid-lobe", [4])
        score("Effusion, lung", lesions.with_effusion(case, side, rng), "fluid")
        score("One lung removed, lung", lesions.without_lung(case, side, rng), "missing-lung")
        score("Mirrored, lobes", mirrored(case), "situs-inversus", [1, 2, 3, 5, 6])
        part = five_slices(case, index % 3 / 2)
        score("Five slices, lobes", part, "cut-off", large_lobes(part))
        part = mirrored(five_slices(case, (index + 1) % 3 / 2))
        score(
            "Five mirrored slices, lobes", part, "situs-inversus situs-unknown", large_lobes(part)
        )
    for measure, pairs in scores.items():
        overlaps, flagged = np.array(pairs).T
        detail = f"median {np.median(overlaps):.3f}, lowest {overlaps.min():.3f}"
        detail += f"; {flagged.sum():.0f} of {len(pairs)} flagged"
        yield Figure(measure, overlaps.mean(), detail=detail)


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
        try:
            result = segment(path, models=models)
        except InputError as error:
            print(f"{path.parent.name} was refused: {error}")
        else:
            draw_overlay(result).save(folder / f"{path.parent.name}.png")


def _scored(case: Case, outline_given: bool, models: Models) -> Scored:
    mask = case.lungs if outline_given else None
    result = segment_volume(case.image, lung_mask=mask, models=models)
    both = result.labels, by_atlas(result.labels)
    return Scored(
        *(_dice_by_lobe(case.lobes, found) for found in both),
        [result.confidence.get(lobe.key, 0) for lobe in LOBES],
        *(slice_distances(case.lobes, found) for found in both),
    )


def by_atlas(found: Volume) -> Volume:
    """The outline of the lobes `found`, divided by the average atlas alone."""
    sides = Anatomy().sides(found).voxels
    to_stack = LobeFrame(sides, found.grid.spacing).to_stack()
    return found.with_voxels(divide_into_lobes(sides, np.log(atlas_chances()), to_stack).labels)


def slice_distances(reference: Volume, found: Volume) -> np.ndarray:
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


_SECTIONS = {
    "lung": lung_figures,
    "refusals": refusal_figures,
    "rendered": rendered_figures,
    "lower-lobes": lower_lobe_figures,
    "lobectomy": lobectomy_figures,
    "lesions": lesion_figures,
    "lobes": lobe_figures,
    "patients": patient_figures,
    "disease": disease_figures,
    "agreement": agreement_figures,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=_SECTIONS, action="append")
    parser.add_argument("--model", type=Path, action="append", default=[])
    parser.add_argument("--overlays", type=Path)
    arguments = parser.parse_args()
    models = load_models(arguments.model)
    missed = False
    for section in arguments.only or _SECTIONS:
        for figure in _SECTIONS[section](arguments.data, models):
            verdict = "MISSED" if figure.missed else ""
            print(f"{figure.measure:50} {figure.value:.4f} {verdict:6} {figure.detail}", flush=True)
            missed |= figure.missed
    if arguments.overlays:
        write_overlays(arguments.data, models, arguments.overlays)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
