"""Statistics of ventilation, perfusion or relaxation maps by lobe."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from lobemr.analysis.counting import EXCLUDED_FILE, STATISTICS, CountedMap, owners_on
from lobemr.anatomy.anatomy import Anatomy
from lobemr.anatomy.structures import Structure
from lobemr.errors import InputError
from lobemr.functional.defects import DefectRule
from lobemr.functional.exam_maps import MAP_NAMES
from lobemr.images.image_files import read_volume
from lobemr.images.masks import bounding_box
from lobemr.images.resample import resample
from lobemr.images.volume import Volume
from lobemr.results.flags import Flag, find_flags, flag_codes
from lobemr.results.lobe_table import ABSENT
from lobemr.tables.csv_writing import Cell

_DEFECTS = (
    *("defect_percent", "defect_direction", "defect_threshold_percent", "defect_median_of"),
    *("defect_rule", "defect_threshold"),
)
_WELL_COVERED_PERCENT = 90
# What a mask or a map of classes holds.
_CLASS_VALUES = (*range(7), 255)


def columns(defects: DefectRule | None) -> tuple[str, ...]:
    """List the keys of the rows that `quantify` gives."""
    return (
        *("map", "lobe", *STATISTICS, *(_DEFECTS if defects else ())),
        *("voxels", "volume_ml", "covered_percent", "flags", "edited", "unit", "notes"),
    )


def quantify(
    labels: Volume,
    structures: Anatomy | Sequence[Structure],
    maps: Mapping[str, Volume],
    defects: DefectRule | None = None,
    flags: Sequence[Flag] | None = None,
    excluded: Volume | None = None,
) -> list[dict[str, Cell]]:
    """Measure each named map where it lies: a row for each structure, and one for the whole lung.

    A voxel of a map belongs to the lobe at its centre, so no value is interpolated. NaN and
    infinite values are left out, as is whatever is not zero in `excluded`, and a slice that is
    zero throughout, which was not computed. An Anatomy gives its absent lobes an empty row.
    `flags` are the segmentation's, if they are known already.
    """
    if not labels.voxels.any():
        raise InputError("The segmentation is empty. Segment the lungs first.")
    codes = flag_codes(find_flags(labels, Anatomy.of(structures)) if flags is None else flags)
    return [
        row | {"flags": codes}
        for name, values in maps.items()
        for row in count_by_lobe(labels, structures, name, values, defects, excluded)[0]
    ]


def read_excluded(path: Path, values: Volume) -> Volume | None:
    """Read what an exam's own table leaves out of the map at `path`; None for any other map."""
    beside = path.parent / EXCLUDED_FILE
    if path.name.removesuffix(".nii.gz") not in MAP_NAMES or not beside.is_file():
        return None
    excluded = read_volume(beside)
    return excluded if excluded.grid.matches(values.grid) else None


def holds_classes(values: Volume) -> bool:
    """Tell whether a map is a mask or a map of classes, in which 0 is a finding like any other."""
    finite = values.voxels[np.isfinite(values.voxels)]
    return bool(finite.max(initial=0) in _CLASS_VALUES and np.isin(finite, _CLASS_VALUES).all())


def without_empty_slices(values: Volume) -> Volume:
    """Put NaN in each slice that is zero throughout, unless the map holds classes."""
    others = tuple({0, 1, 2} - {values.grid.slice_axis})
    empty = ~np.nan_to_num(values.voxels).any(axis=others, keepdims=True) & (values.voxels == 0)
    if not empty.any() or holds_classes(values):
        return values
    return values.with_voxels(np.where(empty, np.nan, values.voxels))


def count_by_lobe(
    labels: Volume,
    structures: Anatomy | Sequence[Structure],
    name: str,
    stored: Volume,
    rule: DefectRule | None,
    excluded: Volume | None = None,
) -> tuple[list[dict[str, Cell]], CountedMap]:
    """Give one map's rows without the segmentation's flags, and the voxels behind them."""
    labels = labels.cropped(bounding_box(labels.voxels > 0))
    values = without_empty_slices(stored)
    # Coverage is counted on the labels' grid, as the map's may end inside the lung.
    states = np.isfinite(values.voxels).view(np.uint8) + np.isfinite(stored.voxels)
    states = owners_on(values.with_voxels(states), labels.grid)
    covered, not_computed = labels.voxels[states == 2], labels.voxels[states == 1]
    settings = _settings(rule, values)
    owners = owners_on(labels, values.grid)
    if not np.isfinite(values.voxels[owners > 0]).any():
        if not covered.any():
            raise InputError(
                f"The map '{name}' has no values inside the lungs. "
                "Check that it is of the same exam, and give the image that was taken with it."
            )
        # A thin label slice can lie inside a thick map slice, yet miss its centre.
        values = values.with_voxels(values.voxels.astype(float))
        values, owners = resample(values, labels.grid, linear=False, outside=np.nan), labels.voxels
    left_out = owners_on(excluded, values.grid) if excluded else None
    counted = CountedMap(values, owners, rule, left_out)

    rows, blank = [], {**dict.fromkeys(columns(rule)), "map": name}
    for key, members in regions_of(structures).items():
        if not members:
            rows.append(blank | {"lobe": key, "notes": ABSENT})
            continue
        inside = counted.within(members)
        size = int(np.isin(labels.voxels, members).sum())
        coverage = 100 * int(np.isin(covered, members).sum()) / size if size else None
        numbers = {k: v for k, v in counted.numbers(inside).items() if k in blank}
        notes = [_coverage_note(coverage, bool(numbers["voxels"]))]
        if np.isin(not_computed, members).any():
            notes.append("Slices that are zero throughout were not computed, and are left out.")
        if rule and (inside & np.isfinite(counted.values) & np.isnan(counted.verdicts)).any():
            notes.append("Defects are not counted where the median is zero or negative.")
        numbers |= {"volume_ml": size * labels.grid.voxel_ml, "covered_percent": coverage}
        rows.append(blank | numbers | settings | {"lobe": key, "notes": " ".join(notes).strip()})
    return rows, counted


def regions_of(structures: Anatomy | Sequence[Structure]) -> dict[str, list[int]]:
    """List the labels of each row; none for what is absent, which only an Anatomy tells."""
    if isinstance(structures, Anatomy):
        regions = {p.key: [] if structures.is_absent(p) else [p.label] for p in structures.expected}
    else:
        regions = {part.key: [part.label] for part in structures}
    return regions | {"lung": [label for labels in regions.values() for label in labels]}


def _settings(rule: DefectRule | None, values: Volume) -> dict[str, Cell]:
    if rule is None:
        return {}
    return {
        "defect_rule": rule.name,
        "defect_direction": rule.direction,
        "defect_threshold_percent": rule.threshold_percent,
        "defect_median_of": rule.median_in_words(values.grid),
    }


def _coverage_note(coverage: float | None, sampled: bool) -> str:
    if coverage is None:
        return "Not in the segmentation."
    if not sampled:
        return "No voxel of the map with a value lies here."
    return f"The map covers only {coverage:.0f}%." if coverage < _WELL_COVERED_PERCENT else ""
