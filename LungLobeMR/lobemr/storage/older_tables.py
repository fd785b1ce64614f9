"""Replacing the tables and pages of an earlier run without losing anyone's changes to them."""

import hashlib
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lobemr.results.destination import naming_older_files
from lobemr.results.record import sha256_of
from lobemr.storage.json_format import JsonFormat

# In each folder written to: the hash of each table as it was written.
_LEDGER = ".lobemr-tables"
_FORMAT = JsonFormat("lobemr tables", 1)


@contextmanager
def replacing_tables(paths: Iterable[Path], say: Callable[[str], None]) -> Iterator[None]:
    """Around a run that writes `paths`.

    An untouched file of an earlier run is removed, so that it cannot pass for that of a run that
    then fails. Any other is renamed, and gets its name back if the run fails.
    """
    paths = list(paths)
    for path in filter(Path.exists, paths):
        if path.stat().st_size == 0 or _written(path.parent).get(_key(path)) == sha256_of(path):
            path.unlink()
    kept: dict[Path, Path] = {}
    with naming_older_files(paths):
        try:
            for path in filter(Path.exists, paths):
                kept[path] = set_aside(path)
            yield
        except BaseException:
            for path, aside in kept.items():
                aside.replace(path)
            raise
    for path, aside in kept.items():
        say(f"The earlier {path.name} may hold someone's changes, and is now {aside.name}.")
    for path in filter(Path.exists, paths):
        written = _written(path.parent) | {_key(path): sha256_of(path)}
        # Runs side by side may clash here, which costs no more than a needless copy next time.
        with suppress(OSError):
            _FORMAT.write(path.parent / _LEDGER, {"written": written})


def set_aside(path: Path) -> Path:
    """Rename `a.csv` to `a-kept-1.csv`, or the next such name that is free."""
    names = (path.with_stem(f"{path.stem}-kept-{number}") for number in itertools.count(1))
    return path.rename(next(name for name in names if not name.exists()))


def _written(folder: Path) -> dict[str, str]:
    return (_FORMAT.read(folder / _LEDGER) or {}).get("written", {})


def _key(path: Path) -> str:
    """Not the name itself, which may be a patient's and would outlast the file."""
    return hashlib.sha256(os.fsencode(path.name)).hexdigest()
