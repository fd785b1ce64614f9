"""Leaving slices out of finished maps, so that a reader can do it, and undo it, with no frames."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from lobemr.errors import InputError
from lobemr.functional.exam_maps import FunctionMaps
from lobemr.functional.slice_quality import SliceQuality

_REASON = "left out by the user"


def without_slices(maps: FunctionMaps, numbers: Collection[int]) -> FunctionMaps:
    """Return the maps with nothing measured in these slices, which are counted from 1.

    The others are levelled again, so that a spoilt slice has no part in their level.
    """
    if not numbers:
        return maps
    if unknown := [number for number in numbers if not 1 <= number <= len(maps.slices)]:
        raise InputError(
            f"There is no slice {unknown[0]} to skip: they are numbered 1 to {len(maps.slices)}."
        )
    planes = np.isin(np.add(maps.slice_of_plane, 1), list(numbers))
    arrays = {name: values.copy() for name, values in maps.arrays.items()}
    for name in arrays.keys() - {"mean"}:
        empty = np.nan if arrays[name].dtype.kind == "f" else 0
        arrays[name].swapaxes(0, maps.slice_axis)[planes] = empty
    slices = tuple(
        SliceQuality(
            each.number, no_ventilation=_REASON, no_perfusion=_REASON, lung_cm2=each.lung_cm2
        )
        if each.number in numbers
        else each
        for each in maps.slices
    )
    settings = replace(maps.settings, skip_slices=[*maps.settings.skip_slices, *numbers])
    return replace(maps, arrays=arrays, slices=slices, settings=settings).levelled()
