"""Guards against ITK's ways of failing: on Windows paths, on damaged data, and noisily."""

import ctypes
import os
import re
import shutil
import sys
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from lobemr.storage.staging import ending_of

# ITK passes UTF-8 to the C library, which Windows reads otherwise.
ITK_NEEDS_ASCII_PATHS = sys.platform == "win32"
_WINDOWS_MAX_PATH = 260
# Room for the fields of a segmentation with thousands of segments.
LONGEST_HEADER = 1 << 22
_ZLIB_OR_GZIP = 32 + zlib.MAX_WBITS
_CHUNK_BYTES = 1 << 16
_END_OF_HEADER = re.compile(rb"\r?\n\r?\n|ElementDataFile *= *\S+\r?\n")
_COMPRESSED = re.compile(rb"(?im)^(encoding: gz|CompressedData *= *True)")
_STDERR = 2
# A process has one stderr, whatever its threads.
_TURN = threading.RLock()


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Make a temporary folder. On Windows it is under the user's name, so use its 8.3 name."""
    with TemporaryDirectory() as folder:
        if sys.platform == "win32" and not folder.isascii():
            short = ctypes.create_unicode_buffer(1024)
            ctypes.windll.kernel32.GetShortPathNameW(folder, short, len(short))
            yield Path(short.value or folder)
        else:
            yield Path(folder)


def openable_path(path: Path, scratch: Path) -> Path:
    """Return `path`, or a copy in the folder `scratch` if ITK could not open it by that name."""
    plain = str(path).isascii() and len(str(path.absolute())) < _WINDOWS_MAX_PATH
    if plain or not ITK_NEEDS_ASCII_PATHS:
        return path
    if path.suffix.lower() in (".nhdr", ".mhd"):
        for data in path.parent.iterdir():
            if data.name.startswith(f"{path.stem}.") and data.is_file():
                shutil.copyfile(data, scratch / data.name)
    return Path(shutil.copyfile(path, scratch / f"header{ending_of(path).lower()}"))


@contextmanager
def captured_stderr() -> Iterator[bytearray]:
    """Yield a buffer that, after the block, holds what native code printed during it."""
    printed = bytearray()
    with _TURN, TemporaryFile() as sink:
        try:
            original = os.dup(_STDERR)
        except OSError:  # A program with a window may have no stderr.
            original = None
        os.dup2(sink.fileno(), _STDERR)
        try:
            yield printed
        finally:
            if original is None:
                os.close(_STDERR)
            else:
                os.dup2(original, _STDERR)
                os.close(original)
            sink.seek(0)
            printed += sink.read()


def is_intact(path: Path) -> bool:
    """Tell whether any compressed voxels after a NRRD or MetaImage header pass their checksum.

    ITK stops unpacking once it has enough bytes, so it never sees that they are the wrong ones.
    """
    with path.open("rb") as file:
        start = file.read(LONGEST_HEADER)
        end = _END_OF_HEADER.search(start)
        if not end or not _COMPRESSED.search(start, 0, end.end()):
            return True
        if not start.startswith((b"\x1f\x8b", b"\x78"), end.end()):
            return True
        file.seek(end.end())
        stream = zlib.decompressobj(_ZLIB_OR_GZIP)
        try:
            while not stream.eof and (chunk := file.read(_CHUNK_BYTES)):
                stream.decompress(chunk)
        except zlib.error:
            return False
    return stream.eof
