"""Installing what a step needs, when it is first taken. Nothing here imports those packages."""

import subprocess
from collections.abc import Callable

from lobemr.errors import InputError
from lobemr.synthesis.labelling.labeller import LUNGMASK
from lobemr.training.requirements import PACKAGES
from LungLobeMRLib.logic.installing import REQUIREMENTS, ensure_installed, is_installed

Confirm = Callable[[str], bool]


def has_labeller(kind: str) -> bool:
    return all(map(is_installed, ("torch", "lungmask") if kind == LUNGMASK else ("onnxruntime",)))


def ensure_labeller(kind: str, confirm: Confirm) -> None:
    if kind != LUNGMASK:
        ensure_installed(REQUIREMENTS, "The lobe model needs", confirm)
        return
    # First, or pip would pick a torch that does not suit this computer's GPU.
    _ensure_torch("Unlike the lobe model, lungmask needs")
    ensure_installed(["lungmask>=0.2.20"], "Labelling needs", confirm)


def ensure_training(confirm: Confirm) -> None:
    _ensure_torch("Training needs")
    ensure_installed((*REQUIREMENTS, *PACKAGES), "Training needs", confirm)


def _ensure_torch(purpose: str) -> None:
    if is_installed("torch"):
        return
    try:
        import PyTorchUtils
    except ImportError as error:
        raise InputError(
            f"{purpose} PyTorch. Install the extension 'PyTorch' in the Extensions Manager, "
            "restart Slicer, and click the button again."
        ) from error
    try:
        torch = PyTorchUtils.PyTorchUtilsLogic().installTorch(
            askConfirmation=True, torchVersionRequirement=">=2.2"
        )
    except (subprocess.CalledProcessError, ImportError, OSError, RuntimeError) as error:
        raise InputError(
            "Installing PyTorch failed. Check the network, or try in the PyTorch Utils module."
        ) from error
    if torch is None:
        raise InputError(f"{purpose} PyTorch, which was not installed. Click the button again.")
