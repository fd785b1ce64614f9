"""Using the LungLobeMR panel as a person does, by its controls."""

import numpy as np
import pydicom
import qt
import slicer
from DICOMLib import DICOMUtils
from driving import SlicerTest, click_with_mouse, is_in_view, open_module, pause, wait_until

from lobemr.evaluation.metrics import dice
from lobemr.exams.reading import read_exam
from lobemr.images.resample import same_voxels_on
from lobemr.phantom import chest
from LungLobeMRLib.bridge.segment_reading import labels_of
from LungLobeMRLib.bridge.volume_nodes import add_volume, volume_of
from LungLobeMRLib.logic.exam_nodes import stack_of
from LungLobeMRLib.panel.reader_row import READER_SETTING


class PanelTest(SlicerTest):
    def setUp(self):
        super().setUp()
        self.widget = open_module("LungLobeMR")
        self.panel = self.widget.panel
        self.panel._last_tab = "maps"
        qt.QSettings().setValue(READER_SETTING, "Dr A")

    @property
    def settings(self):
        return self.widget.logic.getParameterNode()

    @property
    def analysis(self):
        return self.widget.logic.analysis(self.settings.result)

    def tab(self, text):
        self.assertTrue(is_in_view(tabs := self.control("modes")))
        number = [tabs.tabText(n) for n in range(tabs.count)].index(text)
        click_with_mouse(tabs, tabs.tabRect(number).center())
        pause(0.1)

    def choose(self, name, key):
        """Pick an entry of a list, as a person does."""
        choices = self.control(name)
        choices.currentIndex = choices.findData(key)
        choices.activated(choices.currentIndex)

    def offered(self, name):
        nodes = self.control(name)
        return [nodes.nodeFromIndex(number).GetName() for number in range(nodes.nodeCount())]

    def control(self, name):
        return slicer.util.findChild(self.widget.parent, name)

    def text(self, name):
        return self.control(name).text

    def add_chest(self, **options):
        self.chest = chest(pixels=96, **options)
        volume = add_volume(slicer.mrmlScene, self.chest.image, "MR")
        self.control("inputVolume").setCurrentNode(volume)
        return volume

    def add_map(self, values, name, kind="map"):
        volume = add_volume(slicer.mrmlScene, values, name)
        self.tab("Other scans")
        self.choose("scanKind", kind)
        self.control("mapVolume").nodeActivated(volume)
        self.finish()
        self.assertEqual(self.text("runMessage"), "")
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
        wait_until(lambda: self.panel.activity.job is None)

    def segment(self, button="segmentLobes", answer=lambda dialog: None):
        answer_next_dialog(answer)
        self.click(button)
        started = self.panel.activity.job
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


def slice_widget(name):
    return slicer.app.layoutManager().sliceWidget(name)


def layer_nodes(view):
    logic = slice_widget(view).sliceLogic()
    layers = logic.GetBackgroundLayer(), logic.GetForegroundLayer(), logic.GetLabelLayer()
    return [layer.GetVolumeNode() for layer in layers]


def layers(view):
    """The names of the background, the foreground and the label map."""
    return [each and each.GetName() for each in layer_nodes(view)]


def views_on_show():
    names = slicer.app.layoutManager().sliceViewNames()
    return sorted(name for name in names if slice_widget(name).visible)


def drawn_on(view):
    """The texts, and the ranges of the colour bars, that any of a view's renderers draws."""
    renderers = slice_widget(view).sliceView().renderWindow().GetRenderers()
    props = [prop for each in renderers for prop in each.GetViewProps() if prop.GetVisibility()]
    texts = [(prop.GetInput() or "").strip() for prop in props if prop.IsA("vtkTextActor")]
    bars = [prop.GetLookupTable().GetRange() for prop in props if prop.IsA("vtkScalarBarActor")]
    return [*filter(None, texts)], [tuple(np.round(bar, 4).tolist()) for bar in bars]


def visible_segmentations():
    nodes = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
    return [node.GetName() for node in nodes if node.GetDisplayVisibility()]


def lung_dice(labels, truth):
    return dice(labels.voxels > 0, truth.voxels > 0)
