"""A segmentation together with what is known about how it came to be."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path

import numpy as np

from lobemr.anatomy.anatomy import Anatomy
from lobemr.anatomy.structures import Structure
from lobemr.exams.exam import SliceSource
from lobemr.images.volume import Volume
from lobemr.labels.image_tie import record_tie
from lobemr.labels.sidecar import RECORD_FORMAT, record_path, split_ending
from lobemr.results.flags import Flag, find_flags
from lobemr.results.label_exports import check_destination, write_labels
from lobemr.results.measures import LobeVolume, measure_volumes
from lobemr.results.opacities import (
    OPACITY_FLAGS,
    Kind,
    Opacity,
    change_opacity,
    flag_opacities,
    list_opacities,
)
from lobemr.storage.json_format import Record
from lobemr.storage.staging import sha256_of, staged_files
from lobemr.version import VERSION

# The fields that a record holds just as they are.
_PLAIN_FIELDS = (
    *("model_hashes", "lung_certainty", "plane_overruled"),
    *("lung_mask_given", "drawn", "edited", "reviewed", "reader"),
)


@dataclass(frozen=True, eq=False)
class Result:
    """`labels` holds the label values of `anatomy.structures`.

    After a correction, `dataclasses.replace(result, labels=..., edited=True)` gives a result
    whose volumes and flags are those of the new labels.
    """

    labels: Volume
    anatomy: Anatomy = field(default_factory=Anatomy)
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
    # Flags for what only the image showed. All but the opacities' outlast edits.
    findings: tuple[Flag, ...] = ()
    lung_mask_given: bool = False
    # Whether a person's strokes, and no network, divided the lungs.
    drawn: bool = False
    edited: bool = False
    reviewed: bool = False
    # Who reviewed it, as they typed their name.
    reader: str = ""
    # Consolidation and effusion, coded as `results.opacities` says. None if none was looked for.
    opacities: Volume | None = None

    @classmethod
    def from_record(cls, labels: Volume, anatomy: Anatomy, record: Record) -> "Result":
        """Join labels as they are now with what only their record, which may be empty, can tell."""
        return cls(
            labels,
            anatomy,
            frames=tuple(record["frames"]) if record.get("frames") else None,
            notes=tuple(record.get("notes") or ()),
            findings=tuple(Flag(**flag) for flag in record.get("findings") or ()),
            **{key: record[key] for key in (*_PLAIN_FIELDS, "confidence") if key in record},
        )

    @property
    def structures(self) -> tuple[Structure, ...]:
        return self.anatomy.structures

    @cached_property
    def volumes(self) -> tuple[LobeVolume, ...]:
        return measure_volumes(self.labels, self.anatomy)

    @cached_property
    def flags(self) -> tuple[Flag, ...]:
        findings = self.standing_findings
        return find_flags(
            self.labels, self.anatomy, self.lung_certainty, self.plane_overruled, findings
        )

    @cached_property
    def listed_opacities(self) -> tuple[Opacity, ...]:
        """Each consolidation and effusion, and those that a reader dismissed."""
        return list_opacities(self.opacities, self.labels, self.anatomy) if self.opacities else ()

    @property
    def standing_findings(self) -> tuple[Flag, ...]:
        """The findings, with those of consolidation and effusion as they now stand."""
        if self.opacities is None:
            return self.findings
        others = (flag for flag in self.findings if flag.code not in OPACITY_FLAGS)
        return (*others, *flag_opacities(self.listed_opacities, self.labels))

    def with_opacity(self, number: int, kind: Kind) -> "Result":
        """Call an opacity "consolidation", "effusion" or "dismissed". The lobes follow."""
        known = self.opacities or self.labels.with_voxels(np.zeros_like(self.labels.voxels))
        opacities, labels = change_opacity(known, self.labels, self.anatomy, number, kind)
        changed = replace(self, labels=labels, opacities=opacities, edited=True)
        return replace(changed, findings=changed.standing_findings, reviewed=False, reader="")

    def draw_opacities(self, *kinds: Kind) -> Volume:
        """Make a label map of the opacities of these kinds, with each one's number."""
        numbers = np.zeros(self.labels.grid.shape, np.uint8)
        for one in self.listed_opacities:
            numbers[one.at] = one.number * (one.kind in kinds)
        return self.labels.with_voxels(numbers)

    def left_out_lobes(self) -> Volume:
        """Make a label map of the lobes that each effusion would join if it were lung."""
        whole = self
        for one in self.listed_opacities:
            if one.kind == "effusion":
                whole = whole.with_opacity(one.number, "consolidation")
        return self.labels.with_voxels(whole.labels.voxels * (self.labels.voxels == 0))

    @cached_property
    def consolidation_ml(self) -> dict[str, float]:
        """By each structure's key, its consolidated volume. Empty if none was looked for."""
        if self.opacities is None:
            return {}
        counts = np.zeros(256, int)
        for one in self.listed_opacities:
            if one.kind == "consolidation":
                counts += np.bincount(self.labels.voxels[one.at], minlength=256)
        ml = counts * self.labels.grid.voxel_ml
        return {part.key: float(ml[part.label]) for part in self.structures}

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
    def algorithm_type(self) -> str:
        """Whether the networks alone made every voxel, in DICOM's words."""
        automatic = self.model_hashes and not (self.edited or self.lung_mask_given)
        return "AUTOMATIC" if automatic else "SEMIAUTOMATIC"

    def to_record(self) -> Record:
        """Build the JSON record. It holds no path or file name: those can name a patient."""
        return {
            **RECORD_FORMAT.heading,
            "lobemr_version": VERSION,
            **self.anatomy.to_record(),
            "frames": None if self.frames is None else [int(frame) for frame in self.frames],
            "volumes": [
                {
                    "label": entry.structure.label,
                    "lobe": entry.structure.key,
                    "name": entry.structure.name,
                    "volume_ml": round(entry.ml, 2),
                    "share_percent": round(entry.share_percent, 2),
                }
                for entry in self.volumes
            ],
            "confidence": {key: round(float(dice), 3) for key, dice in self.confidence.items()},
            "flags": [asdict(flag) for flag in self.flags],
            "findings": [asdict(flag) for flag in self.standing_findings],
            "notes": list(self.notes),
            **{key: _plain(getattr(self, key)) for key in _PLAIN_FIELDS},
        }

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> Path:
        """Write the labels in the format that `path` ends in, and return their record's path.

        A file that may hold someone's work is replaced only with `overwrite`; an input never is.
        """
        path = Path(path)
        inputs = [*self.inputs, *{file for file, _ in self.source_frames}]
        check_destination(path, inputs, overwrite=overwrite)
        record = record_path(path)
        # The record lands first: a label map without one would pass for somebody's own work.
        with staged_files([record, path]) as staged:
            self.write(staged[path], staged[record])
        return record

    def write(self, labels: Path, record: Path) -> None:
        """Write both files with no checks, as into scratch files that land with others."""
        write_labels(
            labels, self.labels, self.anatomy, self.algorithm_type, self.source_frames, self.image
        )
        self.write_record(labels, record)

    def write_record(self, labels: Path, record: Path | None = None) -> None:
        """Write the record for a label file that holds these labels, by default beside it."""
        tie = {"labels_ending": split_ending(labels)[1], "labels_sha256": sha256_of(labels)}
        tie |= record_tie(self.labels, self.image) if self.image else {}
        RECORD_FORMAT.write(record or record_path(labels), self.to_record() | tie)


def _plain(value: object) -> object:
    """Convert a NumPy number to Python's, as JSON takes no other."""
    return value.item() if isinstance(value, np.generic) else value
