"""Choosing the models, and loading the networks into onnxruntime."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TypeVar

import numpy as np

from lobemr.errors import InputError
from lobemr.jobs.background import usable_cores
from lobemr.segmentation.model_folder import (
    DESCRIPTION,
    IMAGE_ALONE,
    model_folders_in,
    read_model_folder,
)

SHIPPED_MODELS = Path(__file__).parents[1] / "models"
SFCM_CLUSTERS, DEFAULT_CLUSTERS = range(2, 9), 3
_METHOD_NAME = re.compile(r"sfcm(?:-([0-9]{1,6}))?", re.IGNORECASE)
_Settings = TypeVar("_Settings")


class Network:
    """One model folder, ready to run."""

    def __init__(self, folder: Path, threads: int | None = None) -> None:
        model = read_model_folder(folder)
        self.task, self.preprocessing, self.sha256 = model.task, model.preprocessing, model.sha256
        self.folder, self._settings = folder, model.description.get("settings", {})
        try:
            import onnxruntime
        except ImportError as error:
            raise InputError(
                f"onnxruntime could not be loaded ({error}). Install it: pip install onnxruntime"
            ) from error
        # Its Windows builds report usage to the system unless told not to.
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        # Left to itself it counts the machine's cores, and pins a thread to each, allowed or not.
        options.intra_op_num_threads = threads or usable_cores()
        options.log_severity_level = 3
        # Spinning between calls would take the cores from numpy.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(
            model.network, options, providers=["CPUExecutionProvider"]
        )
        self._channels = self._session.get_inputs()[0].shape[1]

    def __str__(self) -> str:
        return str(self.folder)

    def scores(self, batch: np.ndarray) -> np.ndarray:
        """Logits, with classes along axis 1. A network with fewer channels reads the first ones."""
        inputs = np.ascontiguousarray(batch[:, : self._channels], np.float32)
        return self._session.run(None, {"input": inputs})[0]

    def settings(self, kind: type[_Settings]) -> _Settings:
        """How the input was prepared in training, where that can vary."""
        try:
            return kind(**self._settings)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The settings in {self.folder / DESCRIPTION} are damaged. Copy the model again."
            ) from error


@dataclass(frozen=True)
class FuzzyClusters:
    """Spatial fuzzy c-means in place of a lung network."""

    clusters: int = DEFAULT_CLUSTERS
    preprocessing = "clusters"

    def __post_init__(self) -> None:
        if self.clusters not in SFCM_CLUSTERS:
            raise InputError(
                f"SFCM takes {SFCM_CLUSTERS[0]} to {SFCM_CLUSTERS[-1]} clusters, as in sfcm-4."
            )

    def __str__(self) -> str:
        return f"sfcm-{self.clusters}"

    @property
    def sha256(self) -> str:
        """Having no weights, it is known by the hash of its name."""
        return hashlib.sha256(str(self).encode()).hexdigest()


@dataclass(frozen=True)
class Models:
    lung: Network | FuzzyClusters
    lobes: Network
    chest: Network

    @property
    def hashes(self) -> dict[str, str]:
        return {"lung": self.lung.sha256, "chest": self.chest.sha256, "lobes": self.lobes.sha256}


def is_method_name(folder: Path | str) -> bool:
    """Whether it is "sfcm", or "sfcm-4" for four clusters, and not a model's folder."""
    return bool(_METHOD_NAME.fullmatch(str(folder))) and not Path(folder, DESCRIPTION).is_file()


def load_models(
    folders: str | PathLike[str] | Sequence[str | PathLike[str]] = (), threads: int | None = None
) -> Models:
    """The shipped models, each replaced by the one among `folders` that has its task.

    A folder is a model, a training run or a method's name.
    """
    if isinstance(folders, str | PathLike):
        folders = [folders]
    clusters: list[FuzzyClusters] = []
    networks: list[Network] = []
    for given in map(Path, folders):
        if is_method_name(given):
            clusters.append(FuzzyClusters(int(given.name[len("sfcm-") :] or DEFAULT_CLUSTERS)))
        else:
            networks += [Network(folder, threads) for folder in model_folders_in(given)]
    for task in ("lung", "chest", "lobes"):
        found = [str(network) for network in networks if network.task == task]
        found += map(str, clusters if task == "lung" else ())
        if len(found) > 1:
            names = ", ".join(found)
            raise InputError(f"Two {task} models or more were given. Choose one of: {names}.")
    chosen = {network.task: network for network in networks}

    def network_for(task: str) -> Network:
        return chosen.get(task) or Network(SHIPPED_MODELS / task, threads)

    lobes = network_for("lobes")
    if lobes.preprocessing == IMAGE_ALONE:
        chosen.setdefault("lung", lobes)
    return Models(clusters[0] if clusters else network_for("lung"), lobes, network_for("chest"))
