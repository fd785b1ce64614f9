"""A model on disk: model.json, model.onnx and weights.safetensors."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lobemr.errors import InputError
from lobemr.storage.staging import staged_file
from lobemr.version import VERSION

FORMAT_VERSION = 2
DESCRIPTION, NETWORK, WEIGHTS = "model.json", "model.onnx", "weights.safetensors"

# The preparations that a network may expect of its input.
SLICES, LOBE_FRAME = "slices-root-of-percentiles", "frame-of-centroid-and-spread"
MASKED, IMAGE_AND_MASK, IMAGE_ALONE = "masked-pictures", "pictures-and-masks", "whole-pictures"
WINDOWS, CHEST_FRAME = "z-scored-windows", "frame-around-the-chest"
TASK_OF = {
    SLICES: "lung",
    WINDOWS: "lung",
    CHEST_FRAME: "chest",
    LOBE_FRAME: "lobes",
    MASKED: "lobes",
    IMAGE_AND_MASK: "lobes",
    IMAGE_ALONE: "lobes",
}
# On CT, a lung network learns each pixel's share of lung. On real gradient echo the dark region is
# wider than the masks that readers draw, so there the mask ends at a higher share.
LEARNT_FROM_CT: dict[str, dict[str, Any]] = {
    "lung": {"edge_chances": (0.9, 0.62), "frames_both_sides": True},
    "chest": {"effusion_chance": 0.93},
}
# A lobe network that has seen real vessels tells them from noise, however faint they are.
REAL_VESSELS = {"atlas_shares": (0.3, 0), "passes": (2, 2), "hides_faint_vessels": False}
# One that learnt from a site's own MR knows its noise, and its patients.
LEARNT_FROM_MR = {"atlas_shares": (0, 0), "hides_faint_vessels": False}


@dataclass(frozen=True)
class ModelFolder:
    task: str
    preprocessing: str
    network: bytes
    sha256: str
    description: dict[str, Any]


def model_folders_in(folder: Path) -> list[Path]:
    """The folder itself, or the models of the training run that it holds."""
    if not (folder / DESCRIPTION).is_file():
        for pattern in ("*", "*/model"):
            if found := sorted(folder.glob(f"{pattern}/{DESCRIPTION}")):
                return [path.parent for path in found]
    return [folder]


def read_model_folder(folder: Path) -> ModelFolder:
    if not (folder / DESCRIPTION).is_file() or not (folder / NETWORK).is_file():
        raise InputError(
            f"{folder} is not a model. Choose a folder that holds {DESCRIPTION} and {NETWORK}."
        )
    try:
        description = json.loads((folder / DESCRIPTION).read_bytes())
        too_new = description["format_version"] > FORMAT_VERSION
        task, expected = description["task"], description["hashes"][NETWORK]
        known = TASK_OF.get(description["preprocessing"]) == task
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder / DESCRIPTION} is damaged. Copy the model again.") from error
    if too_new or not known:
        raise InputError(f"The model in {folder} needs a newer LungLobeMR than {VERSION}.")
    settings = description.setdefault("settings", {})
    if description["format_version"] == 1 and task == "lobes" and isinstance(settings, dict):
        # Format 1 said how a lobe network was trained, and left the rest to the code.
        mr, real = (settings.pop(key, False) for key in ("learnt_from_mr", "real_vessels"))
        settings |= LEARNT_FROM_MR | {"passes": (1, 1)} if mr else {}
        settings |= REAL_VESSELS | (LEARNT_FROM_MR if mr else {}) if real else {}
    network = (folder / NETWORK).read_bytes()
    if _sha256(network) != expected:
        raise InputError(f"{folder / NETWORK} does not match its hash. Copy the model again.")
    return ModelFolder(task, description["preprocessing"], network, expected, description)


def read_weights(folder: Path, model: ModelFolder) -> bytes:
    weights = (folder / WEIGHTS).read_bytes() if (folder / WEIGHTS).is_file() else b""
    if _sha256(weights) != model.description["hashes"].get(WEIGHTS):
        raise InputError(f"{folder / WEIGHTS} is missing or damaged. Copy the model again.")
    return weights


def write_model_folder(
    folder: Path, preprocessing: str, *, network: bytes, weights: bytes, **facts: Any
) -> None:
    files = {NETWORK: network, WEIGHTS: weights}
    description = {
        "format_version": FORMAT_VERSION,
        "task": TASK_OF[preprocessing],
        "preprocessing": preprocessing,
        "lobemr_version": VERSION,
        "hashes": {name: _sha256(content) for name, content in files.items()},
        **facts,
    }
    files[DESCRIPTION] = json.dumps(description, indent=1).encode() + b"\n"
    for name, content in files.items():
        with staged_file(folder / name) as scratch:
            scratch.write_bytes(content)


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
