"""Gathering an exam's slices from the nodes, and if need be the files, that Slicer loaded."""

import re
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import slicer

from lobemr.errors import InputError
from lobemr.exams.stacking import are_parallel, normal_of, slice_order
from LungLobeMRLib.bridge.dicom_database import file_of, is_alone_in_study, position_of, series_of
from LungLobeMRLib.bridge.node_frames import NodeFrames, read_frames
from LungLobeMRLib.bridge.transforms import linear_to_world

if TYPE_CHECKING:
    from lobemr.exams.dicom.image import DicomImage

_SAME_SLICE_MM = 2
# As a share of the distance between slices.
_SAME_PLACE = 0.05
_NOT_GREY = ("vtkMRMLLabelMapVolumeNode", "vtkMRMLTensorVolumeNode")


@dataclass(frozen=True)
class Siblings:
    """`candidates` could be slices of the exam, in order; `likely` is the best guess among them."""

    candidates: list[NodeFrames]
    likely: list[NodeFrames]
    ambiguous: bool = False


def find_siblings(node: slicer.vtkMRMLScalarVolumeNode) -> Siblings:
    """Find the slices of the node's exam. Those of another DICOM study never count."""
    chosen, *rest = read_slices(node)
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
    """Return the distance from `other`'s plane to `one`'s."""
    grid = other.world_grid
    across = grid.directions[:, grid.slice_axis] if grid.shape[0] > 1 else normal_of(grid)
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
                for other in read_slices(node)
                if 1 in other.grid.shape
                and (len(other.voxels) > 1) == (len(chosen.voxels) > 1)
                and are_parallel(other.world_grid, chosen.world_grid)
            ]
    return found


def _without_copies(parts: list[NodeFrames]) -> list[NodeFrames]:
    """Drop doubles: Slicer loads a series once for each tag that could order its frames."""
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
    """Tell whether two films without DICOM tags have their pixels straight behind each other."""
    grid = chosen.world_grid
    drift = grid.to_indices(one.world_grid.corners()) - grid.to_indices(grid.corners())
    in_plane = np.array(grid.shape) > 1
    return len(one.voxels) == len(chosen.voxels) and bool(np.abs(drift[:, in_plane]).max() < 0.5)


def _repeats(one: NodeFrames, others: list[NodeFrames]) -> bool:
    return any(abs(offset_mm(one, other)) < _SAME_SLICE_MM for other in others)


def read_slices(node: slicer.vtkMRMLScalarVolumeNode) -> list[NodeFrames]:
    """Return the node's frames, or each slice's from the files if Slicer misloaded them."""
    loaded = read_frames(node)
    if scattered := _find_scattered(loaded):
        return _from_images(loaded, scattered)
    return _from_files(loaded) if _is_pooled(loaded) or _is_evened_out(loaded) else [loaded]


def _is_pooled(loaded: NodeFrames) -> bool:
    """Tell whether one-slice series without times became a node that holds only the first."""
    return loaded.grid.shape[0] == 1 and len(loaded.voxels) > 1 and len(loaded.instances[0]) > 1


def _is_evened_out(loaded: NodeFrames) -> bool:
    """Whether uneven slices were spread evenly, with no transform to put them back."""
    count = loaded.grid.shape[0]
    if count < 3 or len(loaded.instances[0]) != count or linear_to_world(loaded.node) is None:
        return False
    positions = [at for at in map(position_of, loaded.instances[0]) if at is not None]
    if len(positions) < count:
        return False
    miss = np.abs(np.sort(loaded.grid.to_indices(positions)[:, 0]) - np.arange(count))
    # If the outer slices are out of place too, the user has moved the volume.
    return bool(miss[[0, -1]].max() < _SAME_PLACE < miss.max())


def _from_files(loaded: NodeFrames) -> list[NodeFrames]:
    # Importing pydicom takes a while.
    from lobemr.exams.dicom.headers import images_in
    from lobemr.exams.dicom.runs import runs_of

    files = [file_of(instance) for frame in loaded.instances for instance in frame]
    if None in files:
        raise InputError(
            "Slicer did not load this exam whole, and its files are not in the DICOM "
            "database. Import the exam again."
        )
    seen: dict[Hashable, Any] = {}
    runs = runs_of([image for file in files if file for image in images_in(file, seen)])
    return _from_images(loaded, [images for run in runs for images in run.slices])


def _find_scattered(loaded: NodeFrames) -> list[list["DicomImage"]]:
    """Find the other slices in the folder of an image that an anonymiser gave a study of its own.

    Slicer loads each such image alone, and the command line joins them.
    """
    uids = [uid for frame in loaded.instances for uid in frame]
    if len(uids) != 1 or not is_alone_in_study(uids[0]) or not (file := file_of(uids[0])):
        return []
    from lobemr.exams.dicom.headers import images_in
    from lobemr.exams.dicom.runs import runs_of
    from lobemr.exams.dicom.walking import is_dicom

    seen: dict[Hashable, Any] = {}
    images = []
    for other in sorted(file.parent.iterdir()):
        with suppress(InputError):
            images += images_in(other, seen) if other.is_file() and is_dicom(other) else []
    for run in runs_of(images):
        files = {image.file.path for images in run.slices for image in images}
        if file in files and len(files) > 1:
            return run.slices
    return []


def _from_images(loaded: NodeFrames, slices: list[list["DicomImage"]]) -> list[NodeFrames]:
    from lobemr.exams.dicom.pixels import read_pictures

    return [
        NodeFrames(
            loaded.node,
            images[0].grid,
            list(read_pictures(images)[:, None]),
            [[image.file.sop_instance_uid] for image in images],
        )
        for images in slices
    ]


def find_used_instances(parts: Sequence[NodeFrames], frames: Sequence[int] | None) -> list[str]:
    """Return the UIDs behind a stack of `parts` and `frames`, or none if any is unknown."""
    if len(parts) > 1:
        order = slice_order([part.world_grid for part in parts])
        frames = frames or [0] * len(parts)
        found = [parts[n].instances[frame] for n, frame in zip(order, frames, strict=True)]
    elif frames is None or len(set(frames)) == 1:
        found = [parts[0].instances[frames[0] if frames else 0]]
    else:
        found = [_nearest(parts[0], frame, number) for number, frame in enumerate(frames)]
    return list(dict.fromkeys(uid for uids in found for uid in uids)) if all(found) else []


def _nearest(part: NodeFrames, frame: int, number: int) -> list[str]:
    """Find one slice's image. Within a frame, Slicer's importer lists them in no set order."""
    distances = {
        uid: abs(part.grid.to_indices(position)[0] - number)
        for uid in part.instances[frame]
        if (position := position_of(uid)) is not None
    }
    return sorted(distances, key=distances.__getitem__)[:1]
