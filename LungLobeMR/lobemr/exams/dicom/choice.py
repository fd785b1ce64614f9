"""Listing the exams of a folder, and taking the user's choice among them."""

import itertools
import re
from collections.abc import Sequence

import numpy as np

from lobemr.errors import InputError
from lobemr.exams.dicom.candidates import Candidate

_LONGEST_LIST = 40
_TERMS = (
    *(
        "ufSSFP",
        "bSSFP",
        "TrueFISP",
        "trufi",
        "FIESTA",
        "bFFE",
        "SPGR",
        "GRE",
        "TSE",
        "VIBE",
        "ZTE",
    ),
    *("PREFUL", "T1", "T2", "ADC", "DCE", "MoCo", "xenon", "ventilation", "perfusion", "map"),
    *("inspiration", "expiration"),
)


class SeveralExamsError(InputError):
    """A folder holds several exams, and none was chosen."""

    # For each, the keywords that choose it and its line of the list.
    choices: Sequence[tuple[dict[str, int], str]] = ()


def choose_candidates(
    likely: list[Candidate], aside: list[Candidate], series: int | Sequence[int] | None
) -> list[Candidate]:
    """Pick the one likely exam, or those that `series` numbers (from 1, likely ones first)."""
    everything = likely + aside
    if series is None:
        if len(likely) == 1:
            return likely
        error = SeveralExamsError(
            f"There are {len(likely)} candidate exams. Choose one with --series:\n"
            + _list_candidates(everything)
        )
        error.choices = [({"series": n}, line) for n, line in _describe(everything).items()]
        raise error
    numbers = list(dict.fromkeys(int(number) for number in np.atleast_1d(series)))
    if not all(1 <= number <= len(everything) for number in numbers):
        raise InputError(
            f"--series {','.join(map(str, numbers))} is not in the list. Choose from:\n"
            + _list_candidates(everything)
        )
    chosen = [everything[number - 1] for number in numbers]
    if len({candidate.first.file.patient_id for candidate in chosen}) > 1:
        raise InputError("Those series belong to different patients. Choose one patient's.")
    if len({candidate.first.file.study_date for candidate in chosen} - {""}) > 1:
        raise InputError("Those series are from different days. Choose one visit's.")
    return chosen


def list_series_numbers(candidates: Sequence[Candidate]) -> str:
    """Their DICOM series numbers, such as "3-6, 9"."""
    numbers = sorted({run.first.file.series_number or 0 for one in candidates for run in one.runs})
    stretches = itertools.groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0])
    spans = [[number for _, number in stretch] for _, stretch in stretches]
    return ", ".join(f"{span[0]}-{span[-1]}" if span[1:] else f"{span[0]}" for span in spans)


def series_name(candidates: Sequence[Candidate]) -> str:
    """A name that holds no free text, such as "series 12 perfusion"."""
    return f"series {list_series_numbers(candidates)} {_known_terms(candidates[0])}".strip()


def _known_terms(candidate: Candidate) -> str:
    """The known terms in a series description. The rest is free text, and may name a person."""
    return " ".join(
        term
        for term in _TERMS
        if re.search(rf"(?i)(?<![a-z]){term}(?![a-z\d])", candidate.first.file.description)
    )


def _list_candidates(candidates: list[Candidate]) -> str:
    lines = [f"  --series {number}  {line}" for number, line in _describe(candidates).items()]
    if rest := candidates[_LONGEST_LIST:]:
        lines.append(f"  and {len(rest)} more. For a whole cohort use 'lobemr batch'.")
    return "\n".join(lines)


def _describe(candidates: list[Candidate]) -> dict[int, str]:
    """A line by number. Patients and studies are counted, and never given a name or an ID."""
    patients = list(dict.fromkeys(one.first.file.patient_id for one in candidates))
    studies = list(dict.fromkeys(one.study for one in candidates))
    lines = {}
    for number, one in enumerate(candidates[:_LONGEST_LIST], start=1):
        image, file = one.first, one.first.file
        plane = ("sagittal", "coronal", "axial")[int(np.abs(image.normal).argmax())]
        fewest, most = min(map(len, one.slices)), max(map(len, one.slices))
        frames = f"{most}" if fewest == most else f"{fewest} to {most}"
        facts = [
            _known_terms(one),
            one.kind,
            image.dixon,
            plane,
            f"{len(one.slices)} slice" + "s" * (len(one.slices) > 1),
            f"{frames} frames" if most > 1 else "",
            f"TE {image.echo_time:g} ms" if image.echo_time else "",
            f"echo {one.runs[0].echo + 1}" if one.runs[0].echo else "",
            f"in {image.scale.unit}" if image.scale.unit else "",
            f"DICOM series {list_series_numbers([one])}",
            f"patient {patients.index(file.patient_id) + 1}" if patients[1:] else "",
            f"study {studies.index(one.study) + 1}" if studies[1:] else "",
            file.study_date if studies[1:] else "",
        ]
        lines[number] = ", ".join(filter(None, facts))
    return lines
