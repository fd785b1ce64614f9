"""How far the maps of each slice, and of the whole exam, can be trusted."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lobemr.results.flags import Flag

GOOD, LIMITED, FAILED = "good", "limited", "failed"
NO_LUNG, LITTLE_LUNG = "no lung", "too little lung in this slice"
LEAST_MEASURED = 2 / 3
# Slices that together hold less of the lung do not lower the exam's grade.
_NEGLIGIBLE = 0.05


@dataclass(frozen=True)
class SliceQuality:
    """How one slice's measurement went. None is what was not found."""

    # Counted from 1, in the stack's order.
    number: int = 1
    frames_used: int = 0
    breaths_per_minute: float | None = None
    pulse_bpm: float | None = None
    travel_mm: float | None = None
    lung_snr: float | None = None
    misfit_mm: float | None = None
    # Whether the parenchyma is as dark as the noise, so that only vessels show.
    too_dark: bool = False
    # Why a map is empty in this slice, or "".
    no_ventilation: str = ""
    no_perfusion: str = ""
    # Sentences on what is wrong, and what to do about it.
    notes: str = ""
    lung_cm2: float | None = None
    # GOOD, LIMITED or FAILED, and "" where there is no lung to measure.
    quality: str = ""
    # What unaffected lung shows in this slice as measured, and its standard error as a share.
    ventilation_level: float | None = None
    ventilation_level_error: float | None = None
    perfusion_level: float | None = None
    perfusion_level_error: float | None = None

    def __post_init__(self) -> None:
        if not self.quality and self.no_ventilation not in (NO_LUNG, LITTLE_LUNG):
            grade = (FAILED, LIMITED, GOOD)[self.has_ventilation + self.has_perfusion]
            object.__setattr__(self, "quality", grade)

    @property
    def has_ventilation(self) -> bool:
        return not self.no_ventilation

    @property
    def has_perfusion(self) -> bool:
        """Whether the parenchyma's perfusion was measured, and not only the vessels' pulse."""
        return not self.no_perfusion and not self.too_dark

    def missing(self) -> dict[str, str]:
        """Name what was not measured, "ventilation", "perfusion" or "maps", with the reason."""
        vessels_only = "only the vessels' pulse rises above the noise" * self.too_dark
        reasons = {
            "ventilation": self.no_ventilation,
            "perfusion": self.no_perfusion or vessels_only,
        }
        if self.no_ventilation == self.no_perfusion:
            reasons = {"maps": self.no_ventilation}
        return {what: reason for what, reason in reasons.items() if reason}


class ExamQuality(NamedTuple):
    quality: str
    # Why it is not GOOD and what to do, or "".
    notes: str
    flags: tuple[Flag, ...]


def grade_exam(slices: Sequence[SliceQuality]) -> ExamQuality:
    """Grade an exam by its slices, each of which counts by the lung that it holds."""
    graded = [each for each in slices if each.quality]
    total = sum(each.lung_cm2 or 1 for each in graded)
    ventilated = sum(each.lung_cm2 or 1 for each in graded if each.has_ventilation)
    perfused = sum(each.lung_cm2 or 1 for each in graded if each.has_perfusion)
    poor = [each for each in graded if each.quality != GOOD]
    if not graded or max(ventilated, perfused) < LEAST_MEASURED * total:
        quality = FAILED
    elif sum(each.lung_cm2 or 1 for each in poor) > _NEGLIGIBLE * total:
        quality = LIMITED
    else:
        return ExamQuality(GOOD, "", ())
    notes = _joined_notes(poor) if graded else "No slice holds enough lung to map."
    opening = "The maps failed." if quality == FAILED else "The maps are of limited quality."
    return ExamQuality(quality, notes, (Flag(f"function-{quality}", f"{opening} {notes}"),))


def split_sentences(notes: str) -> list[str]:
    return re.split(r"(?<=\.) ", notes)


def _joined_notes(slices: Sequence[SliceQuality]) -> str:
    """Say each sentence of the notes once, with all the slices that it holds for."""
    numbers: dict[str, dict[str, None]] = {}
    for each in slices:
        own = f"slice {each.number}"
        notes = each.notes
        if own not in notes:
            # Results of the first release hold the reasons alone.
            notes = " ".join(f"No {what} in {own}: {why}." for what, why in each.missing().items())
        for sentence in split_sentences(notes):
            numbers.setdefault(sentence.replace(own, "{}"), {})[str(each.number)] = None
    return " ".join(
        sentence.replace("{}", f"slice{'s' * (len(which) > 1)} {', '.join(which)}")
        for sentence, which in numbers.items()
    )
