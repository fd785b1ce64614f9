"""A segmentation node as an `Analysis`, and back.

The segments are the lobes, as any tool may edit them. All else lies packed in a text node, so
that a saved scene has it, and is unpacked once.
"""

import base64
import hashlib
import io
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import slicer

from lobemr.analysis.analysis import Analysis
from lobemr.analysis.folder import pack, unpack
from lobemr.anatomy.structures import LUNG_OF
from lobemr.errors import InputError
from lobemr.images.volume import Volume
from LungLobeMRLib.bridge.dicom_database import file_beside
from LungLobeMRLib.bridge.node_records import is_edited, mark_lobes
from LungLobeMRLib.bridge.segment_reading import label_map_of, segment_ids
from LungLobeMRLib.bridge.segment_writing import add_segmentation, replace_lobes
from LungLobeMRLib.bridge.volume_nodes import move_volume
from LungLobeMRLib.logic.derived_nodes import name_place, publish, publish_problem, to_world
from LungLobeMRLib.logic.exam_nodes import INPUTS, name_node
from LungLobeMRLib.logic.loose_nodes import gather_analysis, remove_gathered

_STORE, _KEY = "LungLobeMR.Analysis", "LungLobeMR.Key"
_HELD_AT_ONCE = 4


@dataclass
class _Held:
    stored: Analysis
    # The stored one with the segments as they were last read, and what other nodes show of it.
    latest: Analysis
    published: object = None


# By their store's key; the one that was used last comes last.
_held: dict[str, _Held] = {}
_packed: WeakKeyDictionary[Analysis, str] = WeakKeyDictionary()


def add_result(
    scene: slicer.vtkMRMLScene,
    analysis: Analysis,
    stack: slicer.vtkMRMLScalarVolumeNode | None,
    name: str = "",
    inputs: Sequence[slicer.vtkMRMLNode] = (),
) -> slicer.vtkMRMLSegmentationNode:
    """Add an analysis whose image is that of `stack`, wherever Slicer shows that."""
    lobes = analysis.segmentation
    name = name or name_node(stack, "lobes" if lobes.anatomy.has_lobes else "lungs")
    labels = move_volume(lobes.labels, to_world(stack, analysis)) if stack else lobes.labels
    node = add_segmentation(scene, labels, lobes.anatomy, name, stack)
    if stack:
        file_beside(node, stack)
    for given in dict.fromkeys(inputs):
        node.AddNodeReferenceID(INPUTS, given.GetID())
    mark_lobes(node, edited=lobes.edited)
    _store(node, analysis)
    refresh(node)
    return node


def analysis_of(node: slicer.vtkMRMLSegmentationNode) -> Analysis:
    """Return the analysis with the segments as they are now. Raises InputError if they are no
    lobes that can be measured."""
    held = _hold(node)
    image, seen = held.stored.image, held.latest.segmentation
    labels, anatomy = label_map_of(node, move_volume(image, to_world(node, held.stored)).grid)
    if not labels.voxels.any():
        raise InputError("The segmentation holds no lung. Draw it, or choose another.")
    if anatomy.parts != "lobes" and segment_ids(node, LUNG_OF):
        raise InputError("Some of the lung is in no lobe yet. Draw its fissures.")
    if anatomy != seen.anatomy or not np.array_equal(labels.voxels, seen.labels.voxels):
        latest = held.stored.with_lobes(Volume(labels.voxels, image.grid), anatomy)
        # Undo can lead back past a decision, to the lobes as the models gave them.
        if latest.segmentation.edited and not is_edited(node):
            latest = replace(latest, segmentation=replace(latest.segmentation, edited=False))
        held.latest = latest
    return held.latest


def knows_its_image(node: slicer.vtkMRMLSegmentationNode) -> bool:
    """Tell whether a result was made on an image, even if that has left the scene."""
    return bool(node.GetNodeReference(_STORE) and _hold(node).stored.image.voxels.any())


def refresh(node: slicer.vtkMRMLSegmentationNode) -> Analysis | str:
    """Bring a result's tables, maps and record up to date with its segments.

    Returns its analysis, or why it has none. No older number is then left standing.
    """
    try:
        analysis = analysis_of(node)
    except InputError as error:
        publish_problem(node, str(error))
        with suppress(InputError):
            _hold(node).published = None
        return str(error)
    if (held := _hold(node)).published != (now := (analysis, name_place(node, analysis))):
        publish(node, analysis)
        held.published = now
    return analysis


def revise(node: slicer.vtkMRMLSegmentationNode, change: Callable[[Analysis], Analysis]) -> None:
    """Apply a reader's decision to the analysis as it is now. The segments follow."""
    before = analysis_of(node)
    after = change(before)
    restore(node, after, with_lobes=after.segmentation.labels is not before.segmentation.labels)


def restore(
    node: slicer.vtkMRMLSegmentationNode, analysis: Analysis, *, with_lobes: bool = True
) -> None:
    """Make an analysis of the same image the node's, whatever its segments are now."""
    if with_lobes:
        lobes = analysis.segmentation
        replace_lobes(node, move_volume(lobes.labels, to_world(node, analysis)), lobes.anatomy)
        mark_lobes(node, edited=lobes.edited)
    _store(node, analysis)
    refresh(node)


def name_revision(node: slicer.vtkMRMLSegmentationNode) -> str:
    """Return a text that changes with every decision."""
    store = node.GetNodeReference(_STORE)
    return store.GetAttribute(_KEY) if store else ""


def pack_as_text(analysis: Analysis) -> str:
    """Return what a scene keeps of an analysis. A second call for the same one is free."""
    if analysis not in _packed:
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            for name, content in pack(analysis).items():
                archive.writestr(zipfile.ZipInfo(name), content)
        _packed.clear()
        _packed[analysis] = base64.b64encode(packed.getvalue()).decode()
    return _packed[analysis]


def set_reviewed(node: slicer.vtkMRMLSegmentationNode, reader: str | None) -> None:
    """Record that `reader` has checked the result, or with None that nobody has."""
    if reader is not None and not reader.strip():
        raise InputError("Type your name first. It goes into the record and the report.")
    mark: dict[str, Any] = {"reviewed": reader is not None, "reader": (reader or "").strip()}
    revise(node, lambda now: replace(now, segmentation=replace(now.segmentation, **mark)))


def decide(node: slicer.vtkMRMLSegmentationNode, change: Callable[[Analysis], Analysis]) -> None:
    """Revise the numbers, which nobody has then reviewed."""

    def unreviewed(now: Analysis) -> Analysis:
        after = change(now)
        return replace(after, segmentation=replace(after.segmentation, reviewed=False, reader=""))

    revise(node, unreviewed)


def regather(node: slicer.vtkMRMLSegmentationNode) -> None:
    """Take the analysis anew from the node and its image, as when that was opened after it."""
    _store(node, gather_analysis(node))


def _hold(node: slicer.vtkMRMLSegmentationNode) -> _Held:
    if node.GetNodeReference(_STORE) is None:
        regather(node)
        remove_gathered(node)
    store = node.GetNodeReference(_STORE)
    # A clone of the node shares its store, but has segments of its own.
    key = f"{store.GetAttribute(_KEY)} {node.GetID()}"
    if (held := _held.pop(key, None)) is None:
        with zipfile.ZipFile(io.BytesIO(base64.b64decode(store.GetText()))) as archive:
            stored = unpack({name: archive.read(name) for name in archive.namelist()})
        held = _Held(stored, stored)
    _held[key] = held
    for old in list(_held)[:-_HELD_AT_ONCE]:
        del _held[old]
    return held


def _store(node: slicer.vtkMRMLSegmentationNode, analysis: Analysis) -> None:
    # Slicer tells nobody before it saves a node, so this cannot wait until then.
    text = pack_as_text(analysis)
    scene, store = node.GetScene(), node.GetNodeReference(_STORE)
    users = [
        each
        for each in scene.GetNodesByClass(node.GetClassName())
        if each.GetNodeReference(_STORE) is store
    ]
    if store is None or users != [node]:
        store = scene.AddNewNodeByClass("vtkMRMLTextNode", f"{node.GetName()} analysis")
        store.SetForceCreateStorageNode(store.CreateStorageNodeAlways)
        node.SetNodeReferenceID(_STORE, store.GetID())
        file_beside(store, node)
    _held.pop(f"{store.GetAttribute(_KEY)} {node.GetID()}", None)
    store.SetText(text)
    store.SetAttribute(_KEY, hashlib.sha256(text.encode()).hexdigest())
    _held[f"{store.GetAttribute(_KEY)} {node.GetID()}"] = _Held(analysis, analysis)
