"""One stack, and where each of its slices came from."""

from dataclasses import dataclass, field
from pathlib import Path

from lobemr.images.grid import Grid
from lobemr.images.volume import Volume


@dataclass(frozen=True)
class SliceSource:
    """The DICOM image that was used for one acquired slice."""

    # Scanners put patients' names into file names: keep this out of logs and records.
    path: Path = field(repr=False)
    sop_instance_uid: str
    # Counted from 1, as DICOM does; None in a single-frame file.
    frame_number: int | None
    # The image's own place: shape (1, rows, columns).
    grid: Grid


@dataclass(frozen=True)
class Exam:
    """`frames`, `frame_counts` and `sources` have one entry for each acquired slice, in order.

    The slices of `stack` are those very slices unless they were unevenly spaced or sheared:
    those are interpolated onto an even, rectangular grid, with a note.
    """

    stack: Volume
    # Counted from 0, in time order.
    frames: tuple[int, ...]
    frame_counts: tuple[int, ...]
    # Empty unless the exam was read from DICOM.
    sources: tuple[SliceSource, ...] = ()
    # Such as "series 12 perfusion"; empty unless the exam was read from DICOM.
    series_name: str = ""
    # Sentences for the user on what was interpolated or left out. They name no patient.
    notes: tuple[str, ...] = ()

    @property
    def is_time_series(self) -> bool:
        return max(self.frame_counts) > 1

    def describe_frames(self) -> str:
        """Which frames were used, in the form that `--frame` takes; empty for a still image."""
        if not self.is_time_series:
            return ""
        fewest, most = min(self.frame_counts), max(self.frame_counts)
        count = f"{most}" if fewest == most else f"{fewest} to {most}"
        used = self.frames[:1] if len(set(self.frames)) == 1 else self.frames
        return f"Frames used, of {count} a slice and counted from 0: {','.join(map(str, used))}"
