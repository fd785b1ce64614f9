"""The module's settings, and its logic for scripts. Late imports keep Slicer's start quick."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import slicer
from slicer import vtkMRMLDisplayableNode, vtkMRMLScalarVolumeNode
from slicer.parameterNodeWrapper import WithinRange, parameterNodeWrapper
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from lobemr.synthesis.pusterla.variants import SIGMA_RANGE, THICKNESS_RANGE_MM

if TYPE_CHECKING:
    from PseudoMRSynthLib.preview import Preview


@parameterNodeWrapper
class PseudoMRSynthParameterNode:
    """Saved with the scene. Folders and the labeller are not, so that they outlast each CT."""

    ctVolume: vtkMRMLScalarVolumeNode
    # A segmentation or a volume. A union of the two cannot be read once its node is deleted.
    lobes: vtkMRMLDisplayableNode

    thickness: Annotated[float, WithinRange(*THICKNESS_RANGE_MM)] = 12.0
    sigma: Annotated[float, WithinRange(*SIGMA_RANGE)] = 1.0
    randomContrast: bool = False
    seed: Annotated[int, WithinRange(0, 9999)] = 0

    if TYPE_CHECKING:
        # What the decorator adds.
        def __init__(self, node: object) -> None: ...
        def __getattr__(self, name: str) -> Any: ...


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
        """Label a CT with "lungmask" or "model". `weights` are its files or its folder."""
        from PseudoMRSynthLib.slow_steps import start_labelling

        return start_labelling(ct, labeller, [Path(path) for path in weights]).result()

    def preview(
        self,
        ct: slicer.vtkMRMLScalarVolumeNode,
        lobes: slicer.vtkMRMLDisplayableNode,
        thickness_mm: float = 12,
        sigma: float = 1,
    ) -> "Preview":
        """Draw a pseudo-MR. The result's `image` and `lobes` are new nodes."""
        from lobemr.segmentation.masked_pictures import CHILD_LUNG_AREA_CM2
        from lobemr.synthesis.pusterla.variants import Variant
        from PseudoMRSynthLib.scene_chest import Chest
        from PseudoMRSynthLib.slow_steps import start_previewing

        variant = Variant(thickness_mm, sigma)
        preview = start_previewing(Chest(ct, lobes), CHILD_LUNG_AREA_CM2).result()
        preview.draw(variant)
        return preview
