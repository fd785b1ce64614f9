"""A result's record, kept on its segmentation node so that it is saved with the scene."""

import hashlib
import json
from typing import Any

import numpy as np
import slicer

from LungLobeMRLib.bridge.segment_reading import masks_of, segment_ids, segmentation_grid

RECORD = "LungLobeMR.Record"
_AS_SEGMENTED = "LungLobeMR.FingerprintAsSegmented"


def record_of(node: slicer.vtkMRMLSegmentationNode) -> dict[str, Any] | None:
    """Return the node's record, or None unless this extension made the node."""
    text = node.GetAttribute(RECORD)
    return json.loads(text) if text else None


def store_record(node: slicer.vtkMRMLSegmentationNode, record: dict[str, Any]) -> None:
    node.SetAttribute(RECORD, json.dumps(record))


def mark_lobes(node: slicer.vtkMRMLSegmentationNode, *, edited: bool) -> None:
    """Note for `is_edited` whether the segments are now as the models gave them."""
    node.SetAttribute(_AS_SEGMENTED, "unknown" if edited else hash_segments(node))


def is_edited(node: slicer.vtkMRMLSegmentationNode) -> bool:
    """Whether the lungs or lobes differ from what the models gave. Undo makes it false again."""
    return hash_segments(node) != node.GetAttribute(_AS_SEGMENTED)


def hash_segments(node: slicer.vtkMRMLSegmentationNode) -> str:
    """Hash the lungs' and lobes' voxels. Saving, recolouring and moving change nothing."""
    ids = segment_ids(node)
    masks = masks_of(node, ids.values(), segmentation_grid(node))
    digest = hashlib.sha256()
    for structure in sorted(ids, key=lambda each: each.key):
        digest.update(structure.key.encode())
        digest.update(np.packbits(masks[ids[structure]]).tobytes())
    return digest.hexdigest()
