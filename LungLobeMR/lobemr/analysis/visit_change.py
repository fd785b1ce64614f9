"""How each lobe changed from one exam of a person to another."""

import math
from collections.abc import Sequence
from typing import Any

from lobemr.analysis.exam_numbers import Numbers
from lobemr.analysis.protocols import compare_protocols
from lobemr.reports.sentences import UNEVEN
from lobemr.storage.json_format import Record

CHANGE_COLUMNS = (
    *("lobe", "vdp_change", "qdp_change", "volume_change_ml", "consolidation_change_ml"),
    *("vdp_change_scatter", "qdp_change_scatter", "vdp_change_real", "qdp_change_real"),
    *("comparable", "notes"),
)
# By column of maps.csv: how the column of its change ends, after the map's name.
_OF_OTHER_MAPS = {"median": "median_change", "defect_percent": "defect_change"}
_OF_OTHER_MAPS |= {"xenon_vdp_percent": "xenon_vdp_change", "change_percent": "emptying_change"}
# Between visits, the share of a lobe that has a map may differ by this many points.
_COVERAGE_LEEWAY = 10


def compare_numbers(
    before: Numbers, after: Numbers, obstacles: Sequence[str] = (), remarks: Sequence[str] = ()
) -> list[Record]:
    """Return a row for each region of the later exam. Percentages change in points.

    `obstacles` are the caller's reasons why the two cannot be compared. A change is `real` only
    if they can, and it exceeds its scatter.
    """
    differences, remarks = [*obstacles, *_list_differences(before, after)], [*remarks]
    pairs = ((before, after), (after, before))
    if any(one.edited and not (other.edited or other.reviewed) for one, other in pairs):
        remarks.insert(0, UNEVEN)
    earlier, rows = before.by_lobe, []
    for lobe, new in after.by_lobe.items():
        old = earlier.get(lobe, {})
        reasons = differences + _compare_coverage(old, new)
        row: Record = {"lobe": lobe, "volume_change_ml": _subtract(new, old, "volume_ml")}
        row["consolidation_change_ml"] = _subtract(new, old, "consolidation_ml")
        for name in ("vdp", "qdp"):
            change = _subtract(new, old, f"{name}_percent")
            both: list[Any] = [each.get(f"{name}_scatter") for each in (old, new)]
            # Each is the range of a second scan already, so they are averaged and not added.
            scatter = None if None in both else math.hypot(*both) / math.sqrt(2)
            real = None if reasons or change is None or scatter is None else abs(change) > scatter
            row |= {f"{name}_change": change, f"{name}_change_scatter": scatter}
            row[f"{name}_change_real"] = real
        row |= _compare_other_maps(before, after, lobe)
        rows.append(row | {"comparable": not reasons, "notes": " ".join(reasons + remarks)})
    return rows


def _list_differences(before: Numbers, after: Numbers) -> list[str]:
    """Say in sentences what, other than the lungs, may have changed the numbers."""
    old, new = (next(iter(each.by_lobe.values())) for each in (before, after))
    sentences = []
    if protocol := compare_protocols(before.protocol, after.protocol):
        sentences.append(f"The protocol differs: {', '.join(protocol)}.")
    if before.method and after.method:
        differing = [what for what in before.method if before.method[what] != after.method[what]]
        sentences += [f"The {what} differs." for what in differing]
    # A reader who accepted both has vouched for the lobes, whichever models proposed them.
    if old["model_hash"] != new["model_hash"] and not (before.reviewed and after.reviewed):
        sentences.append("The lobes come from different models.")
    if not (before.is_covered_whole and after.is_covered_whole):
        sentences.append("The lungs were covered only in part.")
    if before.anatomy != after.anatomy:
        sentences.append("The anatomy differs.")
    return sentences


def _compare_other_maps(before: Numbers, after: Numbers, lobe: str) -> Record:
    old, new = (
        {row["map"]: row for row in each.map_rows if row.get("lobe") == lobe}
        for each in (before, after)
    )
    return {
        f"{name}_{ending}": _subtract(new[name], old[name], key)
        for name in new
        for key, ending in _OF_OTHER_MAPS.items()
        if name in old
        and new[name].get(key) is not None
        and new[name].get("unit") == old[name].get("unit")
        and abs(_subtract(new[name], old[name], "covered_percent") or 0) <= _COVERAGE_LEEWAY
    }


def _compare_coverage(old: Record, new: Record) -> list[str]:
    steps = (
        _subtract(new, old, f"{name}_covered_percent") for name in ("ventilation", "perfusion")
    )
    differs = any(abs(step or 0) > _COVERAGE_LEEWAY for step in steps)
    return ["The maps cover different shares of it."] if differs else []


def _subtract(new: Record, old: Record, key: str) -> float | None:
    return None if new.get(key) is None or old.get(key) is None else new[key] - old[key]
