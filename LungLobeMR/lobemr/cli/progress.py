"""Progress on stderr. Not tqdm, which Slicer's Python lacks."""

import sys


class Progress:
    """On a terminal, one line that is rewritten. In a log, a line for each tenth of the work."""

    def __init__(self) -> None:
        self._line = ""
        self._tenths = -1

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_error: object) -> None:
        self._rewrite("")

    def show(self, fraction: float, text: str) -> None:
        if sys.stderr.isatty():
            self._rewrite(text)
        elif (tenths := int(10 * fraction)) > self._tenths:
            self._tenths = tenths
            self.say(text)

    def say(self, message: str) -> None:
        """Print `message` above the line."""
        line = self._line
        self._rewrite("")
        print(message, file=sys.stderr, flush=True)
        self._rewrite(line)

    def _rewrite(self, line: str) -> None:
        if line or self._line:
            print(f"\r{' ' * len(self._line)}\r{line}", end="", file=sys.stderr, flush=True)
        self._line = line
