"""Remembering the digests of exams, so that a rerun reads only the files that have changed."""

import hashlib
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from lobemr.datasets.cases import digest_files, files_of
from lobemr.storage.json_format import JsonFormat

MEMORY = ".digests"
_FORMAT = JsonFormat("lobemr digests", 1)
# A file may change again within one tick of its clock, which then does not show. Drives that
# count whole seconds tick every two.
_TICK_SECONDS, _COARSE_TICK_SECONDS = 0.05, 2


class Survey(NamedTuple):
    # A digest of each file's path, size and times. Empty if the exam is out of reach.
    signature: str
    # The seconds since any of them changed.
    age: float
    is_reliable: bool


def survey(path: Path, only: Sequence[Path], output: Path) -> Survey:
    """Look at an exam's files without opening them, and pass over a batch's `output` among them."""
    try:
        if only or not path.is_dir():
            stats = [(os.fspath(file.absolute()), file.stat()) for file in only or files_of(path)]
        else:
            stats = list(_stat_below(os.fspath(path.absolute()), {os.path.realpath(output)}))
    except OSError:
        return Survey("", float("inf"), False)
    facts = sorted((name, s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino) for name, s in stats)
    newest = max((fact[3] for fact in facts), default=0)
    age = abs(time.time() - newest / 1e9)
    tick = _TICK_SECONDS if newest % 1_000_000_000 else _COARSE_TICK_SECONDS
    return Survey(hashlib.sha256(ascii(facts).encode()).hexdigest(), age, age > tick)


def _stat_below(folder: str, seen: set[str]) -> Iterator[tuple[str, os.stat_result]]:
    """Yield every file's status. With a quarter of a million files, `Path` is too slow for this."""
    if (real := os.path.realpath(folder)) not in seen:
        seen.add(real)
        for entry in list(os.scandir(folder)):
            if entry.is_dir():
                yield from _stat_below(entry.path, seen)
            elif entry.is_file():
                yield entry.path, entry.stat()


class FileMemory:
    """`digest` is `digest_files`, but opens no file whose path, size and times are known."""

    def __init__(self, output: Path) -> None:
        self._output = output
        self._known: dict[str, str] = {}
        for path in (output / MEMORY, *output.glob(f"shares/*/{MEMORY}")):
            self._known |= (_FORMAT.read(path) or {}).get("digests", {})
        # What this run has asked for. The rest is forgotten.
        self.used: dict[str, str] = {}

    def digest(self, path: Path, only: Sequence[Path] = ()) -> str:
        seen = survey(path, only, self._output)
        digest = self.used.get(seen.signature) or self._known.get(seen.signature)
        digest = digest or digest_files(path, only)
        if digest and seen.is_reliable:
            self.used[seen.signature] = digest
        return digest

    def save(self, folder: Path) -> None:
        _FORMAT.write(folder / MEMORY, {"digests": self.used})
