"""The module for scripts. It imports late, so that Slicer starts quickly."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from PseudoMRSynthLib.synth_parameters import PseudoMRSynthParameterNode

if TYPE_CHECKING:
    from PseudoMRSynthLib.preview import Preview


class PseudoMRSynthLogic(ScriptedLoadableModuleLogic):
    """Each method does what a button does, but waits for the result and installs nothing."""

    def getParameterNode(self) -> PseudoMRSynthParameterNode:
        return PseudoMRSynthParameterNode(super().getParameterNode())

    def label(
        self,
        ct: slicer.vtkMRMLScalarVolumeNode,
        labeller: str = "lungmask",
        weights: Sequence[Path | str] = (),
    ) -> slicer.vtkMRMLSegmentationNode:
        """`labeller` is "lungmask" or "model"; `weights` are its files or its folder."""
        from PseudoMRSynthLib.slow_steps import labelling

        return labelling(ct, labeller, [Path(path) for path in weights]).finish()

    def preview(
        self,
        ct: slicer.vtkMRMLScalarVolumeNode,
        lobes: slicer.vtkMRMLDisplayableNode,
        thickness_mm: float = 12,
        sigma: float = 1,
    ) -> "Preview":
        """Its `image` and `lobes` are new nodes."""
        from lobemr.segmentation.masked_pictures import CHILD_LUNG_AREA_CM2
        from lobemr.synthesis.pusterla.variants import Variant
        from PseudoMRSynthLib.chest import Chest
        from PseudoMRSynthLib.slow_steps import previewing

        variant = Variant(thickness_mm, sigma)
        preview = previewing(Chest(ct, lobes), CHILD_LUNG_AREA_CM2).finish()
        preview.draw(variant)
        return preview
