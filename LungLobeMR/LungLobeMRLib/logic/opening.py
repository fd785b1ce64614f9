"""Opening exams, label maps and result folders with lobemr's own readers."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from lobemr.datasets.batch_folder import IMAGE, LABELS, find_result, read_index, read_outcome
from lobemr.datasets.cases import to_folder_name
from lobemr.errors import InputError
from lobemr.exams.dicom.choice import SeveralExamsError
from lobemr.exams.dicom.identity import identify
from lobemr.exams.reading import read_map
from lobemr.images.image_files import image_ending, is_image_file, read_volume
from lobemr.images.resample import resample, same_voxels_on
from lobemr.images.volume import Volume
from lobemr.jobs.background import BackgroundJob
from lobemr.labels.label_maps import holds_labels
from lobemr.labels.sidecar import find_record, split_ending
from lobemr.results.result import Result
from lobemr.results.stored_results import check_lies_on, read_result
from LungLobeMRLib.bridge.dicom_database import (
    file_beside,
    file_of,
    instances_of,
    of_different_patients,
)
from LungLobeMRLib.bridge.node_frames import count_frames
from LungLobeMRLib.bridge.node_records import record_of
from LungLobeMRLib.bridge.segment_reading import label_map_of, segment_ids
from LungLobeMRLib.bridge.segment_writing import add_segmentation, name_segments, set_stack
from LungLobeMRLib.bridge.volume_nodes import add_volume, add_volume_like, local_grid, volume_of
from LungLobeMRLib.logic.child_work import ExamOnDisk, open_files
from LungLobeMRLib.logic.exam_nodes import CASE, DATE, name_case, name_node, stack_of
from LungLobeMRLib.logic.exam_sources import remember_files
from LungLobeMRLib.logic.map_nodes import open_maps
from LungLobeMRLib.logic.node_results import READ_FROM, keep_result
from LungLobeMRLib.logic.scene_job import SceneJob


def is_result(path: Path) -> bool:
    """Tell whether a path is a label map, a .seg.nrrd, or a folder that holds our lobes."""
    return find_result(path) is not None if path.is_dir() else path.is_file() and holds_labels(path)


def open_exam(
    scene: slicer.vtkMRMLScene, path: Path, **choice: Any
) -> slicer.vtkMRMLScalarVolumeNode:
    """Add the stack that the command would segment. The other frames stay in their files."""
    return _add_exam(scene, open_files(path, choice))


def start_opening(scene: slicer.vtkMRMLScene, path: Path, **choice: Any) -> SceneJob:
    """Do `open_exam` in the background. The job gives the volume, or a SeveralExamsError."""
    job = BackgroundJob("Opening", open_files, path, choice)
    return SceneJob(job, [], partial(_add_exam, scene), questions=(SeveralExamsError,))


def open_result(
    scene: slicer.vtkMRMLScene, path: Path, image: slicer.vtkMRMLScalarVolumeNode | None = None
) -> slicer.vtkMRMLSegmentationNode:
    """Add a result folder or a label file as named lobes, with its record, image and maps.

    Without an image in its folder it goes with `image`, provided that it lies on it.
    """
    file = find_result(path) if path.is_dir() else path
    if file is None:
        raise InputError(f"The folder holds no {LABELS}. Open the exam itself, and segment it.")
    result, folder = read_result(file), file.parent
    in_result_folder = split_ending(file)[0] == split_ending(Path(LABELS))[0]
    if in_result_folder and (folder / IMAGE).is_file():
        stack = read_volume(folder / IMAGE)
        check_lies_on(result.labels, stack, file)
        image = _add_result_image(scene, stack, folder)
        # The Segment Editor crops what it saves, and a correction may reach beyond that.
        result = replace(result, labels=_on_same_voxels(result.labels, stack))
    elif image is not None and not _lies_on(result.labels, image):
        image = None
    what = "lobes" if result.anatomy.has_lobes else "lungs"
    name = name_node(image, what) if image else split_ending(file)[0]
    node = add_segmentation(scene, result.labels, result.anatomy, name, image)
    node.SetAttribute(READ_FROM, str(file.resolve()))
    keep_result(node, result)
    if in_result_folder and image is not None:
        open_maps(node, folder)
    return node


def open_map(scene: slicer.vtkMRMLScene, path: Path) -> slicer.vtkMRMLScalarVolumeNode:
    """Add a map that was made elsewhere, as `lobemr quantify` reads it, without showing it."""
    header = None if is_image_file(path) else identify(path)
    # One DICOM picture stands for the series in its folder.
    source = path.parent if header and header.frame_count == 1 else path
    volume = add_volume(scene, read_map(source).stack, split_ending(path)[0])
    volume.SetAttribute(READ_FROM, str(path.resolve()))
    return volume


def reread_map(volume: slicer.vtkMRMLScalarVolumeNode) -> slicer.vtkMRMLScalarVolumeNode:
    """Return a map with the values that the command would read: itself, or else a new copy.

    Slicer leaves out a DICOM map's real-world scale, and turns a NIfTI map's NaN into 0.
    """
    files, file = [*filter(None, map(file_of, instances_of(volume)))], loaded_file(volume)
    if files and count_frames(volume) == 1:
        from lobemr.exams.dicom.dicom_exam import read_dicom

        stored = read_dicom(files, 0, None, as_map=True).stack
    elif file and image_ending(file).startswith(".nii"):
        stored = read_map(file).stack
    else:
        return volume
    shown, wanted = volume_of(volume), same_voxels_on(stored, local_grid(volume))
    if (
        not wanted
        or wanted.grid.shape != shown.grid.shape
        or np.allclose(wanted.voxels, shown.voxels)
    ):
        return volume
    # Values that the user has changed since loading are theirs to measure.
    for ours, theirs in zip(np.nan_to_num(wanted.voxels), shown.voxels, strict=True):
        if len(np.unique(theirs + 1j * ours)) > len(np.unique(theirs)) or not (
            files or np.allclose(ours, theirs)
        ):
            return volume
    copy = add_volume_like(
        volume, shown.with_voxels(wanted.voxels), f"{volume.GetName()} as stored"
    )
    file_beside(copy, volume)
    return copy


def adopt_segmentation(
    node: slicer.vtkMRMLSegmentationNode, image: slicer.vtkMRMLScalarVolumeNode | None = None
) -> None:
    """Make a result of a segmentation that Slicer loaded or the user drew.

    It gets its lobes' names, the record beside its file, and `image` if it has none and lies on it.
    """
    if record_of(node) is None:
        name_segments(node)
        keep_result(node, _result_as_loaded(node))
    is_free = (
        stack_of(node) is None and image is not None and not of_different_patients(node, image)
    )
    if is_free and _lies_on(label_map_of(node).labels, image):
        set_stack(node, image)


def holds_stored_lobes(node: slicer.vtkMRMLSegmentationNode) -> bool:
    """Tell whether a node is a result, or was loaded from a file with our record or named lobes."""
    with suppress(InputError):
        file = loaded_file(node)
        return bool(record_of(node) or (file and (find_record(file) or segment_ids(node))))
    return False


def loaded_file(node: slicer.vtkMRMLStorableNode) -> Path | None:
    """Return the file that Slicer loaded a node from, if it is still there."""
    store = node.GetStorageNode()
    path = store and store.GetFileName() and Path(store.GetFileName())
    return path if path and path.is_file() else None


def _result_as_loaded(node: slicer.vtkMRMLSegmentationNode) -> Result:
    """Join the segments with their file's record. Unless they equal that file, they are edited."""
    labels, anatomy = label_map_of(node)
    with suppress(InputError):
        if file := loaded_file(node):
            stored = read_result(file)
            on_file = resample(labels, stored.labels.grid, linear=False).voxels
            is_same = np.count_nonzero(labels.voxels) == np.count_nonzero(on_file)
            if is_same and np.array_equal(on_file, stored.labels.voxels):
                return stored
            return replace(stored, edited=True, reviewed=False)
    return Result(labels, anatomy, edited=True)


def _lies_on(labels: Volume, image: slicer.vtkMRMLScalarVolumeNode) -> bool:
    try:
        check_lies_on(labels, volume_of(image))
    except InputError:
        return False
    return True


def _on_same_voxels(labels: Volume, stack: Volume) -> Volume:
    """Put labels on the whole of the stack's grid if they share its voxels, else leave them."""
    to_stack = np.linalg.inv(stack.grid.affine) @ labels.grid.affine
    is_same = np.allclose(to_stack, np.rint(to_stack), atol=0.01)
    whole = resample(labels, stack.grid, linear=False)
    keeps_all = np.count_nonzero(whole.voxels) == np.count_nonzero(labels.voxels)
    return whole if is_same and keeps_all else labels


def _add_exam(scene: slicer.vtkMRMLScene, opened: ExamOnDisk) -> slicer.vtkMRMLScalarVolumeNode:
    assert opened.exam is not None
    sources, path = opened.exam.sources, Path(opened.path)
    header = identify(sources[0].path) if sources else None
    case = name_case(header.patient_id, header.study_date) if header else ""
    volume = add_volume(
        scene,
        opened.exam.stack,
        case or (f"Exam {header.study_date}".strip() if header else split_ending(path)[0]),
    )
    volume.SetAttribute(CASE, case)
    volume.SetAttribute(DATE, header.study_date if header else None)
    remember_files(volume, opened)
    return volume


def _add_result_image(
    scene: slicer.vtkMRMLScene, stack: Volume, folder: Path
) -> slicer.vtkMRMLScalarVolumeNode:
    """Add a result folder's image, with the case and date that a batch gave it."""
    folder, source = folder.resolve(), read_outcome(folder).get("source")
    # The folder may still hold an earlier exam than the one that the batch lists under its name.
    listed = [each for each in read_index(folder.parent.parent) if each.get("source") == source]
    case = next((each for each in listed if to_folder_name(each["name"]) == folder.name), {})
    volume = add_volume(scene, stack, case.get("name") or folder.name)
    volume.SetAttribute(READ_FROM, str(folder / IMAGE))
    volume.SetAttribute(CASE, case.get("name", ""))
    volume.SetAttribute(DATE, case.get("date") or None)
    return volume
