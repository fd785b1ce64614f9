"""The `series` argument, which chooses among the exams of a folder."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from lobemr.errors import InputError

# None takes the best for the job. Whole numbers are places in the list that a refusal shows, and
# hold for one folder only. Text is "dicom:" and DICOM series numbers, or else a pattern for the
# series description.
Series = int | Sequence[int] | str | None

_DICOM = re.compile(r"dicom(?: *series)? *[:=]|dicom(?: *series)? *(?=\d)", re.IGNORECASE)


def parse_series(text: str) -> tuple[int, ...] | str | None:
    """Read `--series`, or a list's cell: "2", "1,2", "dicom:4", "dicom:4-11" or "*ufssfp*"."""
    text = text.strip()
    if re.fullmatch(r"\d{1,9}([,;\s]+\d{1,9})*", text):
        return tuple(map(int, re.findall(r"\d+", text)))
    dicom_ranges(text)
    return text or None


def dicom_ranges(text: str) -> list[range]:
    """List the DICOM series numbers that the text names. A pattern names none."""
    if not (prefix := _DICOM.match(text)):
        return []
    parts = re.split(r"[,;\s]+", re.sub(r" *- *", "-", text[prefix.end() :].strip()))
    found = [re.fullmatch(r"(\d{1,10})(?:-(\d{1,10}))?", part) for part in parts]
    ranges = [range(int(one[1]), int(one[2] or one[1]) + 1) for one in found if one]
    if len(ranges) < len(parts) or not all(ranges):
        raise InputError("Give DICOM series numbers as in dicom:4, dicom:4,6 or dicom:4-11.")
    return ranges


def is_chosen(text: str, number: int | None, description: str) -> bool:
    """Tell whether a series has one of the text's DICOM numbers, or its description the pattern."""
    if ranges := dicom_ranges(text):
        return number is not None and any(number in each for each in ranges)
    return fnmatchcase(description.casefold(), f"*{text.casefold().replace('[', '[[]')}*")
