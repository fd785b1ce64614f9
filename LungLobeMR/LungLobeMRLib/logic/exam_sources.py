"""Where an exam's frames are to be had: in the files that it was opened from, or in the scene."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import slicer

from lobemr.errors import InputError
from lobemr.exams.dicom.identity import identify
from lobemr.exams.exam import Exam
from lobemr.exams.film import SliceSource
from lobemr.images.grid import Grid
from LungLobeMRLib.bridge.dicom_database import file_of, instances_of
from LungLobeMRLib.bridge.exam_slices import read_slices
from LungLobeMRLib.bridge.node_frames import NodeFrames, count_frames
from LungLobeMRLib.bridge.volume_nodes import grey_voxels, world_grid
from LungLobeMRLib.logic.child_work import ExamInMemory, ExamOnDisk, ExamSource
from LungLobeMRLib.logic.exam_nodes import INPUTS, exam_of, referenced_nodes

# Attributes: of an opened exam's volume, and of any stack that we read from DICOM files.
_OPENED, _DICOM_IMAGES = "LungLobeMR.OpenedFrom", "LungLobeMR.DicomImages"
# The exam that was opened last, by its path and digest.
_last_opened: dict[tuple[str, str], Exam] = {}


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


def files_behind(volume: slicer.vtkMRMLScalarVolumeNode) -> ExamOnDisk | None:
    """Return an opened exam's files, unless they are gone or the volume was moved or changed."""
    if (path := opened_path(volume)) is None or not path.exists():
        return None
    entry, grid = json.loads(volume.GetAttribute(_OPENED)), world_grid(volume)
    if (
        not grid.matches(Grid(grid.shape, entry["affine"]))
        or _hash_voxels(volume) != entry["voxels"]
    ):
        return None
    source = ExamOnDisk(*entry["source"])
    return replace(source, exam=_last_opened.get((source.path, source.digest)))


def count_exam_frames(volume: slicer.vtkMRMLScalarVolumeNode | None) -> int:
    """Count the frames of each slice, without reading any."""
    if volume is None:
        return 0
    entry = volume.GetAttribute(_OPENED)
    return json.loads(entry)["frame_count"] if entry else count_frames(volume)


def copy_frames(parts: Sequence[NodeFrames], *, timed: bool = False) -> ExamInMemory:
    """Copy the frames where Slicer shows them. With `timed`, list their DICOM files too."""
    uids = dict.fromkeys(uid for part in parts for frame in part.instances for uid in frame)
    files = [*filter(None, map(file_of, uids))] if timed else []
    return ExamInMemory([series for part in parts for series in part.in_world()], files)


def film_behind(node: slicer.vtkMRMLSegmentationNode) -> ExamSource:
    """Return the frames of the exam that a result was made on."""
    exam = exam_of(node)
    if source := exam and files_behind(exam):
        return source
    if exam is None or opened_path(exam) or count_frames(exam) == 1:
        raise InputError(
            "The exam's frames are not at hand: it is a still image, its files are gone, or it "
            "was moved or changed in Slicer. Open the film itself."
        )
    inputs = [each for each in referenced_nodes(node, INPUTS) if each.IsA("vtkMRMLVolumeNode")]
    volumes = dict.fromkeys(inputs or [exam])
    return copy_frames([part for volume in volumes for part in read_slices(volume)], timed=True)


def remember_dicom_images(
    stack: slicer.vtkMRMLScalarVolumeNode, sources: Sequence[SliceSource | Path]
) -> None:
    images = [
        [str(each.path.absolute()), each.sop_instance_uid, each.frame_number]
        for each in sources
        if isinstance(each, SliceSource)
    ]
    stack.SetAttribute(_DICOM_IMAGES, json.dumps(images) if images else None)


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


def _hash_voxels(volume: slicer.vtkMRMLScalarVolumeNode) -> str:
    return hashlib.sha256(grey_voxels(volume).tobytes()).hexdigest()
