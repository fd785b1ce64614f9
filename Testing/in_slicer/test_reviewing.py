import json

import numpy as np
import slicer
from driving import is_in_view, open_module, pause, screenshot, wait_until
from panel_driving import PanelTest

from lobemr.anatomy.structures import RIGHT_MIDDLE
from lobemr.phantom import chest
from LungLobeMRLib.bridge.node_records import record_of
from LungLobeMRLib.bridge.segment_reading import segment_ids
from scene_results import add_true_lobes


class Reviewing(PanelTest):
    def setUp(self):
        """The true lobes stand in for a run's."""
        super().setUp()
        self.chest = chest(pixels=96)
        self.node = add_true_lobes(slicer.mrmlScene, self.chest, "MR")
        self.panel.choose(self.node)

    def column(self, table, heading):
        return [row[heading] for row in self.cells(table).values()][:5]

    def middle_ml(self):
        return float(self.column("volumes", "ml")[3])

    def compute_numbers(self):
        values = self.chest.lobes.with_voxels(self.chest.lobes.voxels * 10.0)
        self.add_map(values, "Map")
        self.choose("defectRule", "median")
        self.choose("defectDirection", "above")
        self.control("defectThreshold").text = "140"
        self.control("defectThreshold").editingFinished()

    def test_the_threshold_follows_the_rule_and_the_direction(self):
        self.compute_numbers()
        self.choose("defectDirection", "below")
        self.assertEqual(self.text("defectThreshold"), "75")
        self.choose("defectRule", "xenon")
        self.assertEqual(self.text("defectThreshold"), "60")
        self.choose("defectRule", "none")
        self.assertNotIn("Defect %", self.cells("numbers")["LUL"])

    def clear_middle_lobe(self):
        """With one of Slicer's own effects."""
        editor = slicer.util.getModuleWidget("SegmentEditor").editor
        editor.setCurrentSegmentID(segment_ids(self.settings.result)[RIGHT_MIDDLE])
        editor.setActiveEffectByName("Logical operators")
        editor.activeEffect().setParameter("Operation", "CLEAR")
        editor.activeEffect().self().onApply()
        return editor

    def test_correct_fissures_opens_the_editor_and_everything_follows_edits(self):
        self.compute_numbers()
        self.click("reviewed")
        before = self.middle_ml()
        self.click("correctFissures")
        editor = slicer.util.getModuleWidget("SegmentEditor").editor
        self.assertEqual(slicer.util.selectedModule(), "SegmentEditor")
        self.assertEqual(editor.activeEffect().name, "Fissure")
        self.assertIs(editor.segmentationNode(), self.node)
        pause(0.8)
        self.assertTrue(record_of(self.node)["reviewed"])

        self.clear_middle_lobe()
        wait_until(lambda: self.middle_ml() == 0, seconds=20)
        self.assertTrue(record_of(self.node)["edited"])
        self.assertFalse(self.control("reviewed").checked)
        self.assertIn("middle lobe is missing", self.text("flags"))
        self.assertEqual(self.column("numbers", "Mean")[3], "–")

        editor.undo()
        wait_until(lambda: self.middle_ml() == before, seconds=20)
        self.assertFalse(record_of(self.node)["edited"])
        editor.redo()
        wait_until(lambda: self.middle_ml() == 0, seconds=20)
        open_module("LungLobeMR")
        screenshot("edited")
        self.assertTrue(is_in_view(self.control("numbers")))

    def test_numbers_use_the_panels_rule_and_are_shown_reported_and_saved(self):
        self.compute_numbers()
        self.assertEqual(self.column("numbers", "Mean"), ["10.0", "20.0", "30.0", "40.0", "50.0"])
        self.assertEqual(self.column("numbers", "Defect %"), ["0.0"] * 4 + ["100.0"])
        layers = slicer.app.layoutManager().sliceWidget("LobeMap1").mrmlSliceCompositeNode()
        shown = slicer.util.arrayFromVolume(
            slicer.mrmlScene.GetNodeByID(layers.GetForegroundVolumeID())
        )
        np.testing.assert_array_equal(
            shown, np.where(self.chest.lobes.voxels, 10.0 * self.chest.lobes.voxels, np.nan)
        )
        layers = slicer.app.layoutManager().sliceWidget("LobeDefects").mrmlSliceCompositeNode()
        marks = slicer.util.arrayFromVolume(
            slicer.mrmlScene.GetNodeByID(layers.GetForegroundVolumeID())
        )
        np.testing.assert_array_equal(marks > 0, self.chest.lobes.voxels == 5)
        screenshot("other-map")
        self.save("export .html", "report.html")
        self.assertIn("above 140% of the lung", (self.folder / "report.html").read_text("utf-8"))
        self.save("export folder", "")
        self.assertIn("above,140,whole lung", (self.folder / "exam" / "maps.csv").read_text())

    def test_the_report_and_the_exports_are_saved_and_load_back(self):
        self.click("reviewed")
        self.save("export .html", "report.html")
        self.assertIn("reviewed by Dr A", (self.folder / "report.html").read_text("utf-8"))

        labels = slicer.util.loadLabelVolume(str(self.export(".nii.gz")))
        self.assertEqual(np.unique(slicer.util.arrayFromVolume(labels)).tolist(), [*range(6)])
        self.assertTrue(json.loads((self.folder / "lobes.json").read_text())["reviewed"])

        before = self.cells("volumes")
        loaded = slicer.util.loadSegmentation(str(self.export(".seg.nrrd", "Müller 肺, 1")))
        self.assert_labels(loaded, self.chest.lobes)
        self.control("result").setCurrentNode(loaded)
        self.assertEqual(self.cells("volumes"), before)

    def test_settings_and_results_survive_saving_and_reloading(self):
        self.compute_numbers()
        self.click("reviewed")
        self.control("lungSegmentation").setCurrentNode(self.node)
        self.control("frames").text = "1, 2"
        self.control("modelFolder").text = "C:/Müller; 100%"

        def shown():
            return [
                [self.control(name).currentNode().GetName() for name in selectors],
                [self.text(name) for name in ("frames", "modelFolder", "defectThreshold")],
                [self.control(name).currentText for name in ("defectDirection", "scanName")],
                (self.control("reviewed").checked, self.cells("numbers"), self.middle_ml()),
            ]

        selectors = ("inputVolume", "lungSegmentation", "result")
        before = shown()
        self.assertTrue(slicer.util.saveScene(str(self.folder / "scene.mrb")))
        slicer.mrmlScene.Clear()
        self.assertEqual((self.text("frames"), self.control("volumes").visible), ("", False))
        slicer.util.loadScene(str(self.folder / "scene.mrb"))
        self.assertEqual(shown(), before)
        self.assertEqual(len(self.settings.result.GetDisplayNode().GetVisibleSegmentIDs()), 5)
        self.assertFalse(record_of(self.settings.result)["edited"])

        self.click("correctFissures")
        self.clear_middle_lobe()
        wait_until(lambda: self.middle_ml() == 0, seconds=20)
