"""Several exams in a row, with the mouse, on a laptop's screen."""

import json
from pathlib import Path

import numpy as np
import qt
import slicer
from driving import is_in_view, logged_errors, open_module, pause, screenshot, wait_until
from fissure_driving import drag, options
from panel_driving import PanelTest, answer_next_dialog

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
from LungLobeMRLib.logic import map_nodes


def layers(view):
    """The names of the background, the foreground and the label map."""
    node = slicer.mrmlScene.GetSingletonNode(view, "vtkMRMLSliceCompositeNode")
    ids = node.GetBackgroundVolumeID(), node.GetForegroundVolumeID(), node.GetLabelVolumeID()
    return [each and slicer.mrmlScene.GetNodeByID(each).GetName() for each in ids]


def visible_segmentations():
    nodes = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
    return [node.GetName() for node in nodes if node.GetDisplayVisibility()]


def drop(path, widget):
    data = qt.QMimeData()
    data.setUrls([qt.QUrl.fromLocalFile(str(path))])
    keys = qt.Qt.CopyAction, data, qt.Qt.LeftButton, qt.Qt.NoModifier
    slicer.app.sendEvent(widget, qt.QDragEnterEvent(qt.QPoint(20, 20), *keys))
    slicer.app.sendEvent(widget, qt.QDropEvent(qt.QPointF(20, 20), *keys))


class Films(PanelTest):
    def test_a_folder_goes_to_maps_a_correction_a_report_and_dicom_without_scrolling(self):
        write_exam(self.folder / "exam", slices=6, frames=60, pixels=96)
        name = self.open(self.folder / "exam").GetName()
        screenshot("film-opened")
        self.press("segmentLobes")
        self.finish()
        screenshot("film-maps")
        self.assertEqual(layers("LobeMap1"), [name, f"{name} ventilation", None])
        self.assertEqual(layers("LobeMap2"), [name, f"{name} perfusion", None])
        self.assertEqual(layers("LobeDefects"), [name, None, f"{name} defects"])
        before = self.cells("volumes")
        self.assertGreater(
            float(before["Right upper"]["QDP %"]), float(before["Left upper"]["QDP %"]) + 10
        )
        self.assertTrue(is_in_view(self.control("volumes")))

        self.press("playFilm")
        self.finish()
        film = self.settings.result.GetNodeReference(map_nodes.FILM)
        self.assertEqual(layers("LobeAnatomy")[0], film.GetName())
        wait_until(lambda: browser_of(film).GetSelectedItemNumber() > 1, seconds=30)
        screenshot("film-playing")

        self.press("reviewed")
        self.press("correctFissures")
        self.assertFalse(browser_of(film).GetPlaybackActive())
        screenshot("film-correcting")
        drag(raised(labels_of(self.settings.result), LEFT_OBLIQUE, 3, 25))
        options().back.click()
        after = self.cells("volumes")
        self.assertNotEqual(after["Left lower"]["VDP %"], before["Left lower"]["VDP %"])
        self.assertEqual(after["Whole lung"]["VDP %"], before["Whole lung"]["VDP %"])
        self.assertFalse(self.control("reviewed").checked)
        self.assertEqual(layers("LobeMap1"), [name, f"{name} ventilation", None])

        self.control("readerName").text = "A. Reader"
        self.press("reviewed")
        self.assertTrue(is_in_view(self.control("saveReport")))
        self.save("saveReport", "report.html")
        page = (self.folder / "report.html").read_text("utf-8")
        self.assertEqual([text for text in (name, "A. Reader") if text not in page], [])
        (self.folder / "dicom").mkdir()
        self.save("export dicom", "dicom")
        self.assertEqual(len(list(self.folder.glob("dicom/*.dcm"))), 3, self.text("resultMessage"))
        self.press("showLobes")
        pause(0.5)
        self.assertTrue(
            self.settings.result.GetSegmentation().ContainsRepresentation("Closed surface")
        )
        screenshot("film-lobes")
        self.assertEqual(logged_errors(), [])

    def test_maps_survive_a_saved_scene_and_leave_with_their_exam(self):
        series = breathing_exam(slices=4, frames=48, pixels=64).series
        untimed = add_sequence(slicer.mrmlScene, TimeSeries(series.frames, series.grid), "A")
        self.control("inputVolume").setCurrentNode(untimed)
        self.press("segmentLobes")
        wait_until(lambda: self.settings.result)
        asked = qt.QTimer()
        asked.timeout.connect(
            lambda: (dialog := qt.QApplication.activeModalWidget()) and dialog.accept()
        )
        asked.start(100)
        wait_until(lambda: map_nodes.has_maps(self.settings.result))
        asked.stop()
        self.assertEqual(self.control("frameSeconds").value, 0.3)
        before = self.cells("volumes")

        self.assertTrue(slicer.util.saveScene(str(self.folder / "scene.mrb")))
        slicer.mrmlScene.Clear()
        map_nodes._unpacked.clear()
        slicer.util.loadScene(str(self.folder / "scene.mrb"))
        pause(0.6)
        self.assertEqual(self.cells("volumes"), before)
        self.assertEqual(layers("LobeMap1")[1], "A ventilation")
        rules = self.control("functionRule")
        rules.currentText = "median"
        rules.activated(rules.currentIndex)
        self.assertNotEqual(self.cells("volumes"), before)
        self.control("Ventilation and perfusion").collapsed = False
        screenshot("film-settings", self.widget.parent)
        self.control("Ventilation and perfusion").collapsed = True
        rules.currentText = "healthy"

        write_volume(chest(pixels=64).image, self.folder / "B.nii.gz")
        slicer.util.loadVolume(str(self.folder / "B.nii.gz"))
        wait_until(lambda: self.settings.result is None, seconds=20)
        self.assertEqual(layers("LobeMap1"), [None] * 3)
        self.assertEqual(self.control("frameSeconds").value, 0)
        self.assertTrue(slicer.app.layoutManager().sliceWidget("Green").visible)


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
        first_map = add_volume(slicer.mrmlScene, chest(pixels=64).image, "Map of A")
        self.control("mapVolume").setCurrentNode(first_map)
        self.click("compute")
        self.press("showLobes")
        yellow = slicer.app.layoutManager().sliceWidget("Yellow").mrmlSliceNode()
        yellow.SlabReconstructionEnabledOn()

        second_volume = self.load("B", size=0.8, seed=1)
        self.assertIs(self.settings.inputVolume, second_volume)
        self.assertEqual(
            (self.settings.result, self.settings.mapVolume, visible_segmentations()),
            (None, None, []),
        )
        self.assertFalse(self.control("volumes").visible or yellow.GetSlabReconstructionEnabled())
        self.segment()
        self.assertEqual(visible_segmentations(), ["B lobes"])
        self.assertFalse(self.control("reviewed").checked)
        self.control("mapVolume").setCurrentNode(
            add_volume(slicer.mrmlScene, chest(pixels=64).image, "Map of B")
        )
        self.click("compute")
        second_map = self.settings.mapVolume

        self.control("result").setCurrentNode(first)
        self.assertEqual((layers("Green")[0], visible_segmentations()), ("A", ["A lobes"]))
        self.assertIs(self.settings.mapVolume, first_map)
        self.assertTrue(self.control("reviewed").checked)
        screenshot("still-lobes")
        self.control("mapVolume").setCurrentNode(second_map)
        self.assertEqual((layers("Green")[0], visible_segmentations()), ("B", ["B lobes"]))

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
        self.assertEqual(self.text("absent"), "Nothing absent")
        self.control("situs").currentIndex = 2
        self.control("situs").activated(2)
        self.segment()
        self.assertIn("Left middle", self.cells("volumes"))
        screenshot("inversus")
        self.assertTrue(is_in_view(self.control("flags")))
        self.control("inputVolume").setCurrentNode(first)
        self.assertEqual(self.text("absent"), "Absent: RM")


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
        drop(self.case, self.widget.panel.steps)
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
        self.widget.panel.exam.open(self.folder / "two")
        wait_until(lambda: self.settings.inputVolume)
        self.assertEqual(self.settings.inputVolume.GetImageData().GetDimensions()[2], 4)

    def test_a_scene_of_the_first_version_opens_in_the_panel(self):
        slicer.util.loadScene(str(Path(__file__).parents[1] / "mrml" / "scene-0.1.0.mrb"))
        pause(0.6)
        self.assertEqual(self.settings.inputVolume.GetName(), "Exam")
        self.assertEqual(self.cells("volumes")["Left upper"]["ml"], "871")
        self.assertEqual(self.cells("numbers")["Left lower"]["Defect %"], "6.9")
        self.assertTrue(self.control("reviewed").checked)
        self.assertEqual((self.settings.defectRule, self.settings.defectThreshold), ("median", 50))
