"""The generated exam as an entry in Slicer's Sample Data module. Nothing is downloaded."""

from pathlib import Path

import slicer

SAMPLE_NAME = "Generated chest MR"
_THUMBNAIL = Path(__file__).parents[1] / "Resources" / "Icons" / "LungLobeMR.png"


def register_sample() -> None:
    # A custom Slicer may come without the module.
    if hasattr(slicer.modules, "sampledata"):
        from SampleData import SampleDataLogic

        SampleDataLogic.registerCustomSampleDataSource(
            category="LungLobeMR",
            sampleName=SAMPLE_NAME,
            uris=[],
            fileNames=[],
            thumbnailFileName=str(_THUMBNAIL),
            customDownloader=lambda _source: load_sample(),
        )


def load_sample() -> None:
    """Show it, which also makes it the volume that the panel offers."""
    # Imported late, so that Slicer's start-up does not wait for scipy.
    from LungLobeMRLib.bridge.sample_exam import add_sample_exam
    from LungLobeMRLib.panel.views import show_volume

    with slicer.util.tryWithErrorDisplay(waitCursor=True):
        show_volume(add_sample_exam(slicer.mrmlScene))
