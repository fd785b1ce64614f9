"""Trains a model. It takes the arguments of `lobemr train`; see docs/training.md.

Slicer --no-main-window --python-script train.py CONFIG.toml
PythonSlicer train.py CONFIG.toml
python train.py CONFIG.toml
torchrun --standalone --nproc-per-node 2 train.py CONFIG.toml
"""

import sys
import traceback
from pathlib import Path


def main() -> int:
    here = Path(__file__).resolve().parent
    # The package lies below this file in a checkout, and above it in the built extension.
    sys.path[:0] = [str(p) for p in (here / "LungLobeMR", here.parent) if (p / "lobemr").is_dir()]
    if "slicer" in sys.modules:
        # torch imports triton if it can. We use none, and it crashes beside Slicer's OpenGL.
        sys.modules["triton"] = None  # type: ignore[assignment]
    try:
        from lobemr.cli.main import main as lobemr

        return lobemr(["train", *sys.argv[1:]])
    except Exception:
        # Slicer would log the error and then run on for ever.
        traceback.print_exc()
        return 1


if __name__ == "__main__":
    sys.exit(main())
