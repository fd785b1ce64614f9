"""Loading the networks into onnxruntime."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lobemr.errors import InputError
from lobemr.segmentation.model_folder import read_model_folder

SHIPPED_MODELS = Path(__file__).parents[1] / "models"


class Network:
    """One model folder, ready to run."""

    def __init__(self, folder: Path, threads: int | None = None) -> None:
        model = read_model_folder(folder)
        self.task, self.sha256 = model.task, model.sha256
        try:
            import onnxruntime
        except ImportError as error:
            raise InputError(
                f"onnxruntime could not be loaded ({error}). Install it: pip install onnxruntime"
            ) from error
        # Its Windows builds report usage to the system unless told not to.
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or 0
        options.log_severity_level = 3
        # Spinning between calls would take the cores from numpy.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(
            model.network, options, providers=["CPUExecutionProvider"]
        )

    def scores(self, batch: np.ndarray) -> np.ndarray:
        """Logits, with classes along axis 1."""
        return self._session.run(None, {"input": np.ascontiguousarray(batch, np.float32)})[0]


@dataclass(frozen=True)
class Models:
    lung: Network
    lobes: Network

    @property
    def hashes(self) -> dict[str, str]:
        return {network.task: network.sha256 for network in (self.lung, self.lobes)}


def load_models(folders: Sequence[Path] = (), threads: int | None = None) -> Models:
    """The shipped models, each replaced by the one among `folders` that has its task."""
    chosen: dict[str, Network] = {}
    for folder in folders:
        network = Network(Path(folder), threads)
        if chosen.setdefault(network.task, network) is not network:
            raise InputError(f"Two {network.task} models were given. Choose one.")
    lung, lobes = (
        chosen.get(task) or Network(SHIPPED_MODELS / task, threads) for task in ("lung", "lobes")
    )
    return Models(lung, lobes)
