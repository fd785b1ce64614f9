"""The panel's settings, which are saved with the scene under these names.

Folders and the labeller are not among them, so that they outlast each CT's scene.
"""

from typing import TYPE_CHECKING, Annotated, Any

from slicer import vtkMRMLDisplayableNode, vtkMRMLScalarVolumeNode
from slicer.parameterNodeWrapper import WithinRange, parameterNodeWrapper

from lobemr.synthesis.pusterla.variants import SIGMA_RANGE, THICKNESS_RANGE_MM


@parameterNodeWrapper
class PseudoMRSynthParameterNode:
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
