"""Gathering an analysis from a segmentation that has none: one that was loaded or drawn, or that
an earlier version kept with its maps, rule and marks in nodes and attributes of their own."""

import base64
import json
from dataclasses import replace

import numpy as np
import slicer

from lobemr.analysis.analysis import Analysis, digest_lung
from lobemr.analysis.map_files import maps_from_bytes
from lobemr.analysis.other_maps import OtherMap
from lobemr.anatomy.anatomy import Declared
from lobemr.errors import InputError
from lobemr.functional.defects import DefectRule
from lobemr.images.resample import resample
from lobemr.results.result import Result
from LungLobeMRLib.bridge.node_records import hash_segments, is_edited, record_of
from LungLobeMRLib.bridge.segment_reading import label_map_of
from LungLobeMRLib.bridge.volume_nodes import move_volume, volume_of, world_grid
from LungLobeMRLib.logic.derived_nodes import NUMBERS, VENTILATION
from LungLobeMRLib.logic.exam_nodes import MAP, referenced_nodes, stack_of

_MAP_STORE, _DOUBT = "LungLobeMR.MapStore", "LungLobeMR.Doubt"
_AS_REVIEWED = "LungLobeMR.FingerprintAsReviewed"


def gather_analysis(node: slicer.vtkMRMLSegmentationNode) -> Analysis:
    stack, store = stack_of(node), node.GetNodeReference(_MAP_STORE)
    labels, anatomy = label_map_of(node, stack and world_grid(stack))
    if not labels.voxels.any():
        raise InputError("The segmentation holds no lung. Draw it, or choose another.")
    image = volume_of(stack) if stack else labels.with_voxels(np.zeros_like(labels.voxels))
    maps, unmove = store and maps_from_bytes(base64.b64decode(store.GetText())), np.eye(4)
    # The exam may have been moved since its maps were computed.
    if maps and (shown := node.GetNodeReference(VENTILATION)):
        unmove = maps.grid.affine @ np.linalg.inv(world_grid(shown).affine)

    record = record_of(node) or {"edited": True}
    lobes = Result.from_record(move_volume(labels, unmove), anatomy, record)
    lobes = replace(lobes, image=move_volume(image, unmove), edited=is_edited(node))
    if mark := node.GetAttribute(_AS_REVIEWED):
        lobes = replace(lobes, reviewed=mark == hash_segments(node))
    if doubt := node.GetNodeReference(_DOUBT):
        lobes = replace(
            lobes,
            doubt=resample(move_volume(volume_of(doubt), unmove), lobes.labels.grid, linear=False),
        )
    others = {}
    for table in referenced_nodes(node, NUMBERS):
        if source := table.GetNodeReference(MAP):
            settings = json.loads(table.GetAttribute("LungLobeMR.Settings"))
            name = settings["label"] + " 2" * (settings["label"] in others)
            rule = settings["defects"] and DefectRule.from_record(settings["defects"])
            others[name] = OtherMap({"": move_volume(volume_of(source), unmove)}, rule=rule)

    analysis, declared = Analysis(lobes), Declared(None, anatomy.absent)
    rule = DefectRule.from_record(json.loads(node.GetAttribute("LungLobeMR.DefectRule") or "{}"))
    function = maps.settings if maps else analysis.request.function
    return replace(
        analysis,
        request=replace(analysis.request, rule=rule, function=function, declared=declared),
        computed_maps=maps or None,
        other_maps=others,
        made_from={"lung": digest_lung(lobes.labels)},
    )


def remove_gathered(node: slicer.vtkMRMLSegmentationNode) -> None:
    """Remove what an earlier version kept, now that the analysis holds it."""
    tables, scene = referenced_nodes(node, NUMBERS), node.GetScene()
    for source in filter(None, (table.GetNodeReference(MAP) for table in tables)):
        node.AddNodeReferenceID(MAP, source.GetID())
    roles = _MAP_STORE, _DOUBT, "LungLobeMR.MapValues", "LungLobeMR.MapDefects"
    for each in (*tables, *(part for role in roles for part in referenced_nodes(node, role))):
        scene.RemoveNode(each)
    node.RemoveAttribute(_AS_REVIEWED)
    # Colour bars and outlines are now drawn by the views.
    shown = [node.GetNodeReference(f"LungLobeMR.{name}") for name in ("Perfusion", "Defects")]
    for each in filter(None, [node, node.GetNodeReference(VENTILATION), *shown]):
        for number in range(1, each.GetNumberOfDisplayNodes()):
            if display := each.GetNthDisplayNode(number):
                (display.Visibility2DOff if each is node else display.VisibilityOff)()
