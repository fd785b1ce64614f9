"""Statistics of ventilation, perfusion or relaxation maps by lobe."""

from collections.abc import Mapping, Sequence

import numpy as np

from lobemr.anatomy.anatomy import Anatomy
from lobemr.anatomy.structures import Structure
from lobemr.errors import InputError
from lobemr.functional.defects import DefectRule
from lobemr.images.grid import Grid
from lobemr.images.masks import bounding_box
from lobemr.images.resample import resample
from lobemr.images.volume import Volume
from lobemr.results.flags import Flag, find_flags, flag_codes
from lobemr.results.lobe_table import ABSENT
from lobemr.tables.csv_writing import Cell

_STATISTICS = ("mean", "median", "sd", "q1", "q3", "iqr")
_DEFECTS = (
    *("defect_percent", "defect_direction", "defect_threshold_percent", "defect_median_of"),
    *("defect_rule", "defect_threshold"),
)
_WELL_COVERED_PERCENT = 90


def columns(defects: DefectRule | None) -> tuple[str, ...]:
    """The keys of the rows that `quantify` gives."""
    return (
        *("map", "lobe", *_STATISTICS, *(_DEFECTS if defects else ())),
        *("voxels", "volume_ml", "covered_percent", "flags", "edited", "unit", "notes"),
    )


def quantify(
    labels: Volume,
    structures: Anatomy | Sequence[Structure],
    maps: Mapping[str, Volume],
    defects: DefectRule | None = None,
    flags: Sequence[Flag] | None = None,
) -> list[dict[str, Cell]]:
    """For each named map, a row for each structure and one for the whole lung.

    A voxel of a map belongs to the lobe at its centre, so no value is interpolated. NaN and
    infinite values are left out, and so is a slice that is zero throughout, which was not
    computed. An Anatomy gives its absent lobes an empty row. `flags` are the segmentation's,
    if they are known already.
    """
    if not labels.voxels.any():
        raise InputError("The segmentation is empty. Segment the lungs first.")
    codes = flag_codes(find_flags(labels, Anatomy.of(structures)) if flags is None else flags)
    # Only an Anatomy tells which lobes are absent.
    expected = structures.expected if isinstance(structures, Anatomy) else structures
    absent = {part.key for part in expected if Anatomy.of(structures).is_absent(part)}
    labels = _nudged(labels.cropped(bounding_box(labels.voxels > 0)))
    return [
        {**dict.fromkeys(columns(defects)), "map": name, "flags": codes}
        | ({"lobe": row["lobe"], "notes": ABSENT} if row["lobe"] in absent else row)
        for name, values in maps.items()
        for row in _rows(labels, _regions(expected), name, values, defects)
    ]


def find_defects(labels: Volume, values: Volume, rule: DefectRule) -> Volume:
    """The defects that `quantify` counts in one map, as 1 on the map's grid."""
    values = _without_empty_slices(values)[0]
    lung = resample(_nudged(labels), values.grid, linear=False).voxels > 0
    lung &= np.isfinite(values.voxels)
    defects = np.zeros(values.grid.shape, np.uint8)
    defects[lung] = rule.apply(values, lung) == 1
    return values.with_voxels(defects)


def _regions(structures: Anatomy | Sequence[Structure]) -> dict[str, list[int]]:
    """The labels of each row; none for what is absent."""
    if isinstance(structures, Anatomy):
        regions = {p.key: [] if structures.is_absent(p) else [p.label] for p in structures.expected}
    else:
        regions = {part.key: [part.label] for part in structures}
    return regions | {"lung": [label for labels in regions.values() for label in labels]}


def _without_empty_slices(values: Volume) -> tuple[Volume, np.ndarray]:
    """The map with NaN in each slice that is zero throughout, and those slices' voxels."""
    others = tuple({0, 1, 2} - {values.grid.slice_axis})
    empty = ~np.nan_to_num(values.voxels).any(axis=others, keepdims=True)
    # A map of nothing but zeros is shown as that.
    empty = (values.voxels == 0) & empty & (not empty.all())
    if empty.any():
        values = values.with_voxels(np.where(empty, np.nan, values.voxels))
    return values, empty


def _rows(
    labels: Volume,
    regions: dict[str, list[int]],
    name: str,
    values: Volume,
    defects: DefectRule | None,
) -> list[dict[str, Cell]]:
    values, empty = _without_empty_slices(values)
    not_computed = labels.voxels[:0]
    if empty.any():
        on_labels = resample(values.with_voxels(empty.view(np.uint8)), labels.grid, linear=False)
        not_computed = labels.voxels[on_labels.voxels > 0]
    finite = np.isfinite(values.voxels)
    covered = resample(values.with_voxels(finite.view(np.uint8)), labels.grid, linear=False)
    covered_labels = labels.voxels[covered.voxels > 0]
    settings = _settings(defects, values)
    owners = np.where(finite, resample(labels, values.grid, linear=False).voxels, 0)
    if not owners.any():
        if not covered_labels.any():
            raise InputError(
                f"The map '{name}' has no values inside the lungs. "
                "Check that it is of the same exam, or register it first."
            )
        # A thin label slice can lie inside a thick map slice, yet miss its centre.
        values = values.with_voxels(values.voxels.astype(float))
        values = resample(values, labels.grid, linear=False, outside=np.nan)
        owners = np.where(covered.voxels > 0, labels.voxels, 0)
    lung = owners > 0
    samples, owners = values.voxels[lung].astype(float), owners[lung]
    thresholds = defects.thresholds(values, lung) if defects else samples
    verdicts = defects.judge(samples, thresholds) if defects else None

    rows: list[dict[str, Cell]] = []
    for key, members in regions.items():
        if not members:
            rows.append({"lobe": key, "notes": ABSENT})
            continue
        inside = np.isin(owners, members)
        size = int(np.isin(labels.voxels, members).sum())
        coverage = 100 * int(np.isin(covered_labels, members).sum()) / size if size else None
        row: dict[str, Cell] = {"lobe": key, **_statistics(samples[inside]), **settings}
        row |= {"volume_ml": size * labels.grid.voxel_ml, "covered_percent": coverage}
        notes = [_coverage_note(coverage, bool(inside.any()))]
        if np.isin(not_computed, members).any():
            notes.append("Slices that are zero throughout were not computed, and are left out.")
        if verdicts is not None:
            judged = verdicts[inside & np.isfinite(verdicts)]
            row["defect_percent"] = 100 * float(judged.mean()) if judged.size else None
            if judged.size:
                row["defect_threshold"] = float(np.nanmedian(thresholds[inside]))
            if judged.size < inside.sum():
                notes.append("Defects are not counted where the median is zero or negative.")
        rows.append(row | {"notes": " ".join(filter(None, notes))})
    return rows


def _nudged(labels: Volume) -> Volume:
    """A centre on the border of two label voxels then goes the same way in any axis order."""
    affine = labels.grid.affine.copy()
    affine[:3, 3] += (0.001, 0.002, 0.004)
    return Volume(labels.voxels, Grid(labels.grid.shape, affine))


def _statistics(samples: np.ndarray) -> dict[str, Cell]:
    if not samples.size:
        return {"voxels": 0}
    q1, median, q3 = np.percentile(samples, [25, 50, 75]).tolist()
    numbers = (float(samples.mean()), median, float(samples.std()), q1, q3, q3 - q1)
    return {"voxels": samples.size, **dict(zip(_STATISTICS, numbers, strict=True))}


def _settings(defects: DefectRule | None, values: Volume) -> dict[str, Cell]:
    if defects is None:
        return {}
    return {
        "defect_rule": defects.name,
        "defect_direction": defects.direction,
        "defect_threshold_percent": defects.threshold_percent,
        "defect_median_of": defects.median_in_words(values.grid),
    }


def _coverage_note(coverage: float | None, sampled: bool) -> str:
    if coverage is None:
        return "Not in the segmentation."
    if not sampled:
        return "No voxel of the map with a value lies here."
    return f"The map covers only {coverage:.0f}%." if coverage < _WELL_COVERED_PERCENT else ""
