"""Which runs make up one exam, and which exams are worth asking about."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from lobemr.exams.dicom.image import DicomImage
from lobemr.exams.dicom.runs import Run, format_of, group_by, group_by_orientation


@dataclass(frozen=True, eq=False)
class Candidate:
    """One run of several slices, or several runs of one slice each."""

    runs: list[Run]

    @property
    def slices(self) -> list[list[DicomImage]]:
        return [images for run in self.runs for images in run.slices]

    @property
    def first(self) -> DicomImage:
        return self.runs[0].first

    @property
    def series_numbers(self) -> set[int]:
        return {image.file.series_number or 0 for images in self.slices for image in images}

    @property
    def study(self) -> Hashable:
        return self.runs[0].study

    @property
    def kind(self) -> str:
        """What it is, such as "localiser"; empty for a magnitude series as it was acquired."""
        return "localiser" if self.runs[0].localiser else self.first.kind

    @property
    def is_time_series(self) -> bool:
        return max(map(len, self.slices)) > 1


def find_candidates(
    runs: Sequence[Run], *, as_map: bool = False
) -> tuple[list[Candidate], list[Candidate]]:
    """Group runs into exams. Return the likely ones, and the localisers and derived series.

    A map is usually derived, so with `as_map` only localisers are set aside.
    """
    runs = sorted(runs, key=_scan_order)
    found = [Candidate([run]) for run in runs if len(run.slices) > 1]
    lone = [run for run in runs if len(run.slices) == 1]
    for plane in group_by_orientation(lone, lambda run: run.first):
        for pool in group_by(plane, _protocol):
            for in_space in _split_by_value(pool, [run.first.file.space_uid for run in pool]):
                names = [re.sub(r"[\W\d_]+", "", run.first.file.description) for run in in_space]
                found += [
                    take
                    for named in _split_by_value(in_space, names)
                    for take in _split_into_takes(named)
                ]
    found.sort(key=lambda candidate: _scan_order(candidate.runs[0]))
    aside = [one for one in found if any(_outranks(other, one) for other in found)]
    if as_map:
        aside = [one for one in aside if one.kind == "localiser"]
    return [one for one in found if one not in aside], aside


def _scan_order(run: Run) -> tuple[str, str, int, float, str]:
    file = run.first.file
    echo = run.first.echo_time or 0
    return file.study_date, str(run.study), file.series_number or 0, echo, file.series_uid


def _protocol(run: Run) -> Hashable:
    image = run.first
    timed = len(run.slices[0]) > 1
    return run.study, run.localiser, run.echo, format_of(image), image.file.sequence, timed


def _split_by_value(runs: list[Run], values: list[str]) -> list[list[Run]]:
    """Group runs by their value, unless each has its own: it then names the slice."""
    if len(set(values)) == len(values):
        return [runs]
    return group_by(runs, lambda run: values[runs.index(run)])


def _split_into_takes(runs: list[Run]) -> list[Candidate]:
    """Make one candidate of the runs, or more if a slice was scanned again."""
    takes: list[list[Run]] = []
    for run in runs:
        take = next((take for take in takes if not _repeats(run, take)), None)
        if take is None:
            takes.append([run])
        else:
            take.append(run)
    for take in takes[1:]:
        # A few slices scanned again stand in for their first takes.
        if 2 * len(take) < len(takes[0]):
            take += [run for run in takes[0] if not _repeats(run, take)]
    return [Candidate(take) for take in takes]


def _repeats(run: Run, others: list[Run]) -> bool:
    image = run.first
    offsets = np.array([other.first.position for other in others]) - image.position
    return bool(np.abs(offsets @ image.normal).min() < 0.45 * image.thickness)


def _outranks(better: Candidate, worse: Candidate) -> bool:
    """Tell whether `worse` is only a by-product of `better`. If unsure, it is kept."""
    # A motion-corrected series is derived too, and a still image is no substitute for it.
    if worse.is_time_series and not better.is_time_series:
        return False
    if worse.kind == "localiser":
        return better.kind != "localiser"
    if better.kind or better.study != worse.study:
        return False
    if better.is_time_series and not worse.is_time_series:
        return bool(worse.kind) or len(worse.slices) == 1 < len(better.slices)
    return bool(worse.kind) and 2 * len(better.slices) >= len(worse.slices)
