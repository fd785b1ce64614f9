"""Several exams in a row, with the mouse, on a laptop's screen."""

import json
from pathlib import Path

import numpy as np
import qt
import slicer
from driving import (
    click_with_mouse,
    is_in_view,
    logged_errors,
    open_module,
    pause,
    screenshot,
    wait_until,
)
from fissure_driving import drag, editor, options
from panel_driving import (
    PanelTest,
    answer_next_dialog,
    drawn_on,
    layer_nodes,
    layers,
    slice_widget,
    type_path,
    views_on_show,
    visible_segmentations,
)

from fissure_drawing import raised
from lobemr.fissures.kinds import LEFT_OBLIQUE
from lobemr.images.image_files import write_volume
from lobemr.images.series import TimeSeries
from lobemr.phantom import breathing_exam, chest, write_exam
from lobemr.results.result import Result
from LungLobeMRLib.bridge.node_frames import add_sequence, browser_of
from LungLobeMRLib.bridge.node_records import record_of
from LungLobeMRLib.bridge.segment_reading import all_segments, labels_of
from LungLobeMRLib.bridge.volume_nodes import add_volume
from LungLobeMRLib.logic import node_analysis
from LungLobeMRLib.logic.derived_nodes import CINE
from LungLobeMRLib.logic.exam_nodes import stack_of
from LungLobeMRLib.panel.reader_row import READER_SETTING


class ClickCounter(qt.QObject):
    """Counts presses of the mouse button, and each dialog as one more for its own button."""

    count = 0

    def eventFilter(self, target, event):
        is_dialog = event.type() == qt.QEvent.Show and target.inherits("QDialog")
        is_control = any(map(target.inherits, ("QAbstractButton", "QTabBar", "QOpenGLWidget")))
        self.count += is_dialog or (is_control and event.type() == qt.QEvent.MouseButtonPress)
        return False


def drop(path, widget):
    data = qt.QMimeData()
    data.setUrls([qt.QUrl.fromLocalFile(str(path))])
    keys = qt.Qt.CopyAction, data, qt.Qt.LeftButton, qt.Qt.NoModifier
    slicer.app.sendEvent(widget, qt.QDragEnterEvent(qt.QPoint(20, 20), *keys))
    slicer.app.sendEvent(widget, qt.QDropEvent(qt.QPointF(20, 20), *keys))


class TimeSeriesExams(PanelTest):
    def test_a_folder_goes_to_a_corrected_reviewed_report_and_dicom_in_eight_clicks(self):
        write_exam(self.folder / "exam", slices=6, frames=60, pixels=96)
        (self.folder / "results").mkdir()
        slicer.app.installEventFilter(clicks := ClickCounter())
        self.addCleanup(slicer.app.removeEventFilter, clicks)
        name = self.open(self.folder / "exam").GetName()
        screenshot("maps")
        self.assertEqual(layers("LobeMap1"), [name, f"{name} ventilation", "lobes"])
        self.assertEqual(layers("LobeMap2"), [name, f"{name} perfusion", "lobes"])
        self.assertEqual(layers("LobeDefects"), [name, f"{name} defects", "lobes"])
        for view in views_on_show():
            self.assertRegex(" ".join(drawn_on(view)[0]), rf"slice \d of 6: \w+ {name} R L")
        before, bars = self.cells("volumes"), drawn_on("LobeMap2")[1]
        self.assertEqual(bars, [self.analysis.colour_ranges["perfusion"]])
        self.assertGreater(
            float(before["Right upper"]["QDP %"]), float(before["Left upper"]["QDP %"]) + 10
        )
        self.assertIn("Quality:", self.text("summary"))
        for control in ("summary", "volumes"):
            self.assertTrue(is_in_view(self.control(control)), control)

        self.press("correctFissures")
        pause(0.2)
        screenshot("correcting")
        self.assertEqual(views_on_show(), ["Green"])
        view = slice_widget("Green").mrmlSliceNode()
        self.assertGreater(view.GetDimensions()[0] / view.GetFieldOfView()[0], 1.5, "pixels a mm")
        drag(raised(labels_of(self.settings.result), LEFT_OBLIQUE, 3, 25))
        self.assertTrue(is_in_view(options().back))
        click_with_mouse(options().back)
        after = self.cells("volumes")
        self.assertNotEqual(after["Left lower"]["VDP %"], before["Left lower"]["VDP %"])
        self.assertEqual(after["Whole lung"]["VDP %"], before["Whole lung"]["VDP %"])
        self.assertEqual(drawn_on("LobeMap2")[1], bars)

        self.press("accept", type_path(self.folder / "results"))
        self.assertEqual(self.text("resultMessage"), "Saved results. It holds DICOM.")
        # The eighth is for the reader's name, the first time.
        self.assertEqual(clicks.count, 7)
        page = (self.folder / "results" / "report.html").read_text("utf-8")
        self.assertEqual([text for text in (name, "by Dr A") if text not in page], [])
        saved = {path.name for path in (self.folder / "results").iterdir()}
        self.assertLess({"report.pdf", "report.dcm", "segmentation.dcm", "perfusion.dcm"}, saved)
        self.tab("Lobes")
        pause(0.5)
        self.assertTrue(
            self.settings.result.GetSegmentation().ContainsRepresentation("Closed surface")
        )
        screenshot("lobes")
        self.assertEqual(logged_errors(), [])

    def test_the_slice_in_view_is_named_followed_left_out_and_played(self):
        write_exam(self.folder / "exam", slices=5, frames=48, pixels=64)
        self.open(self.folder / "exam")
        self.tab("Slices")
        table = self.control("sliceQuality")
        click_with_mouse(table.viewport(), table.visualItemRect(table.item(1, 1)).center())
        self.assertIn("slice 2 of 5", drawn_on("LobeDefects")[0][0])
        canvas = slice_widget("LobeMap1").sliceView().VTKWidget()
        key = qt.QKeyEvent(qt.QEvent.KeyPress, qt.Qt.Key_B, qt.Qt.NoModifier, "b")
        slicer.app.sendEvent(canvas, key)
        pause(0.2)
        number = table.selectedItems()[0].row() + 1
        self.assertIn(number, (1, 3))
        for view in views_on_show():
            self.assertIn(f"slice {number} of 5", drawn_on(view)[0][0])

        before = self.cells("volumes")
        self.press("leaveOut")
        screenshot("slices")
        self.assertEqual(self.cells("sliceQuality")[str(number)]["Quality"], "left out")
        self.assertIn(f"slice {number} of 5: left out", drawn_on("LobeMap1")[0][0])
        shown = slicer.util.arrayFromVolume(layer_nodes("LobeMap1")[1])
        self.assertTrue(np.isnan(shown[number - 1]).all())
        self.assertNotEqual(self.cells("volumes"), before)
        self.press("leaveOut")
        self.assertEqual(self.cells("volumes"), before)

        self.press("playCine")
        self.finish()
        cine = self.settings.result.GetNodeReference(CINE)
        self.assertEqual(layers("LobeAnatomy")[0], cine.GetName())
        wait_until(lambda: browser_of(cine).GetSelectedItemNumber() > 1, seconds=30)
        screenshot("cine")
        self.assertIn(f"Registered cine\nslice {number} of 5", drawn_on("LobeAnatomy")[0][0])
        self.press("correctFissures")
        self.assertFalse(browser_of(cine).GetPlaybackActive())
        self.assertIn(f"slice {number} of 5", drawn_on("Green")[0][0])
        drag(raised(labels_of(self.settings.result), LEFT_OBLIQUE, 2, 25))
        self.assertIn("fissure.", options().message.label.text.replace("a fissure.", ""))
        editor().undo()
        self.assertIn("Hold the mouse button", options().message.label.text)

    def test_maps_survive_a_saved_scene_and_leave_with_their_exam(self):
        series = breathing_exam(slices=4, frames=48, pixels=64).series
        untimed = add_sequence(slicer.mrmlScene, TimeSeries(series.frames, series.grid), "A")
        self.control("inputVolume").setCurrentNode(untimed)
        asked = qt.QTimer()
        asked.timeout.connect(
            lambda: (dialog := qt.QApplication.activeModalWidget()) and dialog.accept()
        )
        asked.start(100)
        self.press("segmentLobes")
        wait_until(lambda: self.settings.result and self.analysis.maps)
        asked.stop()
        self.assertEqual(self.control("frameSeconds").value, 0.3)
        before, drawn = self.cells("volumes"), drawn_on("LobeMap1")

        self.assertTrue(slicer.util.saveScene(str(self.folder / "scene.mrb")))
        slicer.mrmlScene.Clear()
        node_analysis._held.clear()
        slicer.util.loadScene(str(self.folder / "scene.mrb"))
        pause(0.6)
        self.assertEqual((self.cells("volumes"), drawn_on("LobeMap1")), (before, drawn))
        self.choose("functionRule", "median")
        self.assertNotEqual(self.cells("volumes"), before)
        self.control("Ventilation and perfusion").collapsed = False
        screenshot("settings", self.widget.parent)
        self.control("Ventilation and perfusion").collapsed = True
        self.choose("functionRule", "reference")

        write_volume(chest(pixels=64).image, self.folder / "B.nii.gz")
        slicer.util.loadVolume(str(self.folder / "B.nii.gz"))
        wait_until(lambda: self.settings.result is None, seconds=20)
        self.assertEqual(layers("LobeMap1"), [None] * 3)
        self.assertEqual(self.control("frameSeconds").value, 0)
        self.assertIn("Green", views_on_show())


class SeveralPatients(PanelTest):
    def load(self, name, **options):
        write_volume(chest(pixels=64, **options).image, self.folder / f"{name}.nii.gz")
        volume = slicer.util.loadVolume(str(self.folder / f"{name}.nii.gz"))
        pause(0.5)
        return volume

    def test_each_patient_keeps_their_own_lobes_marks_and_map(self):
        self.load("A")
        first = self.segment()
        self.press("reviewed")
        self.add_map(chest(pixels=64).image, "Map of A")
        self.tab("Lobes")
        yellow = slicer.app.layoutManager().sliceWidget("Yellow").mrmlSliceNode()
        yellow.SlabReconstructionEnabledOn()

        second_volume = self.load("B", size=0.8, seed=1)
        self.assertIs(self.settings.inputVolume, second_volume)
        self.assertEqual((self.settings.result, visible_segmentations()), (None, []))
        self.assertFalse(self.control("volumes").visible or yellow.GetSlabReconstructionEnabled())
        self.segment()
        self.assertEqual(visible_segmentations(), ["B lobes"])
        self.assertFalse(self.control("reviewed").checked)
        add_volume(slicer.mrmlScene, chest(pixels=64).image, "Loose map")
        pause(0.4)
        self.assertEqual(self.offered("mapVolume"), ["B", "Loose map"])
        for selector in ("result", "lungSegmentation"):
            self.assertEqual(self.offered(selector), ["B lobes"])
        self.assertEqual(self.offered("inputVolume"), ["A", "B", "Loose map"])

        self.control("inputVolume").setCurrentNode(stack_of(first))
        self.assertEqual((layers("Green")[0], visible_segmentations()), ("A", ["A lobes"]))
        self.assertEqual([*self.analysis.other_maps], ["map"])
        self.assertTrue(self.control("reviewed").checked)
        screenshot("still-lobes")

        open_module("Data")
        self.load("C", seed=2)
        self.assertEqual(visible_segmentations(), [])
        open_module("LungLobeMR")
        self.assertEqual(self.settings.inputVolume.GetName(), "C")

    def test_a_result_that_ends_after_the_next_exam_was_loaded_stays_out_of_view(self):
        self.load("A")
        self.press("segmentLobes")
        self.load("B", seed=1)
        self.finish()
        self.assertEqual((layers("Green")[0], visible_segmentations()), ("B", []))
        self.assertIn("A lobes is ready", self.text("runMessage"))

    def test_a_declared_anatomy_is_used_and_stays_with_its_exam(self):
        first = self.load("A")
        self.pick("absentRM")
        self.segment()
        self.assertEqual(self.cells("volumes")["Right middle"]["ml"], "absent")
        self.assertEqual(set(np.unique(labels_of(self.settings.result).voxels)), {0, 1, 2, 3, 5})
        screenshot("absent")
        self.load("B")
        self.assertEqual(self.text("absent"), "Absent: nothing")
        self.choose("situs", "inversus")
        self.segment()
        self.assertIn("Left middle", self.cells("volumes"))
        screenshot("inversus")
        self.assertTrue(is_in_view(self.control("flags")))
        self.control("inputVolume").setCurrentNode(first)
        self.assertEqual(self.text("absent"), "Absent: RML")

    def test_a_lobectomy_that_is_declared_afterwards_applies_at_once_or_not_at_all(self):
        self.load("A")
        self.segment()
        self.pick("absentRL")
        self.assertFalse(self.control("reviewed").enabled or self.control("accept").enabled)
        self.click("runCancel")
        self.assertEqual(self.text("absent"), "Absent: nothing")
        self.pick("absentRL")
        self.finish()
        self.assertEqual(self.cells("volumes")["Right lower"]["ml"], "absent")
        self.assertEqual(
            (self.text("absent"), self.offered("result")), ("Absent: RLL", ["A lobes"])
        )

    def test_nothing_is_reviewed_without_a_name_and_a_typed_case_names_the_exam(self):
        self.load("image")
        self.segment()
        qt.QSettings().setValue(READER_SETTING, "")
        for control in ("reviewed", "accept"):
            self.press(control)
            self.assertIn("your name", self.text("resultMessage"))
            self.assertFalse(self.control("reviewed").checked)
        for letter in "C7":
            key = qt.QKeyEvent(qt.QEvent.KeyPress, 0, qt.Qt.NoModifier, letter)
            slicer.app.sendEvent(self.control("caseName"), key)
        self.assertEqual(
            (self.offered("inputVolume"), visible_segmentations()), (["C7"], ["C7 lobes"])
        )


class StoredResults(PanelTest):
    def setUp(self):
        super().setUp()
        self.truth, self.case = chest(pixels=64), self.folder / "CF012"
        write_volume(self.truth.image, self.case / "image.nii.gz")
        Result(self.truth.lobes, model_hashes={"lobes": "ab" * 32}).save(self.case / "lobes.nii.gz")

    def assert_named_lobes_on_their_image(self):
        wait_until(lambda: self.settings.result, seconds=20)
        node = self.settings.result
        self.assertEqual(next(iter(all_segments(node).values())).GetName(), "Left upper lobe")
        self.assertEqual(record_of(node)["model_hashes"], {"lobes": "ab" * 32})
        self.assertEqual(layers("Green")[0], self.settings.inputVolume.GetName())
        self.assert_labels(node, self.truth.lobes)

    def test_a_dropped_folder_is_corrected_and_exported_over_its_file_as_edited(self):
        drop(self.case, self.panel.steps)
        self.assert_named_lobes_on_their_image()
        self.press("correctFissures")
        drag(raised(self.truth.lobes, LEFT_OBLIQUE, 4, 20))
        options().back.click()
        self.widget.logic.export(self.settings.result, self.case / "lobes.nii.gz")
        self.assertTrue(json.loads((self.case / "lobes.json").read_text())["edited"])

    def test_a_folder_dropped_on_the_window_is_offered_to_the_panel(self):
        def pick_ours(dialog):
            dialog.setTextValue("Open exam in LungLobeMR")
            dialog.accept()

        open_module("Data")
        answer_next_dialog(pick_ours)
        drop(self.case, slicer.util.mainWindow())
        self.assert_named_lobes_on_their_image()

    def test_lobes_from_add_data_are_named_in_either_order(self):
        image, lobes = (str(self.case / name) for name in ("image.nii.gz", "lobes.nii.gz"))
        slicer.util.loadSegmentation(lobes)
        pause(0.5)
        self.assertIn("no image", self.text("flags"))
        slicer.util.loadVolume(image)
        pause(0.5)
        self.assert_named_lobes_on_their_image()
        slicer.mrmlScene.Clear()
        slicer.util.loadNodeFromFile(lobes, slicer.app.ioManager().fileType(lobes))
        self.assert_named_lobes_on_their_image()

    def test_a_folder_of_two_exams_asks_which(self):
        for seed, slices in ((0, 3), (1, 4)):
            write_exam(
                self.folder / "two" / str(seed), slices=slices, frames=2, pixels=32, seed=seed
            )
        asked = qt.QTimer()

        def pick_four_slices():
            if dialog := qt.QApplication.activeModalWidget():
                screenshot("which-exam", dialog)
                dialog.setTextValue(
                    next(line for line in dialog.comboBoxItems() if "4 slices" in line)
                )
                dialog.accept()

        asked.timeout.connect(pick_four_slices)
        asked.start(500)
        self.addCleanup(asked.stop)
        self.panel.exam.open(self.folder / "two")
        wait_until(lambda: self.settings.inputVolume)
        self.assertEqual(self.settings.inputVolume.GetImageData().GetDimensions()[2], 4)

    def test_a_scene_of_the_first_version_opens_in_the_panel(self):
        slicer.util.loadScene(str(Path(__file__).parents[1] / "mrml" / "scene-0.1.0.mrb"))
        pause(0.6)
        self.assertEqual(self.settings.inputVolume.GetName(), "Exam")
        self.assertEqual(self.cells("volumes")["Left upper"]["ml"], "871")
        self.tab("Other scans")
        self.assertEqual(self.cells("numbers")["LLL"]["Defect %"], "6.9")
        self.assertTrue(self.control("reviewed").checked)
        self.assertEqual(self.text("defectThreshold"), "50")

    def test_a_scene_of_the_second_version_opens_with_its_maps_and_one_bar_for_each(self):
        slicer.util.loadScene(str(Path(__file__).parents[1] / "mrml" / "scene-0.2.0.mrb"))
        pause(0.6)
        screenshot("released-scene")
        self.assertEqual(self.cells("volumes")["Left lower"]["VDP %"], "49.5")
        self.assertIn("Reviewed by A. Reader", self.text("summary"))
        self.assertEqual([len(drawn_on(view)[1]) for view in views_on_show()], [0, 0, 1, 1])
        self.assertEqual(self.control("functionRule").currentData, "median")
