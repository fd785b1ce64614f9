"""Working the Segment Editor with the mouse."""

import sys
from pathlib import Path

import numpy as np
import qt
import slicer
from driving import SlicerTest, logged_errors, pause

sys.path.append(str(Path(__file__).parents[1]))


class CleanLogTest(SlicerTest):
    """Fails if anything is logged as an error."""

    def setUp(self):
        super().setUp()
        # Slicer itself logs one on closing a scene that has two segmentations in the editor.
        pause(0.05)
        slicer.app.errorLogModel().clear()
        slicer.app.layoutManager().setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)

    def tearDown(self):
        pause(0.05)
        self.assertEqual(logged_errors(), [])


def editor():
    return slicer.util.getModuleWidget("SegmentEditor").editor


def options():
    return editor().effectByName("Fissure").self().options


def look_at(ras, view="Green", field_mm=330):
    widget = slicer.app.layoutManager().sliceWidget(view)
    node = widget.mrmlSliceNode()
    width, height, _ = node.GetDimensions()
    scale = field_mm / min(width, height)
    node.SetFieldOfView(width * scale, height * scale, node.GetFieldOfView()[2])
    node.JumpSliceByOffsetting(*ras)
    pause(0.05)
    return widget


def drag(path, view="Green", midway=lambda: None):
    """Send Qt's own mouse events along RAS positions, with the left button held."""
    widget = look_at(path[0], view)
    canvas = widget.sliceView().VTKWidget()
    left, none = qt.Qt.LeftButton, qt.Qt.NoButton

    def send(kind, ras, button, held):
        # Aim anew each time: the Data Probe's text can widen the panel, which moves the views.
        to_ras = slicer.util.arrayFromVTKMatrix(widget.mrmlSliceNode().GetXYToRAS())
        pixel = np.rint(np.linalg.solve(to_ras, [*ras, 1]))
        at = qt.QPointF(pixel[0], canvas.height - 1 - pixel[1])
        qt.QApplication.sendEvent(canvas, qt.QMouseEvent(kind, at, button, held, qt.Qt.NoModifier))

    send(qt.QEvent.MouseMove, path[0], none, none)
    send(qt.QEvent.MouseButtonPress, path[0], left, left)
    for number, ras in enumerate(path[1:]):
        if number == len(path) // 2:
            midway()
        send(qt.QEvent.MouseMove, ras, none, left)
    send(qt.QEvent.MouseButtonRelease, path[-1], left, none)
    pause(0.05)


def draw(fissure, path, view="Green"):
    options().mode_buttons[fissure.key].click()
    drag(path, view)
