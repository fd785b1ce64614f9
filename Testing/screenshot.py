"""Retakes docs/images/segment-lobes.png from an exam, with the shipped models.

    python Testing/screenshot.py EXAM_FILE

It starts the Slicer that `SLICER` names or that is on PATH.
"""

import sys
import unittest
from pathlib import Path

TESTING = Path(__file__).resolve().parent
PICTURE = TESTING.parent / "docs" / "images" / "segment-lobes.png"
sys.path[:0] = [str(TESTING), str(TESTING / "in_slicer")]


def take(exam):
    import qt
    import slicer
    from driving import pause
    from panel_driving import PanelTest
    from PIL import Image

    from LungLobeMRLib.logic.exam_nodes import rename_exam
    from LungLobeMRLib.panel.reader_row import READER_SETTING

    class Screenshot(PanelTest):
        def runTest(self):
            window = slicer.util.mainWindow()
            slicer.util.setPythonConsoleVisible(False)
            rename_exam(self.open(exam, "openFile"), "SIMULATED")
            qt.QSettings().setValue(READER_SETTING, "")
            self.panel.refresh()
            pause(3)
            slicer.util.forceRenderAllViews()
            window.grab().save(str(self.folder / "window.png"))
            with Image.open(self.folder / "window.png") as picture:
                picture.convert("RGB").save(PICTURE, optimize=True)

    return unittest.TextTestRunner(stream=sys.stdout).run(Screenshot()).wasSuccessful()


if __name__ == "__main__":
    from run_in_slicer import launch, running_in_slicer

    if running_in_slicer():
        sys.modules["slicer"].util.exit(0 if take(sys.argv[1]) else 1)
    else:
        sys.exit(launch(Path(__file__), Path(sys.argv[1]).resolve()))
