"""Finding out before any slow work whether the installed torch runs on this computer."""

import warnings
from collections.abc import Callable

import numpy as np

from lobemr.errors import InputError


def check_torch_reads_numpy() -> None:
    """Refuse a torch that was built for another numpy. It imports, and fails at the first array."""
    with warnings.catch_warnings(action="ignore"):
        import torch

        try:
            torch.from_numpy(np.zeros(1, np.float32)).numpy()
        except RuntimeError as error:
            raise InputError(
                f"torch {torch.__version__} does not work with numpy {np.__version__}. Install "
                "torch 2.4.1 or later. If there is none, as on an Intel Mac, use a Python outside "
                "Slicer, with 'pip install \"numpy<2\"'."
            ) from error


def has_usable_gpu(say: Callable[[str], None], index: int = 0) -> bool:
    """Try a convolution on the GPU: torch also calls a card available that it has no code for."""
    import torch

    with warnings.catch_warnings(action="ignore"):
        if not torch.cuda.is_available():
            return False
        try:
            ones = torch.ones(1, 1, 3, 3, device=f"cuda:{index % torch.cuda.device_count()}")
            torch.nn.functional.conv2d(ones, ones).item()
        except RuntimeError as error:
            cause = str(error).strip().partition("\n")[0]
            say(f"torch {torch.__version__} cannot use the GPU ({cause}), so the CPU is used.")
            return False
    return True
