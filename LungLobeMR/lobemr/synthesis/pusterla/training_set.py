"""Drawing pseudo-MR on the fly from the folder that `lobemr synth` makes of many CTs."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from lobemr.errors import InputError
from lobemr.images.image_files import read_volume
from lobemr.segmentation.masked_pictures import MATRIX
from lobemr.synthesis.pusterla.manifest import IMAGE, LOBES, MANIFEST, Member, read_manifest
from lobemr.synthesis.pusterla.preparation import PreparedCt
from lobemr.synthesis.pusterla.pseudo_mr import PseudoMr, Stack
from lobemr.synthesis.pusterla.variants import VARIANTS, Variant

# About 3 GB. Beyond it, some samples wait for their CT to be read again.
_MOST_IN_MEMORY = 400


class TrainingSet:
    """The CTs of one `use`: "train", "validate" or "test". Each is read when first needed."""

    def __init__(self, folder: Path, use: str, variants: Sequence[Variant] = VARIANTS) -> None:
        self.folder, self.variants = Path(folder), tuple(variants)
        self.subjects = [member for member in read_manifest(self.folder) if member.use == use]
        if not self.subjects:
            raise InputError(
                f"{self.folder / MANIFEST} has no row whose use is {use!r}. "
                "Add CTs of more people, or change a row's use."
            )
        if absent := [
            member.name
            for member in self.subjects
            if not all((self.folder / member.name / name).is_file() for name in (IMAGE, LOBES))
        ]:
            raise InputError(
                f"In {self.folder}, {IMAGE} or {LOBES} is missing for: {', '.join(absent)}. "
                "Run 'lobemr synth' again."
            )
        self._pseudo_mr = lru_cache(_MOST_IN_MEMORY)(self._read)

    def sample(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """A masked float32 picture of 256 × 256 and its uint8 lobes, decided by `rng` alone."""
        subject = self.subjects[rng.integers(len(self.subjects))]
        variant = self.variants[rng.integers(len(self.variants))]
        return self._pseudo_mr(subject).random_slice(variant, rng)

    def stack(self, subject: Member, variant: Variant, step_mm: float | None = None) -> Stack:
        """What `lobemr synth` writes for that CT alone."""
        return self._pseudo_mr(subject).stack(variant, step_mm)

    def _read(self, subject: Member) -> PseudoMr:
        ct, lobes = (read_volume(self.folder / subject.name / name) for name in (IMAGE, LOBES))
        if ct.grid.shape[1:] != (MATRIX, MATRIX) or not ct.grid.matches(lobes.grid):
            raise InputError(
                f"{subject.name} in {self.folder} is not as 'lobemr synth' prepares it. "
                "Make a training set from the CTs with: lobemr synth FOLDER -o SET"
            )
        return PseudoMr(PreparedCt(ct, lobes))
