"""Telling a person, and a watching panel, how far a run is."""

import time

from lobemr.jobs.background import ProgressCallback

_PRINT_SECONDS, _PROGRESS_SECONDS = 10, 1


class Reporter:
    """Prints whole lines, which read as well in a batch job's log as in a terminal."""

    def __init__(
        self, progress: ProgressCallback = lambda *_: None, *, quiet: bool = False
    ) -> None:
        self._progress, self._quiet = progress, quiet
        self._title, self._done, self._stages, self._fraction = "", 0, 1, 0.0
        self._first = (0, 0.0)
        self._printed_at = self._shown_at = 0.0

    def begin_stage(self, name: str, done: int, stages: int) -> None:
        self._title = f"{name} (stage {done + 1} of {stages})" if stages > 1 else name
        self._done, self._stages, self._fraction = done, stages, done / stages
        self.say(f"{self._title}: preparing the data")

    def say(self, text: str) -> None:
        self._print(text)
        self._progress(self._fraction, text)

    def report_step(self, step: int, steps: int, loss: float | None, best_dice: float) -> None:
        """Report a step. `loss` is None before the first of this process."""
        now, text = time.monotonic(), f"{self._title}: step {step} of {steps}"
        if loss is None:
            self._first = step, now
        else:
            left = (steps - step) * (now - self._first[1]) / (step - self._first[0])
            text += f", loss {loss:.4f}, {format_duration(left)} left"
        self._fraction = (self._done + step / steps) / self._stages
        due = step in (self._first[0] + 1, steps)
        if due or now - self._printed_at > _PRINT_SECONDS:
            self._printed_at = now
            self._print(text)
        if due or now - self._shown_at > _PROGRESS_SECONDS:
            self._shown_at = now
            best = f". Best validation Dice: {best_dice:.3f}" if best_dice >= 0 else ""
            self._progress(self._fraction, text + best)

    def _print(self, text: str) -> None:
        if not self._quiet:
            print(text, flush=True)


def format_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 90 else f"{minutes // 60} h {minutes % 60} min"
