"""The pseudo-MR stacks of one CT, a folder each."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

from lobemr.errors import InputError
from lobemr.images.volume import Volume
from lobemr.synthesis.ct.stack_folder import check_stack_folder, write_stack_folder
from lobemr.synthesis.pusterla.preparation import PreparedCt
from lobemr.synthesis.pusterla.pseudo_mr import PseudoMr, Stack
from lobemr.synthesis.pusterla.variants import Variant
from lobemr.synthesis.random_contrast import RandomContrast

PUSTERLA, RANDOM_CONTRAST = "pusterla", "random-contrast"


@dataclass(frozen=True)
class RandomVariant:
    thickness_mm: float
    seed: int

    def __post_init__(self) -> None:
        Variant(self.thickness_mm, 0)
        if not 0 <= self.seed < 2**32:
            raise InputError(f"The seed is {self.seed}. Give a number from 0 to {2**32 - 1}.")

    @property
    def name(self) -> str:
        return f"fwhm{self.thickness_mm:g}-random{self.seed}"


AnyVariant = Variant | RandomVariant


class Synthesiser:
    """Stacks of either method, on the same grid and with the same lobes for a thickness."""

    def __init__(self, prepared: PreparedCt, step_mm: float | None = None) -> None:
        self._prepared, self._step_mm = prepared, step_mm
        self._pseudo_mr = PseudoMr(prepared)
        self._lobes: dict[float, Volume] = {}

    def stack(self, variant: AnyVariant) -> Stack:
        thickness = variant.thickness_mm
        if thickness not in self._lobes:
            self._lobes = {thickness: self._pseudo_mr.lobes(thickness, self._step_mm)}
        lobes = self._lobes[thickness]
        if isinstance(variant, Variant):
            return Stack(self._pseudo_mr.image(variant, lobes), lobes)
        return Stack(self._random_contrast.image(lobes, thickness, variant.seed), lobes)

    def write(self, variant: AnyVariant, output: Path, lobes_by: str) -> None:
        """Write one variant's folder. Call `check_output` first."""
        method = PUSTERLA if isinstance(variant, Variant) else RANDOM_CONTRAST
        record = {"method": method, **asdict(variant), "lobes_by": lobes_by}
        write_stack_folder(output / variant.name, *self.stack(variant), record)

    @cached_property
    def _random_contrast(self) -> RandomContrast:
        return RandomContrast(self._prepared)


def check_output(
    output: Path, variants: list[AnyVariant], inputs: list[Path], *, overwrite: bool = False
) -> None:
    for variant in variants:
        check_stack_folder(output / variant.name, inputs, overwrite=overwrite)
