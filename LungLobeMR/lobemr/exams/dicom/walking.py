"""Finding DICOM files by their first bytes, since their names can be anything."""

import os
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path

from lobemr.errors import InputError

MAX_FILES = 200_000
_OPENING = bytes(128) + b"DICM"


def is_dicom(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(132)
    # Old exports have no preamble, and open with an early element of group 2 or 8.
    bare = start[:2] in (b"\2\0", b"\10\0") and start[2:4] <= b"\x18\0" and start[3:4] == b"\0"
    return start[128:] == b"DICM" or bare


def is_empty_dicom(path: Path) -> bool:
    """Tell whether the file holds no more than the opening of DICOM, as after a broken copy."""
    if not path.is_file() or path.stat().st_size > len(_OPENING) or path.name.startswith("."):
        return False
    return _OPENING.startswith(path.read_bytes())


def exam_root(path: Path) -> Path:
    """Return the folder for a DICOMDIR, and any other path as it is."""
    return path.parent if path.name.upper() == "DICOMDIR" and path.is_file() else path


def walk(folder: Path, on_error: Callable[[OSError], None] | None = None) -> Iterator[Path]:
    """Yield the files at any depth, in a fixed order. Follow links, but none back up the tree."""
    visited = set(folder.resolve().parents)
    for parent, subfolders, names in os.walk(folder, onerror=on_error, followlinks=True):
        if (real := Path(parent).resolve()) in visited:
            subfolders.clear()
            continue
        visited.add(real)
        # What is in the bin was deleted for a reason.
        subfolders[:] = sorted(
            name for name in subfolders if not name.upper().startswith(("$RECYCLE", ".TRASH"))
        )
        yield from (Path(parent, name) for name in sorted(names))


def list_files(folder: Path) -> list[Path]:
    """List every file at any depth."""

    def refuse(error: OSError) -> None:
        # Passing over a folder could drop a slice. A drive's own closed folders hold none.
        if Path(error.filename).name not in ("System Volume Information", "lost+found"):
            raise error

    paths = list(islice(walk(folder, refuse), MAX_FILES + 1))
    if len(paths) > MAX_FILES:
        raise InputError(
            f"The folder holds more than {MAX_FILES:,} files. Give the folder of one exam."
        )
    return sort_for_reading(paths)


def sort_for_reading(paths: Iterable[Path]) -> list[Path]:
    """Sort with shorter names first, which puts image2 before image10."""
    return sorted(paths, key=lambda path: (len(path.name), str(path)))
