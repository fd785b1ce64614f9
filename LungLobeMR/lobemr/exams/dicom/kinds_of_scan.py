"""What kind of scan a candidate is, and which of a visit's scans suits the analysis best."""

import re

import numpy as np

from lobemr.exams.dicom.candidates import Candidate
from lobemr.exams.dicom.timing import read_timing

TIME_SERIES, LOCALISER = "time series", "localiser"
# Fewer frames are repeats or a mapping sequence. With the second number, maps can be made.
_FEWEST_FRAMES, _ENOUGH_FRAMES = 10, 40
_LONGEST_BEAT_SECONDS = 2.5
# A child's lungs are at least this deep, and slices this close show them in any plane.
_CHEST_MM, _THIN_MM = 80, 4
# Voxels that differ by less than this factor in volume are as good as each other.
_FINER = 1.25
_GAS = re.compile(r"xenon|helium|129_?xe|xe_?129|(?<![a-z\d])(3_?he|he_?3|xe|19f)(?![a-z\d])", re.I)
_CHEST = re.compile(r"chest|thora|lung|pulm", re.I)
_ELSEWHERE = re.compile(r"head|brain|skull|sinus|neck|spine|pelvis", re.I)
_BELOW = re.compile(r"abdom|liver|pancrea|mrcp", re.I)


def kind_of_scan(one: Candidate) -> str:
    """Name the kind. Only a free-breathing series of 2D slices is called a time series."""
    file, longest = one.first.file, max(one.slices, key=len)
    if _GAS.search(f"{file.nucleus} {file.description}"):
        return "gas scan"
    if len(longest) >= _FEWEST_FRAMES:
        if file.is_3d or "DIFFUSION" in one.first.image_type:
            return "series of volumes"
        times = read_timing(longest)[0]
        return (
            "cardiac cine"
            if times is not None and times[-1] < _LONGEST_BEAT_SECONDS
            else TIME_SERIES
        )
    return LOCALISER if one.kind == LOCALISER else "still image"


def plane_of(one: Candidate) -> str:
    return ("sagittal", "coronal", "axial")[int(np.abs(one.first.normal).argmax())]


def find_best(candidates: list[Candidate]) -> list[Candidate]:
    """Keep the scan of one visit that suits best, or all that tie. Of two visits, none is best."""
    studies = {one.study for one in candidates}
    people_and_days = {(one.first.file.patient_id, one.first.file.study_date) for one in candidates}
    if len(candidates) < 2 or len(studies) > 1 or len(people_and_days) > 1:
        return candidates
    merits = [_merits(one) for one in candidates]
    best = [one for one, own in zip(candidates, merits, strict=True) if own == max(merits)]
    if kind_of_scan(best[0]) == TIME_SERIES:
        return best
    sizes = [np.prod(one.first.spacing) * one.first.thickness for one in best]
    return [one for one, size in zip(best, sizes, strict=True) if size < _FINER * min(sizes)]


def _merits(one: Candidate) -> tuple[int, ...]:
    """List what speaks for a scan, the weightiest first."""
    kind, image, coronal = kind_of_scan(one), one.first, plane_of(one) == "coronal"
    if kind == TIME_SERIES:
        counts = [len(images) >= _ENOUGH_FRAMES for images in one.slices]
        return 2, any(counts), not one.kind, coronal, not image.file.has_contrast, all(counts)
    depth = np.ptp([images[0].position @ image.normal for images in one.slices])
    return (
        kind not in ("gas scan", LOCALISER),
        _rank_body_part(f"{image.file.body_part} {image.file.description}"),
        bool(depth + image.thickness >= _CHEST_MM),
        not one.is_time_series,
        not one.kind,
        coronal or image.thickness < _THIN_MM,
    )


def _rank_body_part(words: str) -> int:
    """Rank the chest, or a scan that names no part, above the abdomen, and that above the rest."""
    if _CHEST.search(words):
        return 2
    if _ELSEWHERE.search(words):
        return 0
    return 1 if _BELOW.search(words) else 2
