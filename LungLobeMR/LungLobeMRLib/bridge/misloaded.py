"""Reading an exam from its DICOM files where Slicer's importer has lost or misplaced slices."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import slicer

from lobemr.errors import InputError
from LungLobeMRLib.bridge.dicom_database import file_of, position_of
from LungLobeMRLib.bridge.node_frames import NodeFrames, frames_of
from LungLobeMRLib.bridge.transforms import linear_to_world

# As a share of the distance between slices.
_SAME_PLACE = 0.05


def parts_of(node: slicer.vtkMRMLScalarVolumeNode) -> list[NodeFrames]:
    """The node's frames; or, if it was misloaded, each slice's as read from the files."""
    loaded = frames_of(node)
    return _from_files(loaded) if _is_pooled(loaded) or _is_evened_out(loaded) else [loaded]


def _is_pooled(loaded: NodeFrames) -> bool:
    """Series of one slice each, with no times, become one node that holds only the first."""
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
    from lobemr.exams.dicom.pixels import read_pictures
    from lobemr.exams.dicom.runs import runs_of

    files = [file_of(instance) for frame in loaded.instances for instance in frame]
    if None in files:
        raise InputError(
            "Slicer did not load this exam whole, and its files are not in the DICOM "
            "database. Import the exam again."
        )
    seen: dict[Hashable, Any] = {}
    runs = runs_of([image for file in files if file for image in images_in(file, seen)])
    return [
        NodeFrames(
            loaded.node,
            images[0].grid,
            list(read_pictures(images)[:, None]),
            [[image.file.sop_instance_uid] for image in images],
        )
        for run in runs
        for images in run.slices
    ]
