"""`ExamFacts`: what is true of an exam, whatever is asked of it and whoever edits its lobes."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from lobemr.analysis.protocols import describe_protocol
from lobemr.exams.dicom.identity import identify
from lobemr.exams.exam import Exam
from lobemr.exams.film import SliceSource
from lobemr.images.grid import Grid
from lobemr.images.volume import Volume
from lobemr.results.flags import Flag, find_exam_flags
from lobemr.storage.json_format import Record
from lobemr.storage.staging import sha256_of

# Moves positions and spacings away from the round numbers at which their digests change.
_NUDGE_MM = np.outer([1, 1, 1, 0], [np.pi / 1000] * 4)


@dataclass(frozen=True)
class ExamFacts:
    """Nothing here names the patient or a file, or tells the day of the exam."""

    # A digest of the exam's files and of the choice among them; empty if it came from memory.
    source: str = ""
    # Digests of its pixels, by any of which it is known again under other IDs or compression.
    pixels: tuple[str, ...] = ()
    # The frames of a time series that make the image, and what reading it had to say.
    frames: tuple[int, ...] | None = None
    notes: tuple[str, ...] = ()
    protocol: dict[str, float] = field(default_factory=dict)
    # Flags for the acquisition, such as a gap between slices.
    flags: tuple[Flag, ...] = ()
    age_years: float | None = None
    # Which series it is, in known terms and numbers. Empty unless it was read from DICOM.
    description: str = ""
    # The digest of each slice's DICOM file, and the image's frame number in it.
    dicom_images: tuple[tuple[str, int | None], ...] = ()

    @classmethod
    def of(cls, exam: Exam, source: str = "") -> "ExamFacts":
        header = identify(exam.sources[0].path) if exam.sources else None
        digests = {path: sha256_of(path) for path in {each.path for each in exam.sources}}
        return cls(
            source,
            digest_pixels(exam),
            tuple(map(int, exam.frames)) if exam.is_time_series else None,
            exam.notes,
            describe_protocol(exam),
            find_exam_flags(exam),
            header.age_years if header else None,
            exam.description,
            tuple((digests[each.path], each.frame_number) for each in exam.sources),
        )

    @classmethod
    def from_record(cls, record: Record) -> "ExamFacts":
        parsed: Record = {
            "pixels": tuple(record["pixels"]),
            "frames": record["frames"] and tuple(record["frames"]),
            "notes": tuple(record["notes"]),
            "flags": tuple(Flag(**flag) for flag in record["flags"]),
            "dicom_images": tuple(map(tuple, record["dicom_images"])),
        }
        return cls(**record | parsed)

    def is_same_exam(self, other: "ExamFacts") -> bool:
        same_files = bool(self.source) and self.source == other.source
        return same_files or not {*self.pixels}.isdisjoint(other.pixels)

    def shows(self, image: Volume) -> bool:
        return digest_stack(image) in self.pixels

    def find_dicom_images(self, files: Iterable[Path]) -> tuple[SliceSource, ...]:
        """Find the slices' DICOM images among `files`. Empty unless all of them are there."""
        wanted, found = {digest for digest, _ in self.dicom_images}, {}
        for file in files if wanted else ():
            found[sha256_of(file)] = file
            if wanted <= found.keys():
                return tuple(SliceSource(found[key], "", frame) for key, frame in self.dicom_images)
        return ()


def digest_pixels(exam: Exam) -> tuple[str, str]:
    """Hash each slice's first frame, which no choice of frames changes, and hash the stack."""
    stack, first = digest_stack(exam.stack), [exam.stack.voxels]
    if exam.is_time_series:
        first = [film.read_frames([0]) for film in exam.films]
    values = np.concatenate([picture.ravel() for picture in first], dtype=np.float32)
    if np.ptp(values) == 0:
        return stack, stack  # Blank frames are alike in everyone.
    return _digest(values, exam.stack.grid), stack


def digest_stack(stack: Volume) -> str:
    return _digest(stack.voxels, stack.grid)


def digest_copy(stack: Volume) -> str:
    """Hash an image alike with its NIfTI copy, which may round 59.535 mm the other way."""
    return _digest(stack.voxels, Grid(stack.grid.shape, stack.grid.affine + _NUDGE_MM))


def _digest(values: np.ndarray, grid: Grid) -> str:
    digest = hashlib.sha256(np.ascontiguousarray(values).data)
    digest.update(np.rint(grid.affine * 100).astype(np.int64).tobytes())
    return digest.hexdigest()


def is_same_image(one: Volume, other: Volume) -> bool:
    return one.grid.matches(other.grid) and np.allclose(one.voxels, other.voxels, equal_nan=True)


def fingerprint(*facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()
