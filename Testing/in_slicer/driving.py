"""What every test in the application needs: a clean scene, waiting, and screenshots."""

import os
import sys
import tempfile
import time
import unittest
from pathlib import Path
from unittest import mock

import qt
import slicer

# What a 1366 × 768 screen leaves between a title bar and a task bar.
LAPTOP_WINDOW = 1366, 700


class SlicerTest(unittest.TestCase):
    """Starts from an empty scene, with a scratch `folder`.

    Qt and VTK only print an exception raised in a slot or an observer; here it fails the test.
    """

    def setUp(self):
        slicer.mrmlScene.Clear()
        slicer.util.mainWindow().resize(*LAPTOP_WINDOW)
        pause(0.05)  # Entries reach the log through the event loop.
        slicer.app.errorLogModel().clear()
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        uncaught = []
        self.enterContext(mock.patch.object(sys, "excepthook", lambda *e: uncaught.append(e[1])))
        self.addCleanup(self._raise_first, uncaught)

    @staticmethod
    def _raise_first(errors):
        if errors:
            raise errors[0]


def pause(seconds):
    """Let the event loop run."""
    loop = qt.QEventLoop()
    qt.QTimer.singleShot(round(seconds * 1000), loop.quit)
    loop.exec_()


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError(f"Still waiting after {seconds} s.")
        pause(0.05)


def logged_errors():
    """What turns the icon in Slicer's status bar red, since the test began."""
    pause(0.2)
    log = slicer.app.errorLogModel()
    # The model's columns are time, thread, level, origin and description.
    return [
        log.logEntryDescription(row)
        for row in range(log.rowCount())
        if log.data(log.index(row, 2)) in ("Error", "Critical", "Fatal")
    ]


def is_in_view(widget):
    """Whether all of a widget shows in the window, with no scrolling."""
    pause(0.05)
    shown = widget.visibleRegion().boundingRect()
    return widget.visible and (shown.width(), shown.height()) == (widget.width, widget.height)


def click_with_mouse(widget, spot=None):
    """Press and release on whatever lies on top at the widget's place."""
    window = widget.window()
    spot = spot or qt.QPoint(10, widget.height // 2)
    assert window.childAt(widget.mapTo(window, spot)) == widget, f"{widget.objectName} is covered"
    left = qt.Qt.LeftButton
    for kind, held in (
        (qt.QEvent.MouseButtonPress, left),
        (qt.QEvent.MouseButtonRelease, qt.Qt.NoButton),
    ):
        slicer.app.sendEvent(
            widget, qt.QMouseEvent(kind, qt.QPointF(spot), left, held, qt.Qt.NoModifier)
        )


def open_module(name):
    """Show the module, and return its Python widget."""
    slicer.util.selectModule(name)
    return slicer.util.getModuleWidget(name)


def screenshot(name, widget=None):
    """Save the window or `widget` as NAME.png in the folder LOBEMR_SCREENSHOTS, if that is set."""
    if folder := os.environ.get("LOBEMR_SCREENSHOTS"):
        Path(folder).mkdir(parents=True, exist_ok=True)
        pause(0.3)
        slicer.util.forceRenderAllViews()
        (widget or slicer.util.mainWindow()).grab().save(str(Path(folder) / f"{name}.png"))
