"""Finding the other slices of an exam that Slicer loaded as one node for each slice."""

import re
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import slicer

from lobemr.errors import InputError
from lobemr.exams.stacking import are_parallel, normal_of
from LungLobeMRLib.bridge.dicom_database import series_of
from LungLobeMRLib.bridge.misloaded import parts_of
from LungLobeMRLib.bridge.node_frames import NodeFrames

_SAME_SLICE_MM = 2
_NOT_GREY = ("vtkMRMLLabelMapVolumeNode", "vtkMRMLTensorVolumeNode")


@dataclass(frozen=True)
class Siblings:
    """`candidates` could be slices of the exam, in order; `likely` is the best guess among them."""

    candidates: list[NodeFrames]
    likely: list[NodeFrames]
    ambiguous: bool = False


def siblings_of(node: slicer.vtkMRMLScalarVolumeNode) -> Siblings:
    """Slices of another DICOM study are never candidates."""
    chosen, *rest = parts_of(node)
    # Nothing ties one still picture without DICOM tags to another.
    if 1 not in chosen.grid.shape or not (len(chosen.voxels) > 1 or series_of(node).study_uid):
        return Siblings([chosen, *rest], [chosen, *rest])
    candidates = _without_copies([chosen, *rest, *_compatible(chosen)])
    protocol = _of_same_protocol(chosen, candidates)

    # A slice that was scanned twice is taken from the scan that was loaded nearest to the chosen.
    loaded = [volume.GetID() for volume in _volumes(node)]
    turn = {one: loaded.index(one.node.GetID()) for one in protocol}
    likely: list[NodeFrames] = []
    for one in sorted(protocol, key=lambda one: abs(turn[one] - turn[chosen])):
        if not _repeats(one, likely):
            likely.append(one)
    unplaced = [one for one in candidates if not _repeats(one, likely)]
    by_position = sorted(candidates, key=lambda one: offset_mm(one, chosen))
    return Siblings(
        by_position,
        [one for one in by_position if one in likely],
        ambiguous=len(likely) < len(protocol) or bool(unplaced),
    )


def offset_mm(one: NodeFrames, other: NodeFrames) -> float:
    """From `other`'s plane to `one`'s."""
    grid = other.world_grid
    across = grid.directions[:, grid.shape.index(1)] if grid.shape[0] > 1 else normal_of(grid)
    return float((one.world_grid.affine[:3, 3] - grid.affine[:3, 3]) @ across)


def _volumes(node: slicer.vtkMRMLNode) -> list[slicer.vtkMRMLScalarVolumeNode]:
    volumes = node.GetScene().GetNodesByClass("vtkMRMLScalarVolumeNode")
    return [volume for volume in volumes if not any(map(volume.IsA, _NOT_GREY))]


def _compatible(chosen: NodeFrames) -> list[NodeFrames]:
    study, found = series_of(chosen.node).study_uid, []
    for node in _volumes(chosen.node):
        if node is chosen.node or series_of(node).study_uid != study:
            continue
        # An empty or broken neighbour is no slice of this exam.
        with suppress(InputError):
            found += [
                other
                for other in parts_of(node)
                if 1 in other.grid.shape
                and (len(other.voxels) > 1) == (len(chosen.voxels) > 1)
                and are_parallel(other.world_grid, chosen.world_grid)
            ]
    return found


def _without_copies(parts: list[NodeFrames]) -> list[NodeFrames]:
    """Slicer loads a series once for each tag that could order its frames."""
    kept: dict[NodeFrames, set[str]] = {}
    for one in parts:
        images = {instance for frame in one.instances for instance in frame}
        if not images or not _repeats(one, [other for other in kept if kept[other] == images]):
            kept[one] = images
    return list(kept)


def _of_same_protocol(chosen: NodeFrames, candidates: list[NodeFrames]) -> list[NodeFrames]:
    own = series_of(chosen.node)
    alike = [
        one
        for one in candidates
        if one.grid.shape == chosen.grid.shape
        and series_of(one.node).frame_of_reference_uid == own.frame_of_reference_uid
        and (own.study_uid or _in_line(one, chosen))
    ]
    # Scanners give every slice one description, or number them within it.
    for spelling in (str, lambda text: re.sub(r"[\W\d_]+", "", text)):
        named = [
            one
            for one in alike
            if spelling(series_of(one.node).description) == spelling(own.description)
        ]
        if len(named) > 1:
            break
    return named


def _in_line(one: NodeFrames, chosen: NodeFrames) -> bool:
    """Without DICOM tags, only the same pixels straight behind each other speak for one exam."""
    grid = chosen.world_grid
    drift = grid.to_indices(one.world_grid.corners()) - grid.to_indices(grid.corners())
    in_plane = np.array(grid.shape) > 1
    return len(one.voxels) == len(chosen.voxels) and bool(np.abs(drift[:, in_plane]).max() < 0.5)


def _repeats(one: NodeFrames, others: list[NodeFrames]) -> bool:
    return any(abs(offset_mm(one, other)) < _SAME_SLICE_MM for other in others)
