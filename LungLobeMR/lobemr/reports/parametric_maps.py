"""Maps of function as DICOM Parametric Maps, in the exam's study."""

import warnings
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.sr.codedict import codes

from lobemr.images.volume import Volume
from lobemr.results.derived_dicom import derive_image, read_sources, save_series
from lobemr.version import PRODUCT

# By name: the quantity, and its unit as a UCUM code and in words.
_QUANTITIES = {
    "ventilation": ("Fractional ventilation", "mL/mL", "ml/ml"),
    "perfusion": ("Perfusion-weighted signal", "%", "percent"),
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
        quantity_definition=own_concept(name, quantity),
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
    with warnings.catch_warnings(action="ignore"):
        images = read_sources(sources)
        save_series({path: derive_image(values, images, build)}, images)


def own_concept(key: str, meaning: str) -> hd.sr.CodedConcept:
    """Make a private code, for a measure that the standard's code lists lack."""
    return hd.sr.CodedConcept(key[:16], "99LOBEMR", meaning)


def _build_map(**arguments: Any) -> Dataset:
    built = hd.pm.ParametricMap(**arguments)
    # The default function allows no window narrower than 1, and ventilation spans about 0.3.
    shared = built.SharedFunctionalGroupsSequence[0]
    shared.FrameVOILUTSequence[0].VOILUTFunction = "LINEAR_EXACT"
    # The standard leaves this optional, and dcmqi crashes without it.
    anatomy = Dataset()
    anatomy.AnatomicRegionSequence = [hd.sr.CodedConcept.from_code(codes.SCT.Chest)]
    anatomy.FrameLaterality = "U"
    shared.FrameAnatomySequence = [anatomy]
    built.BodyPartExamined = "CHEST"
    return built
