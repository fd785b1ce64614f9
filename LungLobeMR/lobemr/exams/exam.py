"""One stack, and where each of its slices came from."""

from dataclasses import dataclass

from lobemr.exams.film import Film, SliceSource
from lobemr.images.volume import Volume


@dataclass(frozen=True)
class Exam:
    """`films` and `frames` have one entry for each acquired slice, in order.

    The slices of `stack` are those very slices unless they were unevenly spaced or sheared:
    those are interpolated onto an even, rectangular grid, with a note.
    """

    stack: Volume
    films: tuple[Film, ...]
    # The frame of each slice that is in the stack, counted from 0.
    frames: tuple[int, ...]
    # Such as "series 12 perfusion"; empty unless the exam was read from DICOM.
    series_name: str = ""
    # Of the values, such as "ms"; empty unless DICOM states one.
    unit: str = ""
    # Sentences for the user on what was interpolated or left out. They name no patient.
    notes: tuple[str, ...] = ()
    # Which DICOM series these are, such as "ufSSFP, time series, coronal, 8 slices, 160 frames,
    # DICOM series 4-11". It holds no free text from a header. Empty for other files.
    description: str = ""
    # What the files show to be missing, as a sentence that is also in `notes`; else empty.
    incomplete: str = ""

    @property
    def frame_counts(self) -> tuple[int, ...]:
        return tuple(film.frame_count for film in self.films)

    @property
    def sources(self) -> tuple[SliceSource, ...]:
        """The DICOM image used for each slice; empty unless the exam was read from DICOM."""
        used = zip(self.films, self.frames, strict=True)
        return tuple(film.sources[frame] for film, frame in used if film.sources)

    @property
    def is_time_series(self) -> bool:
        return max(self.frame_counts) > 1

    def describe_frames(self) -> str:
        """Say which frames were used, in the form that `--frame` takes; empty for a still."""
        if not self.is_time_series:
            return ""
        fewest, most = min(self.frame_counts), max(self.frame_counts)
        count = f"{most}" if fewest == most else f"{fewest} to {most}"
        used = self.frames[:1] if len(set(self.frames)) == 1 else self.frames
        return f"Frames used, of {count} a slice and counted from 0: {','.join(map(str, used))}"
