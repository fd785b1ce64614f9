"""Opening the Segment Editor ready to draw fissures."""

import slicer

from lobemr.errors import InputError
from LungLobeMRLib.fissures.effect_setup import EFFECT_NAME, register_effect
from LungLobeMRLib.fissures.lobe_segments import keep_own_grid
from LungLobeMRLib.fissures.options import AUTOMATIC, OPENED_BY


def open_fissure_editor(
    segmentation_node: slicer.vtkMRMLSegmentationNode,
    volume_node: slicer.vtkMRMLScalarVolumeNode | None,
) -> None:
    """Show `segmentation_node` over `volume_node`, with the Fissure effect chosen."""
    if volume_node is None:
        raise InputError("The Segment Editor needs the image that was segmented. Load it first.")
    register_effect()
    keep_own_grid(segmentation_node)
    segmentation_node.CreateDefaultDisplayNodes()
    segmentation_node.SetDisplayVisibility(True)
    opener = slicer.util.selectedModule()
    slicer.util.selectModule("SegmentEditor")
    editor = slicer.util.getModuleWidget("SegmentEditor").editor
    editor.setSegmentationNode(segmentation_node)
    editor.setSourceVolumeNode(volume_node)
    # This way Paint moves voxels from lobe to lobe and never leaves one in two.
    settings = editor.mrmlSegmentEditorNode()
    settings.SetOverwriteMode(settings.OverwriteAllSegments)
    slicer.util.setSliceViewerLayers(background=volume_node)
    editor.rotateSliceViewsToSegmentation()
    editor.effectByName(EFFECT_NAME).setParameter("Fissure", AUTOMATIC)
    if opener != "SegmentEditor":
        editor.effectByName(EFFECT_NAME).setParameter(OPENED_BY, opener)
    editor.setActiveEffectByName(EFFECT_NAME)
