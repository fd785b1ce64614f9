"""Lung and lung lobe segmentation on MRI.

>>> result = lobemr.segment("exam.nii.gz")
>>> result.save("lobes.nii.gz")
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

from lobemr.errors import InputError
from lobemr.version import VERSION

if TYPE_CHECKING:
    from lobemr.analysis.inflation import measure_inflation
    from lobemr.analysis.measure import measure_function
    from lobemr.analysis.quantify import quantify
    from lobemr.functional.defects import DefectRule
    from lobemr.images.grid import Grid
    from lobemr.images.volume import Volume
    from lobemr.results.result import Result
    from lobemr.segmentation.models import load_models
    from lobemr.segmentation.segment import segment

# onnxruntime reads this as it is imported. Otherwise it stores a device ID and queues usage events
# for its maker. Child processes inherit the setting.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__version__ = VERSION
__all__ = [
    "DefectRule",
    "Grid",
    "InputError",
    "Result",
    "Volume",
    "load_models",
    "measure_function",
    "measure_inflation",
    "quantify",
    "segment",
]

# Loaded at first use, so that Slicer starts quickly and without onnxruntime.
_HOMES = {
    "DefectRule": "functional.defects",
    "Grid": "images.grid",
    "Result": "results.result",
    "Volume": "images.volume",
    "load_models": "segmentation.models",
    "measure_inflation": "analysis.inflation",
    "measure_function": "analysis.measure",
    "quantify": "analysis.quantify",
    "segment": "segmentation.segment",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lobemr' has no attribute '{name}'")
    return getattr(importlib.import_module(f"lobemr.{_HOMES[name]}"), name)
