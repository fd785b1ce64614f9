"""What the Fissure effect does to a segmentation. Each function is one step for Undo."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
import slicer

from lobemr.anatomy.structures import LUNG_OF, LUNGS
from lobemr.errors import InputError
from lobemr.fissures.added import find_enclosed_lung
from lobemr.fissures.guessing import guess_fissure
from lobemr.fissures.history import History
from lobemr.fissures.kinds import Fissure, any_of, fissures_of, is_undivided
from lobemr.fissures.placement import check_side, labels_at, trace_stroke
from lobemr.fissures.reach import means_whole_fissure
from lobemr.fissures.strokes import evenly_spaced
from LungLobeMRLib.bridge.node_records import record_of
from LungLobeMRLib.bridge.segment_reading import all_segments, segment_ids
from LungLobeMRLib.bridge.segment_writing import name_segments
from LungLobeMRLib.bridge.volume_nodes import move_volume
from LungLobeMRLib.fissures.curves import changed_strokes, show_strokes
from LungLobeMRLib.fissures.journal import load_history, revision_of, save_history
from LungLobeMRLib.fissures.lobe_segments import LungSegments
from LungLobeMRLib.logic.derived_nodes import to_world
from LungLobeMRLib.logic.node_analysis import analysis_of

# Called just before the segments change, for the Segment Editor to save its state.
SaveForUndo = Callable[[], None]


def remember_lobes(node: slicer.vtkMRMLSegmentationNode) -> None:
    """Note lobes as they first are, so that what is painted later can be told apart."""
    segments = _open(node)
    if not revision_of(node) and (lobes := segment_ids(node, LUNG_OF)):
        save_history(node, _present(node, segments), lobes.values())


def draw_stroke(
    node: slicer.vtkMRMLSegmentationNode,
    fissure: Fissure | None,
    path: np.ndarray,
    normal: np.ndarray,
    *,
    one_slice: bool = False,
    save_for_undo: SaveForUndo = lambda: None,
) -> str:
    """Apply a world `path` drawn on a slice with this `normal`, and say what it did.

    Without a `fissure`, the one nearest to the path is meant.
    """
    segments = _open(node)
    history = _present(node, segments)
    path, normal = segments.to_own_coordinates(path, normal)
    fissure = fissure or guess_fissure(history.labels, fissures_of(segments.anatomy).values(), path)
    stroke = trace_stroke(history.labels, fissure, path, normal, one_slice=one_slice)
    is_new = fissure.lung in history.drawn or is_undivided(history.labels.voxels, fissure.lung)
    under = labels_at(history.labels, stroke.points)
    if not is_new and not any_of(under, fissure.beside).any():
        raise InputError(
            "That stroke lies in the lower lobe, which has no horizontal fissure. If the middle "
            "lobe does reach here, move the oblique fissure first."
        )
    is_whole = means_whole_fissure(stroke, history.labels)
    _commit(node, segments, history.with_stroke(stroke), save_for_undo)
    did = "Drew the" if is_new else "Moved the whole" if is_whole else "Touched up the"
    return f"{did} {fissure.name}."


def add_lung(
    node: slicer.vtkMRMLSegmentationNode,
    path: np.ndarray,
    normal: np.ndarray,
    *,
    one_slice: bool = False,
    save_for_undo: SaveForUndo = lambda: None,
) -> float:
    """Add the lung that a world `path` encloses to its lobes. Returns the millilitres."""
    segments = _open(node)
    history = _present(node, segments)
    path, normal = segments.to_own_coordinates(path, normal)
    left_out = None
    with suppress(InputError):
        if record_of(node) and (analysis := analysis_of(node)).segmentation.opacities:
            to_own = segments.from_world @ to_world(node, analysis)
            left_out = move_volume(analysis.segmentation.left_out_lobes(), to_own)
    added = find_enclosed_lung(history.labels, path, normal, one_slice=one_slice, left_out=left_out)
    _commit(node, segments, history.with_lung_added(added), save_for_undo)
    return np.count_nonzero(added.voxels) * segments.grid.voxel_ml


def follow_curves(
    node: slicer.vtkMRMLSegmentationNode, save_for_undo: SaveForUndo = lambda: None
) -> None:
    """Bring the lobes up to date with curves that were dragged or deleted."""
    if not (changes := changed_strokes(node)):
        return
    try:
        segments = LungSegments(node)
        history = _present(node, segments)
        for stroke in filter(None, changes.values()):
            check_side(history.labels, stroke.fissure, evenly_spaced(stroke.points, 1.0), ratio=3)
    except InputError:
        show_strokes(node)
        raise
    _commit(node, segments, history.with_strokes_changed(changes), save_for_undo)


def hand_over_added_lung(
    node: slicer.vtkMRMLSegmentationNode,
    added: Sequence[str] = (),
    save_for_undo: SaveForUndo = lambda: None,
) -> float:
    """Give new lung, also that in the `added` segments, to its lobes. Returns the millilitres."""
    segments = _open(node)
    before = _present(node, segments, added)
    after = before.with_added_lung_shared_out()
    if after is before:
        raise InputError(
            "There is no added lung next to any lobe. Paint it, select its segment, and try again."
        )
    _commit(node, segments, after, save_for_undo)
    return np.count_nonzero(after.labels.voxels != before.labels.voxels) * segments.grid.voxel_ml


def _open(node: slicer.vtkMRMLSegmentationNode) -> LungSegments:
    """Name lobes that a loaded label map knows by number, or they would pass for undivided lung."""
    try:
        name_segments(node)
    except InputError:
        # One or two segments are lungs, whatever they are called.
        if len(all_segments(node)) > len(LUNGS):
            raise
    return LungSegments(node)


def _present(
    node: slicer.vtkMRMLSegmentationNode, segments: LungSegments, added: Sequence[str] | None = None
) -> History:
    """Return the history, with whatever other tools did since its last step."""
    history = load_history(node, segments.grid)
    if history is None:
        return History.starting_from(segments.read(None, added))
    return history.with_voxels(segments.read(history.labels, added))


def _commit(
    node: slicer.vtkMRMLSegmentationNode,
    segments: LungSegments,
    history: History,
    save_for_undo: SaveForUndo,
) -> None:
    save_for_undo()
    written = segments.write(history.labels)
    with slicer.util.NodeModify(node):
        save_history(node, history, written)
    show_strokes(node)
