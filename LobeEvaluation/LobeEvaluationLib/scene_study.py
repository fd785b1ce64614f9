"""The case in the scene, as `lobemr.evaluation` takes it. No Qt."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import slicer

from lobemr.anatomy.recognition import recognise_structure
from lobemr.errors import InputError
from lobemr.evaluation.evaluating import Case, Study
from lobemr.evaluation.lobe_masks import Masks, Segment, masks_from_labels, masks_from_segments
from lobemr.evaluation.mapping import UNSTATED, LabelMapping
from lobemr.images.orientation import coronal_grid
from LungLobeMRLib.bridge.segment_reading import LABELMAP, all_segments, masks_of, segmentation_grid
from LungLobeMRLib.bridge.volume_nodes import volume_of

CASE = "scene"


class SceneSource(NamedTuple):
    """A segmentation or a label map volume."""

    node: slicer.vtkMRMLNode | None
    mapping: LabelMapping = UNSTATED


def scene_study(reference: SceneSource, predictions: Sequence[SceneSource]) -> Study:
    """Copy the nodes' voxels into a study that a child process can evaluate."""
    nodes = [source.node for source in predictions if source.node is not None]
    if reference.node is None or not nodes:
        raise InputError("Choose a reference, and a segmentation to compare with it.")
    # A node's name may be the patient's, and these names reach the tables and the report.
    methods = [f"Method {row}" for row, source in enumerate(predictions, 1) if source.node]
    first, *others = (_masks_of(*each) for each in (reference, *predictions) if each.node)
    held = {method: partial(_itself, masks) for method, masks in zip(methods, others, strict=True)}
    return Study(tuple(methods), {CASE: Case(partial(_itself, first), dict(held))})


def _itself(masks: Masks) -> Masks:
    return masks


def _masks_of(node: slicer.vtkMRMLNode, mapping: LabelMapping) -> Masks:
    read = _from_segmentation if node.IsA("vtkMRMLSegmentationNode") else _from_label_map
    try:
        return read(node, mapping)
    except InputError as error:
        raise InputError(f"{node.GetName()}: {error}") from error


def _from_segmentation(node: slicer.vtkMRMLSegmentationNode, mapping: LabelMapping) -> Masks:
    segments = all_segments(node)
    if all(map(_is_blank, segments.values())):
        return masks_from_segments([], coronal_grid((1, 1, 1), (1, 1, 1)))
    grid = segmentation_grid(node)

    def mask(key: str) -> np.ndarray:
        return masks_of(node, [key], grid)[key]

    named = [
        Segment(s.GetName(), s.GetTerminology(), partial(mask, k)) for k, s in segments.items()
    ]
    return masks_from_segments(named, grid, mapping)


def _is_blank(segment: slicer.vtkSegment) -> bool:
    layer = segment.GetRepresentation(LABELMAP)
    return layer is not None and layer.IsEmpty()


def _from_label_map(node: slicer.vtkMRMLLabelMapVolumeNode, mapping: LabelMapping) -> Masks:
    labels = volume_of(node)
    colours = node.GetDisplayNode() and node.GetDisplayNode().GetColorNode()
    if colours and not mapping.meanings:
        # Slicer numbers exported segments by their order, and keeps their names with the colours.
        named = [
            Segment(colours.GetColorName(int(value)), "", partial(np.equal, labels.voxels, value))
            for value in np.unique(labels.voxels[labels.voxels > 0])
        ]
        if any(recognise_structure(segment.name) for segment in named):
            return masks_from_segments(named, labels.grid)
    return masks_from_labels(labels, mapping)
