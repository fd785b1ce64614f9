"""The thickness and blur of a pseudo-MR."""

from collections.abc import Iterable
from dataclasses import dataclass

from lobemr.errors import InputError

THICKNESSES_MM = (12.0, 18.0, 24.0)
SIGMAS = (0.75, 1.0, 1.25)
THICKNESS_RANGE_MM = (4.0, 40.0)
# A 5 × 5 kernel is all but flat beyond this.
SIGMA_RANGE = (0.0, 3.0)


@dataclass(frozen=True)
class Variant:
    """The slice profile's full width at half maximum, and the Gaussian's σ in pixels."""

    thickness_mm: float
    sigma: float

    def __post_init__(self) -> None:
        for what, value, (least, most), unit in (
            ("thickness", self.thickness_mm, THICKNESS_RANGE_MM, "mm"),
            ("sigma", self.sigma, SIGMA_RANGE, "pixels"),
        ):
            if not least <= value <= most:
                raise InputError(f"The {what} is {value:g}. Give {least:g} to {most:g} {unit}.")

    @property
    def name(self) -> str:
        return f"fwhm{self.thickness_mm:g}-sigma{self.sigma:g}"


def variants_of(thicknesses_mm: Iterable[float], sigmas: Iterable[float]) -> tuple[Variant, ...]:
    blurs = dict.fromkeys(sigmas)
    return tuple(Variant(mm, sigma) for mm in dict.fromkeys(thicknesses_mm) for sigma in blurs)


VARIANTS = variants_of(THICKNESSES_MM, SIGMAS)
