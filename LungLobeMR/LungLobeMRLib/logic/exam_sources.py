"""Where an exam's frames are to be had: in its files, or else in the scene."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import slicer

from lobemr.errors import InputError
from lobemr.exams.dicom.identity import identify
from lobemr.exams.exam import Exam
from lobemr.exams.film import SliceSource
from lobemr.images.grid import Grid
from lobemr.images.image_files import is_image_file, read_series
from lobemr.images.resample import same_voxels_on
from LungLobeMRLib.bridge.dicom_database import file_of, instances_of, list_study_files
from LungLobeMRLib.bridge.node_frames import count_frames, frame_nodes, frames_of
from LungLobeMRLib.bridge.transforms import linear_to_world
from LungLobeMRLib.bridge.volume_nodes import grey_voxels, volume_of, world_grid
from LungLobeMRLib.logic.child_work import ExamInMemory, ExamOnDisk, ExamSource
from LungLobeMRLib.logic.exam_nodes import INPUTS, exam_of, referenced_nodes

# Attributes: of an opened exam's volume, and of any stack that we read from DICOM files.
_OPENED, _DICOM_IMAGES = "LungLobeMR.OpenedFrom", "LungLobeMR.DicomImages"
# The exam that was opened last, by its path and digest.
_last_opened: dict[tuple[str, str], Exam] = {}


def source_of(volumes: Sequence[slicer.vtkMRMLScalarVolumeNode]) -> ExamSource:
    """Return one volume's files if it has any, and else a copy of the volumes' frames."""
    if len(volumes) == 1 and (files := _files_behind(volumes[0]) or _dicom_behind(volumes[0])):
        return files
    for volume in volumes:
        _check_as_loaded(volume)
    return ExamInMemory([*map(frames_of, volumes)])


def find_slices(volume: slicer.vtkMRMLScalarVolumeNode) -> list[slicer.vtkMRMLScalarVolumeNode]:
    """List the volume, and if it is one slice's time series from a file, the other slices'."""
    grid, count = world_grid(volume), count_frames(volume)
    if 1 not in grid.shape or count == 1 or _dicom_behind(volume):
        return [volume]
    found, study = [volume], _list_study(volume)
    for other in volume.GetScene().GetNodesByClass("vtkMRMLScalarVolumeNode"):
        is_like = other is not volume and count_frames(other) == count and other.GetImageData()
        if is_like and _list_study(other) == study and world_grid(other).shape == grid.shape:
            drift = grid.to_indices(world_grid(other).corners()) - grid.to_indices(grid.corners())
            found += [other] * bool(np.abs(drift[:, np.array(grid.shape) > 1]).max() < 0.5)
    places = np.sort([grid.to_indices(world_grid(e).affine[:3, 3])[grid.slice_axis] for e in found])
    if (np.diff(places) * grid.spacing[grid.slice_axis] < 2).any():
        raise InputError(
            "Two of the loaded time series lie in one place, so it is not clear which slices make "
            "up the exam. Put its files into one folder, and open that with Open exam."
        )
    return found


def frames_behind(node: slicer.vtkMRMLSegmentationNode) -> list[slicer.vtkMRMLScalarVolumeNode]:
    """List the volumes by which `source_of` finds a result's time series. Empty if it cannot."""
    if (exam := exam_of(node)) is None:
        return []
    if entry := exam.GetAttribute(_OPENED):
        return [exam] * bool(json.loads(entry)["frame_count"] > 1 and _files_behind(exam))
    if _find_dicom_file(exam):
        return [exam]
    inputs = [each for each in referenced_nodes(node, INPUTS) if each.IsA("vtkMRMLVolumeNode")]
    return (inputs or [exam]) * (count_frames(exam) > 1)


def remember_files(volume: slicer.vtkMRMLScalarVolumeNode, opened: ExamOnDisk) -> None:
    """Note on the volume, and so in a saved scene, which files it is the stack of."""
    assert opened.exam is not None
    entry = {
        "source": [opened.path, opened.choice, opened.frames, opened.digest],
        "frame_count": max(opened.exam.frame_counts),
        "affine": opened.exam.stack.grid.affine.tolist(),
        "voxels": _hash_voxels(volume),
    }
    volume.SetAttribute(_OPENED, json.dumps(entry))
    remember_dicom_images(volume, opened.exam.sources)
    _last_opened.clear()
    _last_opened[opened.path, opened.digest] = opened.exam


def opened_path(volume: slicer.vtkMRMLScalarVolumeNode) -> Path | None:
    entry = volume.GetAttribute(_OPENED)
    return Path(json.loads(entry)["source"][0]) if entry else None


def loaded_file(node: slicer.vtkMRMLStorableNode) -> Path | None:
    """Return the file that Slicer loaded a node from, if it is still there."""
    store = node.GetStorageNode()
    path = store and store.GetFileName() and Path(store.GetFileName())
    return path if path and path.is_file() else None


def remember_dicom_images(
    stack: slicer.vtkMRMLScalarVolumeNode, sources: Sequence[SliceSource | Path]
) -> None:
    images = [
        [str(each.path.absolute()), each.sop_instance_uid, each.frame_number]
        for each in sources
        if isinstance(each, SliceSource)
    ]
    if images:
        stack.SetAttribute(_DICOM_IMAGES, json.dumps(images))


def dicom_images_of(stack: slicer.vtkMRMLScalarVolumeNode) -> list[SliceSource | Path]:
    """Find the DICOM images of a stack, if it has any. Raises InputError if they are gone."""
    if not (stored := stack.GetAttribute(_DICOM_IMAGES)):
        files = [file_of(instance) for instance in instances_of(stack)]
        if None in files:
            raise InputError(
                "The exam's images are not in Slicer's DICOM database. Import them again, or "
                "export as .seg.nrrd."
            )
        return [file for file in files if file]
    images = [SliceSource(Path(path), uid, frame) for path, uid, frame in json.loads(stored)]
    for image in images:
        # Another patient's files may have taken their place, as on a CD drive.
        found = identify(image.path) if image.path.is_file() else None
        if found is None or found.sop_instance_uid != image.sop_instance_uid:
            raise InputError(
                "The exam's DICOM files are no longer where it was opened from. Put them back, "
                "or export as .seg.nrrd."
            )
    return [*images]


def _files_behind(volume: slicer.vtkMRMLScalarVolumeNode) -> ExamOnDisk | None:
    """Return an opened exam's files, unless they are gone or the volume was moved or changed."""
    if (path := opened_path(volume)) is None or not path.exists():
        return None
    entry, grid = json.loads(volume.GetAttribute(_OPENED)), world_grid(volume)
    is_in_place = grid.matches(Grid(grid.shape, entry["affine"]))
    if not is_in_place or _hash_voxels(volume) != entry["voxels"]:
        return None
    source = ExamOnDisk(*entry["source"])
    return replace(source, exam=_last_opened.get((source.path, source.digest)))


def _dicom_behind(volume: slicer.vtkMRMLScalarVolumeNode) -> ExamOnDisk | None:
    """Return the files of the exam that Slicer loaded this volume from, in whatever way."""
    if (file := _find_dicom_file(volume)) is None:
        return None
    files = list_study_files(file)
    # Some anonymisers give each image a study of its own, and the folder then holds the rest.
    is_scattered = len(files) == 1 and 1 in world_grid(volume).shape
    return ExamOnDisk(
        str(file.parent), {"files": [] if is_scattered else files, "containing": file}
    )


def _find_dicom_file(volume: slicer.vtkMRMLScalarVolumeNode) -> Path | None:
    """Return one of a volume's files, unless the user has moved it. A warp is the importer's."""
    matrix, instances = linear_to_world(volume), instances_of(frame_nodes(volume)[0])
    is_moved = matrix is not None and not np.allclose(matrix, np.eye(4))
    return file_of(instances[0]) if instances and not is_moved else None


def _list_study(volume: slicer.vtkMRMLScalarVolumeNode) -> int:
    tree = volume.GetScene().GetSubjectHierarchyNode()
    item = tree.GetItemByDataNode(volume)
    return item and tree.GetItemAncestorAtLevel(item, "Study")


def _check_as_loaded(image: slicer.vtkMRMLScalarVolumeNode) -> None:
    """Refuse a volume that Slicer's own reader has misplaced, or read from a faulty file."""
    file = loaded_file(image)
    is_as_loaded = not (image.GetParentTransformNode() or image.GetModifiedSinceRead())
    if not (file and is_as_loaded and is_image_file(file)):
        return
    # Reading it also refuses a file that is cut short, which Slicer fills with zeros.
    if same_voxels_on(volume_of(image), read_series(file).grid) is None:
        raise InputError(
            "Slicer has read this file's orientation or spacing wrongly, which can swap left "
            "and right. Open it with the button Open file."
        )


def _hash_voxels(volume: slicer.vtkMRMLScalarVolumeNode) -> str:
    return hashlib.sha256(grey_voxels(volume).tobytes()).hexdigest()
