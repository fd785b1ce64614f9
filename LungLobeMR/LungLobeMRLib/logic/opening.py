"""Opening exams, label maps and result folders with lobemr's own readers."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from lobemr.analysis.folder import read_folder
from lobemr.datasets.batch_folder import IMAGE, LABELS, find_result
from lobemr.errors import InputError
from lobemr.exams.dicom.choice import SeveralExamsError
from lobemr.exams.dicom.identity import identify
from lobemr.exams.reading import read_map
from lobemr.images.image_files import image_ending
from lobemr.images.resample import resample, same_voxels_on
from lobemr.images.volume import Volume
from lobemr.jobs.background import BackgroundJob
from lobemr.labels.label_maps import holds_labels
from lobemr.labels.sidecar import find_record, split_ending
from lobemr.results.result import Result
from lobemr.results.stored_results import check_lies_on, read_result
from lobemr.storage.folder_change import holding
from lobemr.study.entries import read_entries
from LungLobeMRLib.bridge.dicom_database import file_of, instances_of, of_different_patients
from LungLobeMRLib.bridge.node_frames import count_frames
from LungLobeMRLib.bridge.node_records import mark_lobes, record_of, store_record
from LungLobeMRLib.bridge.segment_reading import label_map_of, segment_ids
from LungLobeMRLib.bridge.segment_writing import (
    add_segmentation,
    name_segments,
    set_stack,
    store_anatomy,
)
from LungLobeMRLib.bridge.volume_nodes import add_volume, local_grid, volume_of
from LungLobeMRLib.logic.child_work import ExamOnDisk, open_files
from LungLobeMRLib.logic.exam_nodes import CASE, DATE, PATIENT, name_case, stack_of
from LungLobeMRLib.logic.exam_sources import loaded_file, remember_files
from LungLobeMRLib.logic.node_analysis import add_result, knows_its_image, refresh, regather
from LungLobeMRLib.logic.scene_job import SceneJob

# The attribute with the file that a node was opened from, or last saved to.
READ_FROM = "LungLobeMR.ReadFrom"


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
    folder = file.parent
    if split_ending(file)[0] == split_ending(Path(LABELS))[0] and (folder / IMAGE).is_file():
        with holding(folder):
            analysis = read_folder(folder)
        if file != find_result(folder):
            lobes = read_result(file)
            check_lies_on(lobes.labels, analysis.image, file)
            analysis = analysis.with_lobes(lobes.labels, lobes.anatomy)
        node = add_result(scene, analysis, _add_result_image(scene, analysis.image, folder))
    else:
        lobes = read_result(file)
        node = add_segmentation(scene, lobes.labels, lobes.anatomy, split_ending(file)[0])
        _take_record(node, lobes)
        adopt_segmentation(node, image)
    node.SetAttribute(READ_FROM, str(file.resolve()))
    return node


def read_map_node(volume: slicer.vtkMRMLScalarVolumeNode) -> Volume:
    """Read a map with the values that the command would read from its files.

    Slicer leaves out a DICOM map's real-world scale, and turns a NIfTI map's NaN into 0.
    """
    files, file = [*filter(None, map(file_of, instances_of(volume)))], loaded_file(volume)
    shown = volume_of(volume)
    if files and count_frames(volume) == 1:
        from lobemr.exams.dicom.dicom_exam import read_dicom

        stored = read_dicom(files, 0, None, as_map=True).stack
    elif file and image_ending(file).startswith(".nii"):
        stored = read_map(file).stack
    else:
        return shown
    wanted = same_voxels_on(stored, local_grid(volume))
    if not wanted or wanted.grid.shape != shown.grid.shape:
        return shown
    # Values that the user has changed since loading are theirs to measure.
    for ours, theirs in zip(np.nan_to_num(wanted.voxels), shown.voxels, strict=True):
        if len(np.unique(theirs + 1j * ours)) > len(np.unique(theirs)) or not (
            files or np.allclose(ours, theirs)
        ):
            return shown
    return shown.with_voxels(wanted.voxels)


def adopt_segmentation(
    node: slicer.vtkMRMLSegmentationNode, image: slicer.vtkMRMLScalarVolumeNode | None = None
) -> None:
    """Make a result of a segmentation that Slicer loaded or the user drew.

    It gets its lobes' names, the record beside its file, and `image` if it has none and lies on it.
    """
    if record_of(node) is None:
        name_segments(node)
        _take_record(node, _result_as_loaded(node))
    is_free = image is not None and stack_of(node) is None and not knows_its_image(node)
    if is_free and not of_different_patients(node, image) and _lies_on(node, image):
        set_stack(node, image)
        regather(node)
    refresh(node)


def holds_stored_lobes(node: slicer.vtkMRMLSegmentationNode) -> bool:
    """Tell whether a node is a result, or was loaded from a file with our record or named lobes."""
    with suppress(InputError):
        file = loaded_file(node)
        return bool(record_of(node) or (file and (find_record(file) or segment_ids(node))))
    return False


def _take_record(node: slicer.vtkMRMLSegmentationNode, lobes: Result) -> None:
    store_anatomy(node, lobes.anatomy)
    store_record(node, lobes.to_record())
    mark_lobes(node, edited=lobes.edited)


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


def _lies_on(node: slicer.vtkMRMLSegmentationNode, image: slicer.vtkMRMLScalarVolumeNode) -> bool:
    try:
        check_lies_on(label_map_of(node).labels, volume_of(image))
    except InputError:
        return False
    return True


def _add_exam(scene: slicer.vtkMRMLScene, opened: ExamOnDisk) -> slicer.vtkMRMLScalarVolumeNode:
    assert opened.exam is not None
    sources, path = opened.exam.sources, Path(opened.path)
    header = identify(sources[0].path) if sources else None
    case = name_case(header.patient_id, header.study_date) if header else ""
    name = case or (f"Exam {header.study_date}".strip() if header else split_ending(path)[0])
    # Files are often called alike, and told apart by their folders.
    name = f"{path.parent.name} {name}" if path.is_file() and not header else name
    volume = add_volume(scene, opened.exam.stack, name)
    volume.SetAttribute(CASE, case)
    volume.SetAttribute(DATE, header.study_date if header else None)
    volume.SetAttribute(PATIENT, header.patient_id if header else None)
    remember_files(volume, opened)
    return volume


def _add_result_image(
    scene: slicer.vtkMRMLScene, stack: Volume, folder: Path
) -> slicer.vtkMRMLScalarVolumeNode:
    """Add a result folder's image, with the case and date that a batch gave it."""
    folder = folder.resolve()
    # The folder may still hold an earlier exam than the one that the batch lists under its name.
    listed = [e.case for e in read_entries(folder.parent.parent) if e.folder == folder and e.stored]
    volume = add_volume(scene, stack, listed[0].name if listed else folder.name)
    volume.SetAttribute(READ_FROM, str(folder / IMAGE))
    volume.SetAttribute(CASE, listed[0].name if listed else "")
    volume.SetAttribute(DATE, listed[0].date or None if listed else None)
    return volume
