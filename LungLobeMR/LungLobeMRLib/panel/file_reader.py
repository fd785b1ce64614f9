"""Lets Add Data and drag-and-drop load a 4D NIfTI, which Slicer cannot do, as a sequence."""

from pathlib import Path

import slicer
import vtk
from slicer.i18n import tr as _

from lobemr.errors import InputError

_ENDINGS = (".nii.gz", ".nii", ".nrrd", ".nhdr", ".mha", ".mhd")
# Slicer's own readers give a file that they know by its ending less than 0.6.
_CONFIDENCE = 0.7


class LungLobeMRFileReader:
    """A reader that Slicer finds by this name. It imports late, for a quick start."""

    def __init__(self, parent: "slicer.qSlicerScriptedFileReader") -> None:
        self.parent = parent

    def description(self) -> str:
        return _("Time series (LungLobeMR)")

    def fileType(self) -> str:
        return "LungLobeMRTimeSeries"

    def extensions(self) -> list[str]:
        return [f"{self.description()} ({' '.join(f'*{ending}' for ending in _ENDINGS)})"]

    def canLoadFileConfidence(self, name: str) -> float:
        if not name.lower().endswith(_ENDINGS):
            return 0.0
        from lobemr.images.image_files import slicer_misreads

        try:
            return _CONFIDENCE if slicer_misreads(Path(name)) else 0.0
        except (InputError, OSError):
            return 0.0

    def load(self, properties: dict[str, str]) -> bool:
        from lobemr.images.image_files import read_series
        from lobemr.labels.sidecar import split_ending
        from LungLobeMRLib.bridge.node_frames import add_sequence
        from LungLobeMRLib.panel.views import show_volume

        path = Path(properties["fileName"])
        try:
            series = read_series(path)
        except (InputError, OSError) as error:
            self.parent.userMessages().AddMessage(vtk.vtkCommand.ErrorEvent, str(error))
            return False
        volume = add_sequence(slicer.mrmlScene, series, split_ending(path)[0])
        show_volume(volume)
        self.parent.loadedNodes = [volume.GetID()]
        return True
