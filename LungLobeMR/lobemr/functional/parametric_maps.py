"""Maps of function as DICOM Parametric Maps, in the exam's study."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import highdicom as hd
import numpy as np
from pydicom import Dataset

from lobemr.images.volume import Volume
from lobemr.results.derived_dicom import write_derived
from lobemr.version import PRODUCT

# By name: the quantity, and its unit as a UCUM code and in words.
_QUANTITIES = {
    "ventilation": ("Fractional ventilation", "mL/mL", "ml/ml"),
    "perfusion": ("Perfusion-weighted signal", "%", "percent"),
    "ventilation_delay": ("Ventilation delay", "ms", "ms"),
    "blood_arrival": ("Blood arrival time", "ms", "ms"),
    "blood_flow": ("Pulmonary blood flow", "mL/min/(100.mL)", "ml/min/100 ml"),
}
MAP_NAMES = tuple(_QUANTITIES)


def write_parametric_map(
    path: Path, name: str, values: Volume, sources: Iterable[tuple[Path, int | None]]
) -> None:
    """Write one of MAP_NAMES as 32-bit floats in its own unit; NaN is what was not measured."""
    quantity, unit, unit_in_words = _QUANTITIES[name]
    values = values.with_voxels(values.voxels.astype(np.float32))
    measured = np.append(values.voxels[np.isfinite(values.voxels)], 0)
    lowest, low, high, highest = np.percentile(measured, [0, 1, 99, 100]).tolist()
    mapping = hd.pm.RealWorldValueMapping(
        lut_label=name[:16].upper(),
        lut_explanation=quantity,
        unit=hd.sr.CodedConcept(unit, "UCUM", unit_in_words),
        value_range=(lowest, highest),
        slope=1,
        intercept=0,
    )
    build = partial(
        _build_map,
        series_number=901 + MAP_NAMES.index(name),
        series_description=f"{PRODUCT} {quantity.lower()}",
        content_label=name[:16].upper(),
        content_description=quantity,
        contains_recognizable_visual_features=False,
        real_world_value_mappings=[mapping],
        window_center=(low + high) / 2,
        window_width=(high - low) or 1.0,
    )
    write_derived(path, values, sources, build)


def _build_map(**arguments: Any) -> Dataset:
    built = hd.pm.ParametricMap(**arguments)
    # The default function allows no window narrower than 1, and ventilation spans about 0.3.
    window = built.SharedFunctionalGroupsSequence[0].FrameVOILUTSequence[0]
    window.VOILUTFunction = "LINEAR_EXACT"
    built.BodyPartExamined = "CHEST"
    return built
