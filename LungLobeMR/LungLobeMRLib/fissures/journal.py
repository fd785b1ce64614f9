"""Where a segmentation's history is kept, so that it is undone and saved along with the voxels.

The Segment Editor's Undo restores segments with their tags, and nothing else. So a tag lists the
keys of the present steps, and the steps lie in a hidden node that only ever gains more.
"""

import hashlib
from collections.abc import Iterable
from weakref import WeakKeyDictionary

import slicer
import vtk

from lobemr.fissures.edit_steps import Patch, Step, step_from_text, step_to_text
from lobemr.fissures.history import History
from lobemr.fissures.strokes import Stroke
from lobemr.images.grid import Grid
from LungLobeMRLib.bridge.segment_reading import all_segments
from LungLobeMRLib.fissures import STEPS_ROLE

_TAG = "LungLobeMR.FissureSteps"
_STROKE = "stroke"
_REMEMBERED = 4

# Both only save time: the first on replaying after an Undo, the second on compressing voxels.
_recent: dict[str, History] = {}
_texts: WeakKeyDictionary[Step, str] = WeakKeyDictionary()


def revision_of(node: slicer.vtkMRMLSegmentationNode) -> str:
    """Return a text that changes whenever the steps do; empty if there are none."""
    revision = vtk.reference("")
    for segment in all_segments(node).values():
        if segment.GetTag(_TAG, revision):
            break
    store = node.GetNodeReference(STEPS_ROLE)
    # Segments that were saved or copied without their scene have lost their steps.
    is_whole = store and set(str(revision).split(",")) <= set(store.GetParameterNames())
    return str(revision) if is_whole else ""


def strokes_of(node: slicer.vtkMRMLSegmentationNode) -> list[Stroke]:
    keys = [key for key in revision_of(node).split(",") if key.startswith(_STROKE)]
    return [step for step in _steps(node, keys) if isinstance(step, Stroke)]


def load_history(node: slicer.vtkMRMLSegmentationNode, grid: Grid) -> History | None:
    """Return the history, or None if there is none or the node was resampled since."""
    if not (revision := revision_of(node)):
        return None
    if revision in _recent and _recent[revision].labels.grid.matches(grid):
        return _recent[revision]
    steps = _steps(node, revision.split(","))
    if not all(step.fits(grid) for step in steps if isinstance(step, Patch)):
        return None
    return History.replayed(steps, grid)


def save_history(
    node: slicer.vtkMRMLSegmentationNode, history: History, segment_ids: Iterable[str]
) -> None:
    store = node.GetNodeReference(STEPS_ROLE)
    if store is None:
        store = node.GetScene().AddNewNodeByClass("vtkMRMLScriptedModuleNode", "Fissure steps")
        node.SetNodeReferenceID(STEPS_ROLE, store.GetID())
    keys = []
    for step in history.steps:
        text = _texts[step] = _texts.get(step) or step_to_text(step)
        kind = _STROKE if isinstance(step, Stroke) else "voxels"
        keys.append(f"{kind}{hashlib.sha256(text.encode()).hexdigest()[:12]}")
        store.SetParameter(keys[-1], text)
    revision = ",".join(keys)
    _recent[revision] = history
    for old in list(_recent)[:-_REMEMBERED]:
        del _recent[old]
    tagged = set(segment_ids)
    for key, segment in all_segments(node).items():
        if key in tagged or segment.HasTag(_TAG):
            segment.SetTag(_TAG, revision)


def remove_steps(node: slicer.vtkMRMLSegmentationNode) -> None:
    """Take the steps out of the scene, unless a clone of the node shares them."""
    store = node.GetNodeReference(STEPS_ROLE)
    users = [
        each for each in node.GetScene().GetNodes() if each.GetNodeReference(STEPS_ROLE) is store
    ]
    if store and users == [node]:
        node.GetScene().RemoveNode(store)


def forget_recent() -> None:
    _recent.clear()


def _steps(node: slicer.vtkMRMLSegmentationNode, keys: Iterable[str]) -> list[Step]:
    steps = []
    for key in keys:
        text = node.GetNodeReference(STEPS_ROLE).GetParameter(key)
        steps.append(step_from_text(text))
        _texts[steps[-1]] = text
    return steps
