"""Telling a person, and a watching process, how far a run is."""

import json
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from lobemr.storage.staging import staged_file

_PRINT_SECONDS, _WRITE_SECONDS = 10, 0.5


@dataclass(frozen=True)
class Progress:
    """`fraction` is of all stages, each counting alike. `best_dice` is the current stage's."""

    fraction: float = 0.0
    text: str = "Starting"
    best_dice: float | None = None


class Reporter:
    """Prints whole lines, which read as well in a batch job's log as in a terminal."""

    def __init__(self, file: Path | None = None, *, quiet: bool = False) -> None:
        self._file, self._quiet = file, quiet
        self._progress = Progress()
        self._title, self._done, self._stages = "", 0, 1
        self._first = (0, 0.0)
        self._printed_at = self._written_at = 0.0

    def begin_stage(self, name: str, done: int, stages: int) -> None:
        self._title = f"{name} (stage {done + 1} of {stages})" if stages > 1 else name
        self._done, self._stages = done, stages
        self._progress = Progress(done / stages)
        self.say(f"{self._title}: preparing the data")

    def say(self, text: str) -> None:
        self._print(text)
        self._write(replace(self._progress, text=text))

    def stepped(self, step: int, steps: int, loss: float | None, best_dice: float) -> None:
        """`loss` is None before the first step of this process."""
        now, text = time.monotonic(), f"{self._title}: step {step} of {steps}"
        if loss is None:
            self._first = step, now
        else:
            left = (steps - step) * (now - self._first[1]) / (step - self._first[0])
            text += f", loss {loss:.4f}, {duration(left)} left"
        fraction = (self._done + step / steps) / self._stages
        progress = Progress(fraction, text, best_dice if best_dice >= 0 else None)
        due = step in (self._first[0] + 1, steps)
        if due or now - self._printed_at > _PRINT_SECONDS:
            self._printed_at = now
            self._print(text)
        if due or now - self._written_at > _WRITE_SECONDS:
            self._write(progress)

    def _print(self, text: str) -> None:
        if not self._quiet:
            print(text, flush=True)

    def _write(self, progress: Progress) -> None:
        self._progress, self._written_at = progress, time.monotonic()
        if self._file and self._file.parent.exists():
            # Windows refuses while the watcher reads. The next report will do.
            with suppress(OSError), staged_file(self._file) as scratch:
                scratch.write_text(json.dumps(asdict(progress)), "ascii")


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 90 else f"{minutes // 60} h {minutes % 60} min"
