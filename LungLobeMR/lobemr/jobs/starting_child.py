"""Starting another Python that sees the same packages, from Slicer too."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path


def start_module(
    module: str, arguments: Sequence[str], variables: Mapping[str, str], log: Path
) -> subprocess.Popen[bytes]:
    """In Slicer this returns PythonSlicer, a launcher whose own child does the work."""
    with log.open("wb") as output:
        return subprocess.Popen(
            [sys.executable, "-X", "utf8", "-m", module, *arguments],
            # `-m` finds lobemr, and in the extension its siblings, through the working folder.
            cwd=Path(__file__).resolve().parents[2],
            env={**os.environ, **variables},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
