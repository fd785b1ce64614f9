"""Training in a child process that can be watched and cancelled. It imports no torch."""

import json
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from lobemr.errors import InputError
from lobemr.jobs.starting_child import start_module
from lobemr.training.recipes import MODEL, read_recipe, recipe_file
from lobemr.training.reporter import Progress

# What training needs besides torch and what Slicer bundles.
PACKAGES = (
    "onnxruntime>=1.17",
    "onnx>=1.16",
    "safetensors>=0.4",
    "tensorboard>=2.16",
    "tqdm>=4.60",
)
_FOLDER_VARIABLE = "LOBEMR_WATCHER"
_LIFELINE, _PROGRESS, _LOG = "lifeline", "progress.json", "log.txt"
_ERROR = "lobemr train: "
_PATIENCE_SECONDS = 10


class TrainingProcess:
    """One `lobemr train`. It starts at once, and ends at the latest when this object does."""

    def __init__(
        self,
        recipe: Path | str,
        *,
        data: Path | None = None,
        output: Path | None = None,
        mr: Path | None = None,
        small: bool = False,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        folders = {"data": data, "output": output, "mr": mr}
        changes = {name: str(path.absolute()) for name, path in folders.items() if path}
        changes |= settings or {}
        config = recipe_file(recipe).absolute()
        self.recipe = read_recipe(config, changes, small=small)
        words = [
            f"--set={name}={json.dumps(value, ensure_ascii=False)}"
            for name, value in changes.items()
        ]
        self._scratch = tempfile.TemporaryDirectory(prefix="lobemr-", ignore_cleanup_errors=True)
        self._folder, self._progress = Path(self._scratch.name), Progress()
        (self._folder / _LIFELINE).touch()
        self._launcher = start_module(
            "lobemr",
            ["train", str(config), *words, *["--small"] * small],
            {_FOLDER_VARIABLE: str(self._folder)},
            self._folder / _LOG,
        )

    @property
    def running(self) -> bool:
        return self._launcher.poll() is None

    @property
    def progress(self) -> Progress:
        with suppress(OSError):
            self._progress = Progress(**json.loads((self._folder / _PROGRESS).read_bytes()))
        return self._progress

    @property
    def log(self) -> str:
        return (self._folder / _LOG).read_text("utf-8", errors="replace")

    def result(self) -> list[Path]:
        """Waits for the end, and returns each stage's model folder."""
        status = self._launcher.wait()
        if status == 0:
            return [config.output / MODEL for config in self.recipe.stages.values()]
        if not (self._folder / _LIFELINE).exists():
            raise InputError("Training was cancelled. Start it again with this output to resume.")
        _, marker, cause = self.log.rpartition(_ERROR)
        last_line = self.log.strip().rpartition("\n")[2]
        raise InputError(
            cause.strip()
            if marker
            else f"Training stopped unexpectedly, with status {status}, after: {last_line}"
        )

    def cancel(self) -> None:
        """The run's last checkpoint stays."""
        (self._folder / _LIFELINE).unlink(missing_ok=True)
        with suppress(subprocess.TimeoutExpired):
            self._launcher.wait(_PATIENCE_SECONDS)
        self._launcher.kill()
        self._launcher.wait()


def report_to_watcher() -> Path | None:
    """In the child: end when the lifeline goes, and return the file for the progress.

    Killing would not do, as PythonSlicer only launches the real Python.
    """
    if not (folder := os.environ.get(_FOLDER_VARIABLE)):
        return None

    def end_with_lifeline() -> None:
        while Path(folder, _LIFELINE).exists():
            time.sleep(0.2)
        os._exit(130)

    threading.Thread(target=end_with_lifeline, daemon=True).start()
    return Path(folder, _PROGRESS)
