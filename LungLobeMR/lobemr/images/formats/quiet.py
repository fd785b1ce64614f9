"""Keeping the complaints of ITK's readers, which go straight to stderr, from the user."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile

_STDERR = 2
# A process has one stderr, whatever its threads.
_TURN = threading.RLock()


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
