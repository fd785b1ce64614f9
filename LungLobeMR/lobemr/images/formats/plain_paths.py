"""Paths that ITK can open. It passes UTF-8 to the C library, which Windows reads otherwise."""

import ctypes
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

ITK_NEEDS_ASCII_PATHS = sys.platform == "win32"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder. On Windows it lies under the user's name, so its 8.3 name is used."""
    with TemporaryDirectory() as folder:
        if sys.platform == "win32" and not folder.isascii():
            short = ctypes.create_unicode_buffer(1024)
            ctypes.windll.kernel32.GetShortPathNameW(folder, short, len(short))
            yield Path(short.value or folder)
        else:
            yield Path(folder)


def openable(path: Path, scratch: Path) -> Path:
    """`path`, or a copy of it in the folder `scratch` if ITK could not open it by that name."""
    if str(path).isascii() or not ITK_NEEDS_ASCII_PATHS:
        return path
    if path.suffix.lower() in (".nhdr", ".mhd"):
        for data in path.parent.iterdir():
            if data.name.startswith(f"{path.stem}.") and data.is_file():
                shutil.copyfile(data, scratch / data.name)
    return Path(shutil.copyfile(path, scratch / f"header{path.suffix.lower()}"))
