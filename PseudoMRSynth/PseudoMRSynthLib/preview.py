"""The nodes that show one CT's pseudo-MR."""

import numpy as np
import slicer

from lobemr.anatomy.structures import LOBES
from lobemr.synthesis.ct.synthesiser import AnyVariant, Synthesiser
from lobemr.synthesis.pusterla.preparation import PreparedCt
from LungLobeMRLib.bridge.volume_nodes import add_volume, set_volume
from PseudoMRSynthLib.scene_chest import Chest, state_of

# A fifth of the slices that are saved, so that the picture keeps up with a slider.
STEP_MM = 10.0
_COLOURS = "PseudoMRSynth lobes"


class Preview:
    """A pseudo-MR and its lobes in the scene. `state` is the chest's when it was read."""

    def __init__(self, chest: Chest, state: object, prepared: PreparedCt) -> None:
        self.chest, self.prepared, self._state = chest, prepared, state
        self._scene = chest.ct.GetScene()
        self._synthesiser = Synthesiser(prepared, STEP_MM)
        self.variant: AnyVariant | None = None
        self.image: slicer.vtkMRMLScalarVolumeNode = None
        self.lobes: slicer.vtkMRMLLabelMapVolumeNode = None
        self._as_drawn: dict[slicer.vtkMRMLNode, object] = {}

    @property
    def is_stale(self) -> bool:
        return self.chest.state != self._state

    def draw(self, variant: AnyVariant) -> None:
        """Draw into the same two nodes, unless the user has removed or changed one."""
        if variant == self.variant and all(map(self._is_untouched, self._as_drawn)):
            return
        image, lobes = self._synthesiser.stack(variant)
        if self._is_untouched(self.image):
            set_volume(self.image, image)
        else:
            self.image = add_volume(self._scene, image, "Pseudo-MR")
            # Between two thick slices, interpolation would show a blur that neither has.
            self.image.GetDisplayNode().SetInterpolate(False)
        display = self.image.GetDisplayNode()
        display.SetAutoWindowLevel(False)
        display.SetWindowLevelMinMax(0, float(np.percentile(image.voxels[:, ::2, ::2], 99.9)))
        if self._is_untouched(self.lobes):
            set_volume(self.lobes, lobes)
        else:
            kind = "vtkMRMLLabelMapVolumeNode"
            self.lobes = add_volume(self._scene, lobes, "Pseudo-MR lobes", kind)
            self.lobes.GetDisplayNode().SetAndObserveColorNodeID(_colours(self._scene).GetID())
            self.lobes.GetDisplayNode().SetSliceIntersectionThickness(2)
        self.variant = variant
        self._as_drawn = {node: state_of(node) for node in (self.image, self.lobes)}

    def remove(self) -> None:
        for node in filter(self._is_untouched, self._as_drawn):
            self._scene.RemoveNode(node)

    def _is_untouched(self, node: slicer.vtkMRMLNode | None) -> bool:
        return (
            node is not None
            and node.GetScene() is not None
            and state_of(node) == self._as_drawn[node]
        )


def _colours(scene: slicer.vtkMRMLScene) -> slicer.vtkMRMLColorTableNode:
    if table := scene.GetFirstNode(_COLOURS, "vtkMRMLColorTableNode"):
        return table
    table = scene.AddNewNodeByClass("vtkMRMLColorTableNode", _COLOURS)
    table.SetTypeToUser()
    table.SetNumberOfColors(len(LOBES) + 1)
    table.SetColor(0, "Background", 0, 0, 0, 0)
    for lobe in LOBES:
        table.SetColor(lobe.label, lobe.name, *(part / 255 for part in lobe.colour), 1)
    return table
