"""One click on "Segment lobes": from nodes to a job, and from its result to new nodes."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import slicer

from lobemr.errors import InputError
from lobemr.jobs.background import BackgroundJob
from lobemr.results.result import Result
from LungLobeMRLib.bridge.dicom_database import INSTANCE_UIDS, check_same_patient, file_beside
from LungLobeMRLib.bridge.exam_slices import find_used_instances
from LungLobeMRLib.bridge.node_frames import NodeFrames
from LungLobeMRLib.bridge.node_records import store_record
from LungLobeMRLib.bridge.segment_reading import lung_mask_of
from LungLobeMRLib.bridge.segment_writing import add_segmentation
from LungLobeMRLib.bridge.transforms import linear_to_world
from LungLobeMRLib.bridge.volume_nodes import add_volume_like, move_volume, world_grid
from LungLobeMRLib.logic.child_work import segment_series
from LungLobeMRLib.logic.doubt import add_doubt
from LungLobeMRLib.logic.node_results import INPUTS, add_lobe_table, refresh_result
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
) -> SceneJob:
    """Segment a copy of the voxels. The job gives a new node, so no edit is ever lost."""
    source, nodes = parts[0].node, [part.node for part in parts]
    if lungs is not None:
        check_same_patient(source, lungs, "The lung segmentation")
    options = {
        "lung_mask": None if lungs is None else lung_mask_of(lungs),
        "lung_only": lung_only,
        "models": list(map(Path, model_folders)),
    }
    series = [series for part in parts for series in part.in_world()]
    # The user may move or edit the volume meanwhile.
    placed, image_time = _placement(source), source.GetImageData().GetMTime()

    def add_result(result: Result) -> slicer.vtkMRMLSegmentationNode:
        labels, now, stack = result.labels, _placement(source), source
        if now is not None and placed is not None and not np.array_equal(now, placed):
            labels = move_volume(labels, now @ np.linalg.inv(placed))
        is_plain = len(parts) == len(parts[0].voxels) == 1 and placed is not None
        if not is_plain or source.GetImageData().GetMTime() != image_time:
            assert result.image is not None
            stack = add_volume_like(
                source, labels.with_voxels(result.image.voxels), "Segmented stack"
            )
            stack.SetAttribute(
                INSTANCE_UIDS, " ".join(find_used_instances(parts, result.frames)) or None
            )
            file_beside(stack, source)
        if len(parts) > 1:
            gathered = f"The stack was gathered from {len(parts)} separate slices."
            result = replace(result, notes=(gathered, *result.notes))
        return _add_nodes(replace(result, labels=labels), stack, [*nodes, lungs])

    return SceneJob(
        BackgroundJob("Segmenting", segment_series, series, frames, options), nodes, add_result
    )


def _placement(node: slicer.vtkMRMLScalarVolumeNode) -> np.ndarray | None:
    """Return the volume's index-to-world matrix, or None if it is warped."""
    return None if linear_to_world(node) is None else world_grid(node).affine


def _add_nodes(
    result: Result, stack: slicer.vtkMRMLScalarVolumeNode, inputs: list[slicer.vtkMRMLNode | None]
) -> slicer.vtkMRMLSegmentationNode:
    name = "Lung lobes" if result.anatomy.has_lobes else "Lungs"
    node = add_segmentation(stack.GetScene(), result.labels, result.anatomy, name, stack)
    file_beside(node, stack)
    if result.doubt is not None:
        add_doubt(node, result.labels.with_voxels(result.doubt.voxels))
    for given in inputs:
        if given is not None and given.GetScene():
            node.AddNodeReferenceID(INPUTS, given.GetID())
    store_record(node, result.to_record())
    add_lobe_table(node)
    refresh_result(node)
    return node
