"""Using the LungLobeMR panel as a person does, by its controls."""

import numpy as np
import pydicom
import qt
import slicer
from DICOMLib import DICOMUtils
from driving import SlicerTest, click_with_mouse, is_in_view, open_module, wait_until

from lobemr.evaluation.metrics import dice
from lobemr.exams.reading import read_exam
from lobemr.images.resample import same_voxels_on
from lobemr.phantom import chest
from LungLobeMRLib.bridge.segment_reading import labels_of
from LungLobeMRLib.bridge.volume_nodes import add_volume, volume_of
from LungLobeMRLib.logic.exam_nodes import stack_of


class PanelTest(SlicerTest):
    def setUp(self):
        super().setUp()
        self.widget = open_module("LungLobeMR")

    @property
    def settings(self):
        return self.widget.logic.getParameterNode()

    def control(self, name):
        return slicer.util.findChild(self.widget.parent, name)

    def text(self, name):
        return self.control(name).text

    def add_chest(self, **options):
        self.chest = chest(pixels=96, **options)
        volume = add_volume(slicer.mrmlScene, self.chest.image, "MR")
        self.control("inputVolume").setCurrentNode(volume)
        return volume

    def click(self, name):
        self.assertTrue(self.control(name).enabled, f"{name} is disabled")
        self.control(name).click()

    def press(self, name, answer=None):
        """Click with the mouse on a control that must be in view without scrolling."""
        self.assertTrue(self.control(name).enabled, f"{name} is disabled")
        self.assertTrue(is_in_view(self.control(name)), f"{name} is not in view")
        if answer:
            answer_next_dialog(answer)
        click_with_mouse(self.control(name))

    def pick(self, name):
        """Choose an entry of a button's menu."""
        self.widget.parent.findChild("QAction", name).trigger()

    def cells(self, name):
        """A table's texts, by the first cell of each row and by heading."""
        table = self.control(name)
        headings = [table.horizontalHeaderItem(n).text() for n in range(table.columnCount)]
        rows = [
            [table.item(row, n).text() for n in range(table.columnCount)]
            for row in range(table.rowCount)
        ]
        return {row[0]: dict(zip(headings, row, strict=True)) for row in rows}

    def open(self, path, button="openExam"):
        self.press(button, type_path(path))
        self.finish()
        self.assertEqual(self.text("runMessage"), "")
        return self.settings.inputVolume

    def finish(self):
        wait_until(lambda: self.widget.panel.exam.activity.job is None)

    def segment(self, button="segmentLobes", answer=lambda dialog: None):
        answer_next_dialog(answer)
        self.click(button)
        started = self.widget.panel.exam.activity.job
        self.finish()
        self.assertEqual(self.text("runMessage"), "")
        self.assertTrue(started, "The panel asked a question.")
        return self.control("result").currentNode()

    def save(self, button, name):
        """Click, and type a name into the file dialog."""
        answer_next_dialog(type_path(self.folder / name))
        (self.pick if button.startswith("export") else self.click)(button)

    def export(self, ending, name="lobes"):
        self.save(f"export {ending}", name)
        self.assertEqual(self.text("resultMessage"), f"Saved {name}{ending}.")
        return self.folder / f"{name}{ending}"

    def assert_labels(self, node, expected):
        found = labels_of(node, grid=expected.grid)
        self.assertTrue(expected.voxels.any())
        np.testing.assert_array_equal(found.voxels, expected.voxels)


class DicomTest(PanelTest):
    def setUp(self):
        super().setUp()
        self.database = self.enterContext(
            DICOMUtils.TemporaryDICOMDatabase(str(self.folder / "db"))
        )
        self.exam = self.folder / "exam"

    def assert_stack_of_the_command_line(self, node, frames=None):
        exam = read_exam(self.exam, frames=frames)
        ours = same_voxels_on(volume_of(stack_of(node)), exam.stack.grid)
        np.testing.assert_allclose(ours.voxels, exam.stack.voxels, atol=0.01)
        return exam

    def assert_seg_loads_back(self, node, exam, name="lobes"):
        (self.folder / f"{name} alone").mkdir()
        path = self.export(".dcm", name).rename(self.folder / f"{name} alone" / "seg.dcm")
        seg = pydicom.dcmread(path)
        self.assertEqual(
            {image.ReferencedSOPInstanceUID for image in seg.SourceImageSequence},
            {source.sop_instance_uid for source in exam.sources},
        )
        import_and_load(path.parent, self.database)
        loaded = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")[-1]
        self.assertIsNot(loaded, node)
        loaded.SetAndObserveTransformNodeID(node.GetTransformNodeID())
        self.assert_labels(loaded, labels_of(node))
        return {segment.SegmentAlgorithmType for segment in seg.SegmentSequence}


def answer_next_dialog(answer):
    def try_now():
        if dialog := qt.QApplication.activeModalWidget():
            try:
                answer(dialog)
            finally:
                if dialog.visible:
                    dialog.reject()

    qt.QTimer.singleShot(0, try_now)


def type_path(path):
    """An answer to a file dialog."""

    def fill_in(dialog):
        slicer.util.findChild(dialog, "fileNameEdit").text = str(path)
        dialog.accept()

    return fill_in


def import_and_load(folder, database):
    """What the DICOM module's Import and Load buttons do."""
    before = set(DICOMUtils.allSeriesUIDsInDatabase(database))
    DICOMUtils.importDicom(str(folder), database)
    after = DICOMUtils.allSeriesUIDsInDatabase(database)
    DICOMUtils.loadSeriesByUID([uid for uid in after if uid not in before])


def lung_dice(labels, truth):
    return dice(labels.voxels > 0, truth.voxels > 0)
