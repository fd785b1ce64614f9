"""Voxels that stay in their file, plain or gzipped, until a part of them is read."""

import gzip
import threading
import weakref
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import numpy as np

from lobemr.errors import InputError

_CHUNK_BYTES = 1 << 22
# A time series that unpacks to more than this is kept in a temporary file.
_MOST_BYTES_IN_MEMORY = 200_000_000
# Threads share an unpacked time series's file position.
_TURN = threading.Lock()


class StoredVoxels:
    """The first `length` bytes of a file, or of the gzip stream that begins at `gzip_from`."""

    def __init__(self, path: Path, length: int, gzip_from: int | None, *, is_series: bool) -> None:
        self._path, self._stamp, self._length = path.absolute(), _stamp(path), length
        self._gzip_from, self._is_series = gzip_from, is_series
        self._unpacked: IO[bytes] | None = None
        if gzip_from is None and path.stat().st_size < length:
            raise _truncated(path)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_unpacked": None}

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Open the bytes. A gzipped time series is unpacked once, as gzip cannot jump about."""
        if self._unpacked is None and _stamp(self._path) != self._stamp:
            raise InputError(f"{self._path.name} has changed since it was opened. Run this again.")
        if self._is_series and self._gzip_from is not None:
            with _TURN:
                self._unpacked = self._unpacked or self._unpack()
                yield self._unpacked
        else:
            with open_stream(self._path, self._gzip_from) as file:
                yield file
                file.read(_CHUNK_BYTES)  # gzip tests its checksum on reaching the end.

    def _unpack(self) -> IO[bytes]:
        copy = SpooledTemporaryFile(_MOST_BYTES_IN_MEMORY)  # noqa: SIM115 - it lives with `self`.
        weakref.finalize(self, copy.close)
        with open_stream(self._path, self._gzip_from) as file:
            while copy.tell() <= self._length and (chunk := file.read(_CHUNK_BYTES)):
                try:
                    copy.write(chunk)
                except OSError as error:
                    raise InputError(
                        f"Unpacking {self._path.name} needs {self._length / 1e6:,.0f} MB in the "
                        "folder for temporary files. Make room there, or save it uncompressed."
                    ) from error
            if copy.tell() < self._length:
                raise EOFError
        return copy


@contextmanager
def open_stream(path: Path, gzip_from: int | None) -> Iterator[Any]:
    """Open a file, or the gzip stream in it. An early end or a wrong checksum is an InputError."""
    try:
        with path.open("rb") as file:
            file.seek(gzip_from or 0)
            yield file if gzip_from is None else gzip.GzipFile(fileobj=file)
    except EOFError as error:
        raise _truncated(path) from error
    except (gzip.BadGzipFile, zlib.error) as error:
        raise InputError(
            f"{path.name} is damaged, or is not compressed as its ending or header says. "
            "Copy or export it again."
        ) from error


def fill_from(file: Any, offset: int, voxels: np.ndarray) -> None:
    """Read into `voxels` in chunks, or gzip would hold a second copy of the image."""
    file.seek(offset)
    space = voxels.reshape(-1).view(np.uint8).data
    for start in range(0, len(space), _CHUNK_BYTES):
        chunk = space[start : start + _CHUNK_BYTES]
        if file.readinto(chunk) < len(chunk):
            raise EOFError


def _stamp(path: Path) -> tuple[int, int]:
    return path.stat().st_size, path.stat().st_mtime_ns


def _truncated(path: Path) -> InputError:
    return InputError(f"{path.name} is truncated. Copy or export it again.")
