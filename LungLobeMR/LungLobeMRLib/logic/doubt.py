"""Where a fissure is a guess, as a label map that the slice views can lay over the lobes."""

import numpy as np
import slicer

from lobemr.images.volume import Volume
from LungLobeMRLib.bridge.dicom_database import file_beside
from LungLobeMRLib.bridge.volume_nodes import add_volume_like

# The colour sets in at the first percentage, and is strongest at an even chance.
_FAINTEST, _STRONGEST = 10, 50
_RED, _OPACITY = (1.0, 0.1, 0.1), 0.9
_DOUBT = "LungLobeMR.Doubt"


def doubt_of(node: slicer.vtkMRMLSegmentationNode) -> slicer.vtkMRMLLabelMapVolumeNode | None:
    return node.GetNodeReference(_DOUBT)


def is_doubt(volume: slicer.vtkMRMLNode | None) -> bool:
    return bool(volume and volume.GetAttribute(_DOUBT))


def add_doubt(node: slicer.vtkMRMLSegmentationNode, percent: Volume) -> None:
    """Add the doubt as a label map, which the selectors for images pass over."""
    doubt = add_volume_like(node, percent, f"{node.GetName()} doubt", "vtkMRMLLabelMapVolumeNode")
    doubt.SetAttribute(_DOUBT, "1")
    doubt.GetDisplayNode().SetAndObserveColorNodeID(_colours(node.GetScene()).GetID())
    node.SetNodeReferenceID(_DOUBT, doubt.GetID())
    file_beside(doubt, node)


def _colours(scene: slicer.vtkMRMLScene) -> slicer.vtkMRMLColorTableNode:
    if found := next(filter(is_doubt, scene.GetNodesByClass("vtkMRMLColorTableNode")), None):
        return found
    table = scene.AddNewNodeByClass("vtkMRMLColorTableNode", "Doubt colours")
    table.SetAttribute(_DOUBT, "1")
    table.SetTypeToUser()
    # Slicer's Save dialog leaves hidden nodes out.
    table.HideFromEditorsOff()
    table.SetNumberOfColors(101)
    for percent in range(101):
        opacity = np.interp(percent, [_FAINTEST, _STRONGEST], [0, _OPACITY])
        table.SetColor(percent, f"{percent} percent doubt", *_RED, opacity)
    return table
