"""The panel's settings, which are saved with the scene under these names."""

from typing import Annotated

from slicer import vtkMRMLScalarVolumeNode, vtkMRMLSegmentationNode
from slicer.parameterNodeWrapper import WithinRange, parameterNodeWrapper

from lobemr.segmentation.models import DEFAULT_CLUSTERS, SFCM_CLUSTERS


@parameterNodeWrapper
class LungLobeMRParameterNode:
    inputVolume: vtkMRMLScalarVolumeNode
    # As typed: "", "40" or "40, 52, 47".
    frames: str = ""
    lungSegmentation: vtkMRMLSegmentationNode
    result: vtkMRMLSegmentationNode
    showDoubt: bool = False
    # The tab that is open, and which of the result's other scans it shows.
    mode: str = "maps"
    mapLabel: str = ""

    modelFolder: str = ""
    useFuzzyCMeans: bool = False
    clusters: Annotated[int, WithinRange(SFCM_CLUSTERS[0], SFCM_CLUSTERS[-1])] = DEFAULT_CLUSTERS
