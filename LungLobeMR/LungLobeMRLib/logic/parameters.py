"""The panel's settings, which are saved with the scene under these names."""

from typing import Annotated

from slicer import vtkMRMLScalarVolumeNode, vtkMRMLSegmentationNode
from slicer.parameterNodeWrapper import Choice, WithinRange, parameterNodeWrapper

from lobemr.segmentation.models import DEFAULT_CLUSTERS, SFCM_CLUSTERS


@parameterNodeWrapper
class LungLobeMRParameterNode:
    inputVolume: vtkMRMLScalarVolumeNode
    # As typed: "", "40" or "40, 52, 47".
    frames: str = ""
    lungSegmentation: vtkMRMLSegmentationNode
    result: vtkMRMLSegmentationNode
    showDoubt: bool = False

    mapVolume: vtkMRMLScalarVolumeNode
    mapLabel: str = ""
    countDefects: bool = False
    defectRule: Annotated[
        str, Choice(["healthy", "median", "basel", "preful", "xenon", "absolute"])
    ] = "healthy"
    defectDirection: Annotated[str, Choice(["below", "above"])] = "below"
    defectThreshold: Annotated[float, WithinRange(-1e6, 1e6)] = 60.0
    defectReference: Annotated[str, Choice(["lung", "slice"])] = "lung"

    alwaysAskForSlices: bool = False
    modelFolder: str = ""
    useFuzzyCMeans: bool = False
    clusters: Annotated[int, WithinRange(SFCM_CLUSTERS[0], SFCM_CLUSTERS[-1])] = DEFAULT_CLUSTERS
