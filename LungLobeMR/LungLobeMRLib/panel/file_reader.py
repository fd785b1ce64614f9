"""Lets Add Data and drag-and-drop open exam folders, results, and files that Slicer misreads."""

from pathlib import Path

import qt
import slicer
import vtk
from slicer.i18n import tr as _

from lobemr.errors import InputError, user_message

_ENDINGS = (".nii.gz", ".nii", ".nrrd", ".nhdr", ".mha", ".mhd")
# Slicer's own readers give a file that they know by its ending less than 0.6.
_CONFIDENCE = 0.7


class LungLobeMRFileReader:
    """A reader that Slicer finds by this name. It imports late, for a quick start."""

    def __init__(self, parent: "slicer.qSlicerScriptedFileReader") -> None:
        self.parent = parent

    def description(self) -> str:
        return _("Time series or lobes (LungLobeMR)")

    def fileType(self) -> str:
        return "LungLobeMRTimeSeries"

    def extensions(self) -> list[str]:
        return [f"{self.description()} ({' '.join(f'*{ending}' for ending in _ENDINGS)})"]

    def canLoadFileConfidence(self, name: str) -> float:
        if not name.lower().endswith(_ENDINGS):
            return 0.0
        from lobemr.images.image_files import slicer_misreads
        from lobemr.labels.sidecar import find_record

        try:
            return _CONFIDENCE if find_record(Path(name)) or slicer_misreads(Path(name)) else 0.0
        except ImportError:
            # The panel has yet to install what reads them.
            return 0.0
        except (InputError, OSError) as error:
            # Slicer would fill a cut file with zeros. What else we refuse may suit other modules.
            return _CONFIDENCE if "truncated" in str(error) else 0.0

    def load(self, properties: dict[str, str]) -> bool:
        from lobemr.images.image_files import read_series
        from lobemr.labels.sidecar import find_record, split_ending
        from LungLobeMRLib.bridge.node_frames import add_sequence
        from LungLobeMRLib.bridge.volume_nodes import add_volume
        from LungLobeMRLib.logic.exam_nodes import exam_of
        from LungLobeMRLib.logic.exam_state import state_of
        from LungLobeMRLib.logic.opening import open_result
        from LungLobeMRLib.panel.view_contents import Look
        from LungLobeMRLib.panel.views import show, shown_volume

        path = Path(properties["fileName"])
        try:
            if find_record(path):
                node = open_result(slicer.mrmlScene, path, shown_volume())
                show(exam_of(node), state_of(node), Look())
            else:
                series, name = read_series(path), split_ending(path)[0]
                node = (
                    add_sequence(slicer.mrmlScene, series, name)
                    if series.frame_count > 1
                    else add_volume(slicer.mrmlScene, series.frame(0), name)
                )
                show(node, state_of(None), Look())
        except Exception as error:
            if (text := user_message(error)) is None:
                raise
            self.parent.userMessages().AddMessage(vtk.vtkCommand.ErrorEvent, text)
            return False
        self.parent.loadedNodes = [node.GetID()]
        return True


class LungLobeMRFileDialog:
    """Takes a folder that is dropped on Slicer's window. Slicer finds it by this name."""

    def __init__(self, parent: "slicer.qSlicerScriptedFileDialog") -> None:
        self.parent = parent
        parent.fileType = "LungLobeMRExam"
        parent.description = _("Open exam in LungLobeMR")
        parent.action = slicer.qSlicerFileDialog.Read

    def isMimeDataAccepted(self) -> None:
        self._path = dropped_path(self.parent.mimeData())
        self.parent.acceptMimeData(bool(self._path and self._path.is_dir()))

    def dropEvent(self) -> None:
        # The program that the folder came from waits until this returns.
        qt.QTimer.singleShot(0, self._open)

    def execDialog(self) -> None:
        """Do nothing: the panel has its own Open button."""

    def _open(self) -> None:
        slicer.util.selectModule("LungLobeMR")
        slicer.util.getModuleWidget("LungLobeMR").panel.exam.open(self._path)


def dropped_path(data: qt.QMimeData) -> Path | None:
    """Return the file or folder that is being dragged, unless there are none or several."""
    names = [url.toLocalFile() for url in data.urls()]
    return Path(names[0]) if len(names) == 1 and names[0] else None
