"""Numbers by lobe of maps made elsewhere: a table for each, which remembers how it was made."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import slicer

from lobemr.analysis.quantify import find_defects, quantify
from lobemr.errors import InputError
from lobemr.functional.defects import DefectRule
from lobemr.images.resample import resample
from lobemr.results.result import Result
from lobemr.storage.overwriting import staged_tables
from lobemr.tables.csv_writing import Cell, write_csv
from LungLobeMRLib.bridge.dicom_database import file_beside
from LungLobeMRLib.bridge.table_nodes import fill_table
from LungLobeMRLib.bridge.volume_nodes import add_volume, move_volume, set_volume, volume_of
from LungLobeMRLib.logic.exam_nodes import MAP, NUMBERS, check_same_exam, referenced_nodes
from LungLobeMRLib.logic.node_results import PROBLEM, add_table, result_of

if TYPE_CHECKING:
    from lobemr.results.page import MapNumbers

# Roles by which a table, and its result, refer to the map inside the lung and to its defects.
MAP_VALUES, MAP_DEFECTS = "LungLobeMR.MapValues", "LungLobeMR.MapDefects"
_SETTINGS = "LungLobeMR.Settings"


def numbers_table(
    node: slicer.vtkMRMLSegmentationNode | None, map_node: slicer.vtkMRMLScalarVolumeNode | None
) -> slicer.vtkMRMLTableNode | None:
    tables = referenced_nodes(node, NUMBERS) if node and map_node else []
    return next((table for table in tables if table.GetNodeReference(MAP) is map_node), None)


def settings_of(table: slicer.vtkMRMLTableNode) -> tuple[str, DefectRule | None]:
    """Return the map's name in the table, and the rule that its defects are counted by."""
    settings = json.loads(table.GetAttribute(_SETTINGS))
    return settings["label"], settings["defects"] and DefectRule.from_record(settings["defects"])


def quantify_map(
    node: slicer.vtkMRMLSegmentationNode,
    map_node: slicer.vtkMRMLScalarVolumeNode,
    label: str = "",
    defects: DefectRule | None = None,
) -> slicer.vtkMRMLTableNode:
    """Measure a map by lobe. `label` names it, as the node's name may be the patient's."""
    check_same_exam(node, map_node, "The map")
    label, result = label.strip() or "map", result_of(node)
    rows = _measure(result, map_node, label, defects)
    table = numbers_table(node, map_node) or add_table(node, NUMBERS, "numbers")
    table.SetNodeReferenceID(MAP, map_node.GetID())
    table.SetAttribute(
        _SETTINGS, json.dumps({"label": label, "defects": defects and defects.to_record()})
    )
    fill_table(table, rows)
    _draw(node, table, result)
    return table


def refresh_numbers(node: slicer.vtkMRMLSegmentationNode, result: Result | None) -> None:
    """Measure every map again. `result` is None if the segments cannot be measured."""
    for table in referenced_nodes(node, NUMBERS):
        try:
            fill_table(table, _measure_again(table, result))
            _draw(node, table, result)
        except InputError as error:
            fill_table(table, [{PROBLEM: str(error)}])
            _draw(node, table, None)


def save_numbers(
    node: slicer.vtkMRMLSegmentationNode, table: slicer.vtkMRMLTableNode, path: Path
) -> None:
    rows = _measure_again(table, result_of(node))
    with staged_tables([path]) as staged:
        write_csv(staged[path], list(rows[0]), rows)


def describe_numbers(
    node: slicer.vtkMRMLSegmentationNode, result: Result, move: np.ndarray
) -> list["MapNumbers"]:
    """Measure each of the result's maps for its page, with the pictures moved by a matrix."""
    from lobemr.results.page import MapNumbers

    sections = []
    for table in referenced_nodes(node, NUMBERS):
        if map_node := table.GetNodeReference(MAP):
            (label, rule), values = settings_of(table), volume_of(map_node)
            defects = move_volume(find_defects(result.labels, values, rule), move) if rule else None
            rows = _measure(result, map_node, label, rule)
            sections.append(
                MapNumbers(
                    label, rows, move_volume(values, move), defects, rule.describe() if rule else ""
                )
            )
    return sections


def _measure_again(table: slicer.vtkMRMLTableNode, result: Result | None) -> list[dict[str, Cell]]:
    map_node = table.GetNodeReference(MAP)
    if map_node is None or result is None:
        raise InputError("The map is gone or the segments cannot be measured. Compute again.")
    return _measure(result, map_node, *settings_of(table))


def _measure(
    result: Result, map_node: slicer.vtkMRMLScalarVolumeNode, label: str, rule: DefectRule | None
) -> list[dict[str, Cell]]:
    rows = quantify(result.labels, result.anatomy, {label: volume_of(map_node)}, rule, result.flags)
    return [row | {"edited": result.edited} for row in rows]


def _draw(
    node: slicer.vtkMRMLSegmentationNode, table: slicer.vtkMRMLTableNode, result: Result | None
) -> None:
    """Keep volumes of what the table measures: the map inside the lung, and any defects."""
    label, rule = settings_of(table)
    inside = defects = None
    if result:
        values = volume_of(table.GetNodeReference(MAP))
        lung = resample(result.labels, values.grid, linear=False).voxels > 0
        inside = values.with_voxels(np.where(lung, values.voxels, np.nan).astype(np.float32))
        defects = find_defects(result.labels, values, rule) if rule else None
    for role, volume, what, kind in (
        (MAP_VALUES, inside, "in lung", "vtkMRMLScalarVolumeNode"),
        (MAP_DEFECTS, defects, "defects", "vtkMRMLLabelMapVolumeNode"),
    ):
        drawn = table.GetNodeReference(role)
        if drawn and volume:
            set_volume(drawn, volume)
        elif drawn:
            node.GetScene().RemoveNode(drawn)
        elif volume:
            drawn = add_volume(node.GetScene(), volume, f"{label} {what}", kind)
            table.SetNodeReferenceID(role, drawn.GetID())
            node.AddNodeReferenceID(role, drawn.GetID())
            file_beside(drawn, node)
