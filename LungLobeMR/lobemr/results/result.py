"""A segmentation together with what is known about how it came to be."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path

from lobemr.anatomy.structures import LOBES, Structure
from lobemr.exams.exam import SliceSource
from lobemr.images.volume import Volume
from lobemr.results.flags import Flag, flags_of
from lobemr.results.lobe_volumes import LobeVolume, lobe_volumes


@dataclass(frozen=True, eq=False)
class Result:
    """`labels` holds the label values of `structures`, which are LOBES or LUNGS.

    After a correction, `dataclasses.replace(result, labels=..., edited=True)` gives a result
    whose volumes and flags are those of the new labels.
    """

    labels: Volume
    structures: tuple[Structure, ...] = LOBES
    # The stack that was segmented, for pictures.
    image: Volume | None = None
    model_hashes: Mapping[str, str] = field(default_factory=dict)
    # The frame chosen for each slice of a time series, counted from 0.
    frames: tuple[int, ...] | None = None
    # The DICOM images behind the stack, in any order: an Exam's sources, or just the files.
    sources: tuple[SliceSource | Path, ...] = ()
    # What was interpolated or left out while reading the exam.
    notes: tuple[str, ...] = ()
    # Files and folders that were read, which saving must not overwrite.
    inputs: tuple[Path, ...] = ()
    lung_certainty: float | None = None
    # By lobe key, the Dice that the models expected of the lobes as they segmented them.
    confidence: Mapping[str, float] = field(default_factory=dict)
    # By voxel, the models' percent chance that it belongs to another lobe of its lung.
    doubt: Volume | None = None
    plane_overruled: bool = False
    lung_mask_given: bool = False
    # Whether a person's strokes, and no network, divided the lungs.
    drawn: bool = False
    edited: bool = False
    reviewed: bool = False

    @cached_property
    def volumes(self) -> tuple[LobeVolume, ...]:
        return lobe_volumes(self.labels, self.structures)

    @cached_property
    def flags(self) -> tuple[Flag, ...]:
        return flags_of(self.labels, self.structures, self.lung_certainty, self.plane_overruled)

    @property
    def standing_confidence(self) -> dict[str, float]:
        """What tables show: nothing after an edit, as the models never saw those lobes."""
        return {} if self.edited else {key: round(dice, 3) for key, dice in self.confidence.items()}

    @property
    def source_frames(self) -> list[tuple[Path, int | None]]:
        """Each source's file, and its frame number from 1 if it names one."""
        return [
            (source.path, source.frame_number)
            if isinstance(source, SliceSource)
            else (Path(source), None)
            for source in self.sources
        ]

    @property
    def automatic(self) -> bool:
        """Whether the networks alone made every voxel."""
        return bool(self.model_hashes) and not (self.edited or self.lung_mask_given)

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> Path:
        """Write the labels in the format that `path` ends in, and return their record's path.

        A file that may hold someone's work is replaced only with `overwrite`; an input never is.
        """
        from lobemr.results.saving import save_result

        return save_result(self, Path(path), overwrite=overwrite)
