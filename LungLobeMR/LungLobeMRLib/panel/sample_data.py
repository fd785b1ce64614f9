"""The synthetic exam and study as entries in Slicer's Sample Data module. Nothing is downloaded."""

from pathlib import Path

import slicer

SAMPLE_NAME, STUDY_NAME = "Synthetic chest MR", "Synthetic study"
_THUMBNAIL = Path(__file__).parents[2] / "Resources" / "Icons" / "LungLobeMR.png"


def register_sample() -> None:
    # A custom Slicer may come without the module.
    if hasattr(slicer.modules, "sampledata"):
        from SampleData import SampleDataLogic

        for name, load in {SAMPLE_NAME: load_sample, STUDY_NAME: _open_sample_study}.items():
            SampleDataLogic.registerCustomSampleDataSource(
                category="LungLobeMR",
                sampleName=name,
                uris=[],
                fileNames=[],
                thumbnailFileName=str(_THUMBNAIL),
                customDownloader=lambda _source, load=load: load(),
            )


def _open_sample_study() -> None:
    slicer.util.selectModule("LungLobeMR")
    slicer.util.getModuleWidget("LungLobeMR").panel.study.open_sample()


def load_sample() -> slicer.vtkMRMLScalarVolumeNode:
    """Add the synthetic time series and its true perfusion, and show the first."""
    # Imported late, so that Slicer's start-up does not wait for scipy.
    from lobemr.phantom.breathing import breathing_exam
    from LungLobeMRLib.bridge.node_frames import add_sequence
    from LungLobeMRLib.bridge.volume_nodes import add_volume
    from LungLobeMRLib.logic.exam_state import ExamState
    from LungLobeMRLib.panel.view_contents import Look
    from LungLobeMRLib.panel.views import show

    with slicer.util.WaitCursor():
        exam = breathing_exam(pixels=128, frames=80)
        add_volume(slicer.mrmlScene, exam.perfusion, "Synthetic perfusion")
        volume = add_sequence(slicer.mrmlScene, exam.series, "Synthetic exam")
        show(volume, ExamState(), Look())
    return volume
