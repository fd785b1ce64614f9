"""Numbers by lobe: one table for each result and map, which remembers how it was made."""

import json
from dataclasses import asdict
from pathlib import Path

import slicer

from lobemr.errors import InputError
from lobemr.functional.defects import DefectRule
from lobemr.functional.quantify import quantify
from lobemr.results.result import Result
from lobemr.storage.overwriting import staged_tables
from lobemr.tables.csv_writing import Cell, write_csv
from LungLobeMRLib.bridge.dicom_database import check_same_patient
from LungLobeMRLib.bridge.table_nodes import fill_table
from LungLobeMRLib.bridge.volume_nodes import volume_of
from LungLobeMRLib.logic.node_results import PROBLEM, add_table, referenced_nodes, result_of

NUMBERS, MAP = "LungLobeMR.Numbers", "LungLobeMR.Map"
_SETTINGS = "LungLobeMR.Settings"


def numbers_table(
    node: slicer.vtkMRMLSegmentationNode, map_node: slicer.vtkMRMLScalarVolumeNode
) -> slicer.vtkMRMLTableNode | None:
    tables = referenced_nodes(node, NUMBERS)
    return next((table for table in tables if table.GetNodeReference(MAP) is map_node), None)


def quantify_map(
    node: slicer.vtkMRMLSegmentationNode,
    map_node: slicer.vtkMRMLScalarVolumeNode,
    label: str = "",
    defects: DefectRule | None = None,
) -> slicer.vtkMRMLTableNode:
    """Measure a map by lobe. `label` names it, as the node's name may be the patient's."""
    check_same_patient(node, map_node, "The map")
    settings = {"label": label.strip() or "map", "defects": defects and asdict(defects)}
    rows = _rows(result_of(node), map_node, settings)
    table = numbers_table(node, map_node) or add_table(node, NUMBERS, "Numbers by lobe")
    table.SetNodeReferenceID(MAP, map_node.GetID())
    table.SetAttribute(_SETTINGS, json.dumps(settings))
    fill_table(table, rows)
    return table


def refresh_numbers(node: slicer.vtkMRMLSegmentationNode, result: Result | None) -> None:
    """Measure every map again. `result` is None if the segments cannot be measured."""
    for table in referenced_nodes(node, NUMBERS):
        try:
            fill_table(table, _rows_again(table, result))
        except InputError as error:
            fill_table(table, [{PROBLEM: str(error)}])


def save_numbers(
    node: slicer.vtkMRMLSegmentationNode, table: slicer.vtkMRMLTableNode, path: Path
) -> None:
    rows = _rows_again(table, result_of(node))
    with staged_tables([path]) as staged:
        write_csv(staged[path], list(rows[0]), rows)


def _rows_again(table: slicer.vtkMRMLTableNode, result: Result | None) -> list[dict[str, Cell]]:
    map_node = table.GetNodeReference(MAP)
    if map_node is None or result is None:
        raise InputError("The map is gone or the segments cannot be measured. Compute again.")
    return _rows(result, map_node, json.loads(table.GetAttribute(_SETTINGS)))


def _rows(
    result: Result, map_node: slicer.vtkMRMLScalarVolumeNode, settings: dict
) -> list[dict[str, Cell]]:
    defects = settings["defects"] and DefectRule(**settings["defects"])
    maps = {settings["label"]: volume_of(map_node)}
    return quantify(result.labels, result.structures, maps, defects, result.flags)
