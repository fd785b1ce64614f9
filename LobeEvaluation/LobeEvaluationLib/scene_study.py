"""The case in the scene, as `lobemr.evaluation` takes it. No Qt."""

from collections.abc import Sequence
from copy import copy
from functools import partial
from typing import NamedTuple

import slicer

from lobemr.anatomy.anatomy import Anatomy
from lobemr.errors import InputError
from lobemr.evaluation.evaluating import Readers, Study
from lobemr.evaluation.lobe_masks import Masks, masks_of
from lobemr.images.orientation import coronal_grid
from lobemr.labels.label_mapping import UNSTATED, LabelMapping
from lobemr.labels.parts import Parts
from LungLobeMRLib.bridge.node_records import is_edited, record_of
from LungLobeMRLib.bridge.segment_reading import LABELMAP, all_segments, parts_of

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
    # The child process cannot import this file, so `copy` stands for a reader of each.
    held = {method: partial(copy, masks) for method, masks in zip(methods, others, strict=True)}
    return Study(tuple(methods), {CASE: Readers(partial(copy, first), dict(held))})


def _masks_of(node: slicer.vtkMRMLNode, mapping: LabelMapping) -> Masks:
    is_segmentation = node.IsA("vtkMRMLSegmentationNode")
    if is_segmentation and all(map(_is_blank, all_segments(node).values())):
        return masks_of(Parts(coronal_grid((1, 1, 1), (1, 1, 1)), {}))
    record = record_of(node) if is_segmentation else None
    edited = is_edited(node) if record else None
    try:
        return masks_of(
            parts_of(node, mapping), edited=edited, recorded=Anatomy.from_record(record or {})
        )
    except InputError as error:
        raise InputError(f"{node.GetName()}: {error}") from error


def _is_blank(segment: slicer.vtkSegment) -> bool:
    layer = segment.GetRepresentation(LABELMAP)
    return layer is not None and layer.IsEmpty()
