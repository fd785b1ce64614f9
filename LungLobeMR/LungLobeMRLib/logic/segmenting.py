"""One click on "Segment lobes": from nodes to a job, and from its result to new nodes."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import slicer

from lobemr.anatomy.anatomy import Declared
from lobemr.errors import InputError
from lobemr.images.image_files import is_image_file, read_series
from lobemr.images.resample import same_voxels_on
from lobemr.jobs.background import BackgroundJob
from lobemr.results.result import Result
from LungLobeMRLib.bridge.dicom_database import INSTANCE_UIDS, file_beside
from LungLobeMRLib.bridge.exam_slices import find_used_instances
from LungLobeMRLib.bridge.node_frames import NodeFrames
from LungLobeMRLib.bridge.segment_reading import lung_mask_of
from LungLobeMRLib.bridge.segment_writing import add_segmentation
from LungLobeMRLib.bridge.transforms import linear_to_world
from LungLobeMRLib.bridge.volume_nodes import add_volume_like, move_volume, volume_of, world_grid
from LungLobeMRLib.logic.child_work import segment_exam
from LungLobeMRLib.logic.doubt import add_doubt
from LungLobeMRLib.logic.exam_nodes import (
    INPUTS,
    check_same_exam,
    declare,
    declared_of,
    name_node,
    results_of,
    stack_of,
)
from LungLobeMRLib.logic.exam_sources import copy_frames, files_behind, remember_dicom_images
from LungLobeMRLib.logic.map_nodes import can_be_mapped, copy_maps, has_maps
from LungLobeMRLib.logic.node_results import keep_result
from LungLobeMRLib.logic.opening import loaded_file
from LungLobeMRLib.logic.scene_job import SceneJob


def parse_frames(text: str) -> list[int] | None:
    words = re.findall(r"[^,;\s]+", text)
    if not all(word.isdecimal() for word in words):
        raise InputError(
            "Frames must be whole numbers: one for all slices, such as 40, or one for each, such "
            "as 40, 52, 47. Leave the field empty for mid-breath frames."
        )
    return [int(word) for word in words] or None


def start_segmenting(
    parts: Sequence[NodeFrames],
    lungs: slicer.vtkMRMLSegmentationNode | None = None,
    *,
    lung_only: bool = False,
    frames: Sequence[int] | int | None = None,
    model_folders: Sequence[Path | str] = (),
    declared: Declared | None = None,
) -> SceneJob:
    """Segment a copy of the voxels. The job gives a new node, so no edit is ever lost.

    `declared` is by default what was last declared for the exam.
    """
    image, nodes = parts[0].node, [part.node for part in parts]
    if lungs is not None:
        check_same_exam(image, lungs, "The lung segmentation")
    _check_as_loaded(image)
    declared = declared or declared_of(image)
    options = {
        "lung_mask": None if lungs is None else lung_mask_of(lungs),
        "lung_only": lung_only,
        "models": list(map(Path, model_folders)),
        "situs": declared.situs or "auto",
        "absent": sorted(declared.absent),
    }
    files = files_behind(image) if len(parts) == 1 else None
    # The user may move or edit the volume meanwhile.
    placed, image_time = _placement(image), image.GetImageData().GetMTime()

    def add_result(result: Result) -> slicer.vtkMRMLSegmentationNode:
        labels, now, stack = result.labels, _placement(image), image
        if now is not None and placed is not None and not np.array_equal(now, placed):
            labels = move_volume(labels, now @ np.linalg.inv(placed))
        is_plain = len(parts) == len(parts[0].voxels) == 1 and placed is not None
        has_other_frames = files and result.frames and list(result.frames) != files.frames
        if not is_plain or has_other_frames or image.GetImageData().GetMTime() != image_time:
            assert result.image is not None
            stack = add_volume_like(
                image, labels.with_voxels(result.image.voxels), name_node(image, "stack")
            )
            instances = [] if files else find_used_instances(parts, result.frames)
            stack.SetAttribute(INSTANCE_UIDS, " ".join(instances) or None)
            remember_dicom_images(stack, result.sources)
            file_beside(stack, image)
        if len(parts) > 1:
            gathered = f"The stack was gathered from {len(parts)} separate slices."
            result = replace(result, notes=(gathered, *result.notes))
        declare(image, declared)
        return _add_nodes(replace(result, labels=labels), stack, [*nodes, lungs])

    job = BackgroundJob("Segmenting", segment_exam, files or copy_frames(parts), frames, options)
    return SceneJob(job, nodes, add_result)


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


def _placement(node: slicer.vtkMRMLScalarVolumeNode) -> np.ndarray | None:
    """Return the volume's index-to-world matrix, or None if it is warped."""
    return None if linear_to_world(node) is None else world_grid(node).affine


def _add_nodes(
    result: Result, stack: slicer.vtkMRMLScalarVolumeNode, inputs: list[slicer.vtkMRMLNode | None]
) -> slicer.vtkMRMLSegmentationNode:
    name = name_node(inputs[0], "lobes" if result.anatomy.has_lobes else "lungs")
    node = add_segmentation(stack.GetScene(), result.labels, result.anatomy, name, stack)
    file_beside(node, stack)
    for given in dict.fromkeys(inputs):
        if given is not None and given.GetScene():
            node.AddNodeReferenceID(INPUTS, given.GetID())
    if result.doubt is not None:
        add_doubt(node, result.labels.with_voxels(result.doubt.voxels))
    keep_result(node, result)
    # An opened result folder has maps, but no film to make them from again.
    mapped = [each for each in results_of(stack) if has_maps(each) and stack_of(each) is stack]
    if mapped and not can_be_mapped(node):
        copy_maps(mapped[-1], node)
    return node
