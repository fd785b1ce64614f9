"""Listing the exams of a folder, and taking the user's choice among them."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lobemr.errors import InputError
from lobemr.exams.dicom.candidates import Candidate
from lobemr.exams.dicom.kinds_of_scan import LOCALISER, find_best, kind_of_scan, plane_of
from lobemr.exams.series_option import Series, dicom_ranges, is_chosen, parse_series

_LONGEST_LIST = 40
_TERMS = """
    ufSSFP bSSFP TrueFISP trufi FIESTA bFFE SPGR GRE TSE HASTE BLADE PROPELLER VIBE ZTE PREFUL T1 T2
    ADC DCE MoCo xenon ventilation perfusion map inspiration expiration
"""


class SeveralExamsError(InputError):
    """A folder holds several exams, and none was chosen."""

    # For each, the keywords that choose it and its line of the list.
    choices: Sequence[tuple[dict[str, int], str]] = ()


@dataclass(frozen=True)
class Visit:
    """The exams of one folder. Among maps, none suits better than another."""

    likely: list[Candidate]
    # Localisers and by-products.
    aside: list[Candidate]
    of_maps: bool = False

    @property
    def listed(self) -> list[Candidate]:
        """In the order of the list. Stored studies count on it."""
        return self.likely + self.aside

    def choose(self, series: Series, containing: Path | None = None) -> list[Candidate]:
        """Pick what `series` names, else the exam `containing` a file, else the most suitable."""
        series = parse_series(series) if isinstance(series, str) else series
        if series is None:
            return [(containing and self._holding(containing)) or self._matching("")]
        if not isinstance(series, str):
            chosen = self._at_places(series)
        else:
            chosen = self._numbered(series) if dicom_ranges(series) else [self._matching(series)]
        if len({candidate.first.file.patient_id for candidate in chosen}) > 1:
            raise InputError("Those series belong to different patients. Choose one patient's.")
        if len({candidate.first.file.study_date for candidate in chosen} - {""}) > 1:
            raise InputError("Those series are from different days. Choose one visit's.")
        return chosen

    def _holding(self, file: Path) -> Candidate | None:
        for one in self.listed:
            paths = (image.file.path for images in one.slices for image in images)
            if any(path.name == file.name and path.samefile(file) for path in paths):
                return one
        return None

    def _matching(self, pattern: str) -> Candidate:
        if found := [
            one
            for one in self.listed
            if (self.of_maps or kind_of_scan(one) != LOCALISER)
            and any(is_chosen(pattern, None, run.first.file.description) for run in one.runs)
        ]:
            return self._best_of(found)
        if pattern:
            raise InputError(self._with_list("No series description matches --series. Choose from"))
        raise InputError(self._with_list("There are only localisers. To use one, choose it"))

    def _numbered(self, text: str) -> list[Candidate]:
        """Take just those DICOM series. One number stands for the exam of which it is a slice."""
        held = {
            one: {n for n in one.series_numbers if is_chosen(text, n, "")} for one in self.listed
        }
        wanted, chosen = {number for numbers in held.values() for number in numbers}, []
        if lacking := {each[end] for each in dicom_ranges(text) for end in (0, -1)} - wanted:
            raise InputError(
                self._with_list(f"DICOM series {min(lacking)} is not here. Choose from")
            )
        several = len(wanted) > 1
        while wanted:
            most = max((numbers & wanted for numbers in held.values()), key=len)
            one = self._best_of([one for one in held if held[one] & wanted == most])
            runs = [run for run in one.runs if Candidate([run]).series_numbers & most]
            chosen.append(Candidate(runs) if several else one)
            wanted -= most
        return chosen

    def _at_places(self, places: int | Sequence[int]) -> list[Candidate]:
        numbers = list(dict.fromkeys(int(number) for number in np.atleast_1d(places)))
        if not all(1 <= number <= len(self.listed) for number in numbers):
            given = ",".join(map(str, numbers))
            raise InputError(self._with_list(f"--series {given} is not in the list. Choose from"))
        return [self.listed[number - 1] for number in numbers]

    def _best_of(self, found: list[Candidate]) -> Candidate:
        found = [one for one in found if one in self.likely] or found
        if len(best := found if self.of_maps else find_best(found)) == 1:
            return best[0]
        cause = f"There are {len(best)} candidate exams. Choose one with --series"
        error = SeveralExamsError(self._with_list(cause))
        error.choices = [({"series": n}, line) for n, line in _describe(self.listed).items()]
        raise error

    def _with_list(self, cause: str) -> str:
        return f"{cause}:\n{_list_candidates(self.listed)}"


def list_series_numbers(candidates: Sequence[Candidate]) -> str:
    """List their DICOM series numbers, such as "3-6, 9"."""
    numbers = sorted({number for one in candidates for number in one.series_numbers})
    stretches = itertools.groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0])
    spans = [[number for _, number in stretch] for _, stretch in stretches]
    return ", ".join(f"{span[0]}-{span[-1]}" if span[1:] else f"{span[0]}" for span in spans)


def series_name(candidates: Sequence[Candidate]) -> str:
    """Make A name that holds no free text, such as "series 12 perfusion"."""
    return f"series {list_series_numbers(candidates)} {_known_terms(candidates[0])}".strip()


def _known_terms(candidate: Candidate) -> str:
    """Pick the known terms from a series description. The rest may name a person."""
    return " ".join(
        term
        for term in _TERMS.split()
        if re.search(rf"(?i)(?<![a-z]){term}(?![a-z\d])", candidate.first.file.description)
    )


def describe_candidate(one: Candidate) -> str:
    """Describe an exam by its kind and its numbers, with no free text from a header."""
    image = one.first
    fewest, most = min(map(len, one.slices)), max(map(len, one.slices))
    frames = f"{most}" if fewest == most else f"{fewest} to {most}"
    facts = [
        _known_terms(one),
        kind_of_scan(one).replace("still image", "" if most > 1 else "still image"),
        image.kind,
        image.dixon,
        plane_of(one),
        f"{len(one.slices)} slice" + "s" * (len(one.slices) > 1),
        f"{frames} frames" if most > 1 else "",
        f"TE {image.echo_time:g} ms" if image.echo_time else "",
        f"echo {one.runs[0].echo + 1}" if one.runs[0].echo else "",
        f"in {image.scale.unit}" if image.scale.unit else "",
        f"DICOM series {list_series_numbers([one])}",
    ]
    return ", ".join(filter(None, facts))


def _list_candidates(candidates: list[Candidate]) -> str:
    lines = [f"  --series {number}  {line}" for number, line in _describe(candidates).items()]
    if rest := candidates[_LONGEST_LIST:]:
        lines.append(f"  and {len(rest)} more. For a whole cohort use 'lobemr batch'.")
    return "\n".join(lines)


def _describe(candidates: list[Candidate]) -> dict[int, str]:
    """Describe each exam by its place. Patients and studies are numbered, and never named."""
    patients = list(dict.fromkeys(one.first.file.patient_id for one in candidates))
    studies = list(dict.fromkeys(one.study for one in candidates))
    lines = {}
    for number, one in enumerate(candidates[:_LONGEST_LIST], start=1):
        file = one.first.file
        facts = [
            describe_candidate(one),
            f"patient {patients.index(file.patient_id) + 1}" if patients[1:] else "",
            f"study {studies.index(one.study) + 1}" if studies[1:] else "",
            file.study_date if studies[1:] else "",
        ]
        lines[number] = ", ".join(filter(None, facts))
    return lines
