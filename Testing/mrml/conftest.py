import pytest


@pytest.fixture
def scene():
    """An empty MRML scene, with the node classes and converters of Slicer's modules."""
    import slicer

    scene = slicer.vtkMRMLScene()
    logics = [slicer.vtkSlicerSegmentationsModuleLogic(), slicer.vtkSlicerSequencesLogic()]
    for logic in logics:
        logic.SetMRMLScene(scene)
    yield scene
    scene.Clear(True)
