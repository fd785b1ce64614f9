import os

import numpy as np
import qt
import slicer
from driving import logged_errors, open_module, screenshot, wait_until
from panel_driving import PanelTest, lung_dice

import lobemr
from lobemr.anatomy.structures import LOBES, LUNGS
from lobemr.phantom import chest
from LungLobeMRLib.bridge.node_records import record_of
from LungLobeMRLib.bridge.segment_reading import all_segments, labels_of
from LungLobeMRLib.bridge.segment_writing import add_segmentation, write_labels
from LungLobeMRLib.bridge.transforms import as_matrix
from LungLobeMRLib.bridge.volume_nodes import add_volume, volume_of, world_grid
from LungLobeMRLib.panel.sample_data import SAMPLE_NAME


def segmentations():
    return slicer.util.getNodesByClass("vtkMRMLSegmentationNode")


def uncertainty_layer():
    view = slicer.app.layoutManager().sliceWidget("Green").sliceLogic()
    return view.GetForegroundLayer().GetVolumeNode()


def is_alive(pid):
    if os.name == "nt":
        return str(pid) in os.popen(f'tasklist /fi "PID eq {pid}"').read()
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


class Segmenting(PanelTest):
    def start(self):
        """Click, and return the job and its worker's PID once it is at work."""
        self.click("segmentLobes")
        job = self.panel.activity.job.job
        wait_until(lambda: job.pid)
        return job, job.pid

    def test_the_generated_exam_gives_five_named_lobes_and_a_table(self):
        self.assertFalse(self.control("segmentLobes").enabled)
        screenshot("empty")
        slicer.util.findChild(open_module("SampleData").parent, f"{SAMPLE_NAME}PushButton").click()
        open_module("LungLobeMR")
        self.assertEqual(self.settings.inputVolume.GetName(), "Synthetic exam")
        node = self.segment()
        terminologies = slicer.modules.terminologies.logic()
        for segment, lobe in zip(all_segments(node).values(), LOBES, strict=True):
            self.assertEqual(segment.GetName(), lobe.name)
            entry = slicer.vtkSlicerTerminologyEntry()
            self.assertTrue(terminologies.DeserializeTerminologyEntry(lobe.terminology, entry))
        self.assertGreater(lung_dice(labels_of(node), chest(pixels=128).lobes), 0.9)
        self.assertEqual(len(self.cells("volumes")), 8)
        self.assertIn("Frames used", self.text("facts"))
        view = slicer.app.layoutManager().sliceWidget("Green").sliceLogic()
        self.assertEqual(
            view.GetBackgroundLayer().GetVolumeNode().GetName(), "Synthetic exam stack"
        )
        screenshot("module")
        self.assertEqual(logged_errors(), [])

    def test_the_button_gives_the_librarys_voxels_under_a_transform(self):
        volume = self.add_chest()
        transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode")
        turn = [[0.96, 0, 0.28, 30], [0, 1, 0, -50], [-0.28, 0, 0.96, 70], [0, 0, 0, 1]]
        transform.SetMatrixTransformToParent(as_matrix(np.array(turn)))
        volume.SetAndObserveTransformNodeID(transform.GetID())
        node = self.segment()
        expected = lobemr.segment(lobemr.Volume(self.chest.image.voxels, world_grid(volume)))
        # Read back through Slicer's own export rather than ours.
        exported = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLabelMapVolumeNode")
        slicer.modules.segmentations.logic().ExportVisibleSegmentsToLabelmapNode(
            node, exported, volume
        )
        np.testing.assert_array_equal(slicer.util.arrayFromVolume(exported), expected.labels.voxels)

        self.assertIsNone(uncertainty_layer())
        self.click("showDoubt")
        doubt = volume_of(uncertainty_layer())
        self.assertTrue(doubt.grid.matches(expected.doubt.grid))
        np.testing.assert_array_equal(doubt.voxels, expected.doubt.voxels)
        self.assertIs(uncertainty_layer().GetParentTransformNode(), transform)
        self.click("showDoubt")
        self.assertIsNone(uncertainty_layer())

    def test_uncertainty_stays_in_view_while_correcting_and_in_a_saved_scene(self):
        self.add_chest()
        self.segment()
        self.click("showDoubt")
        screenshot("doubt")
        self.click("correctFissures")
        before = volume_of(uncertainty_layer()).voxels
        open_module("LungLobeMR")
        self.assertTrue(slicer.util.saveScene(str(self.folder / "scene.mrb")))
        slicer.mrmlScene.Clear()
        slicer.util.loadScene(str(self.folder / "scene.mrb"))
        np.testing.assert_array_equal(volume_of(uncertainty_layer()).voxels, before)
        colours = uncertainty_layer().GetDisplayNode().GetColorNode().GetLookupTable()
        self.assertEqual([colours.GetTableValue(n)[3] > 0 for n in (5, 30)], [False, True])

    def test_fuzzy_c_means_gives_the_librarys_lungs(self):
        self.add_chest()
        self.click("useFuzzyCMeans")
        self.control("clusters").value = 4
        node = self.segment("segmentLungs")
        expected = lobemr.segment(self.chest.image, lung_only=True, models="sfcm-4")
        self.assert_labels(node, expected.labels)
        self.assertIn("sfcm-4", self.text("facts"))
        self.assertEqual(record_of(node)["confidence"], {})
        self.assertFalse(self.control("showDoubt").visible)

    def test_edited_lungs_keep_their_outline_and_survive_a_second_run(self):
        first = self.add_chest()
        lungs = self.segment("segmentLungs")
        edited = labels_of(lungs)
        edited.voxels[:, :35] = 0
        write_labels(lungs, edited, LUNGS)
        self.control("lungSegmentation").setCurrentNode(lungs)
        lobes = self.segment()
        self.assertIsNot(lobes, lungs)
        self.assert_labels(lungs, edited)
        np.testing.assert_array_equal(labels_of(lobes).voxels > 0, edited.voxels > 0)

        self.add_chest(seed=1)
        for name in ("lungSegmentation", "result"):
            self.assertIsNone(self.control(name).currentNode())
        self.assertFalse(lobes.GetDisplayVisibility())
        self.control("inputVolume").setCurrentNode(first)
        self.assertIs(self.control("result").currentNode(), lobes)

    def test_the_window_responds_during_a_run_and_cancel_ends_the_worker(self):
        self.add_chest()
        job, pid = self.start()
        self.assertFalse(self.control("segmentLobes").enabled)
        self.assertTrue(self.control("runCancel").visible and is_alive(pid))
        screenshot("running")
        self.click("runCancel")
        self.assertFalse(is_alive(pid) or job.folder.exists())
        self.assertEqual((self.text("runMessage"), segmentations()), ("Cancelled.", []))
        self.assertTrue(self.control("segmentLobes").enabled)

    def test_closing_the_scene_or_deleting_the_volume_ends_the_worker(self):
        for end in (lambda _: slicer.mrmlScene.Clear(), slicer.mrmlScene.RemoveNode):
            volume = self.add_chest()
            _, pid = self.start()
            end(volume)
            self.finish()
            self.assertFalse(is_alive(pid) or segmentations())
        self.assertIn("removed", self.text("runMessage"))

    def test_a_run_goes_on_in_another_module_and_without_its_lung_node(self):
        self.add_chest()
        lungs = add_segmentation(slicer.mrmlScene, self.chest.lobes, LOBES, "Drawn")
        add_segmentation(slicer.mrmlScene, self.chest.lobes, LOBES, "Unrelated")
        self.control("lungSegmentation").setCurrentNode(lungs)
        self.start()
        slicer.mrmlScene.RemoveNode(lungs)
        open_module("Data")
        self.finish()
        self.assertIsNone(self.settings.lungSegmentation)
        self.assertEqual(lung_dice(labels_of(self.settings.result), self.chest.lobes), 1)

    def test_refusals_name_their_cause_and_add_nothing(self):
        self.add_chest()
        self.control("modelFolder").text = str(self.folder)
        self.click("segmentLobes")
        self.finish()
        self.assertIn("not a model", self.text("runMessage"))

        self.control("modelFolder").text = ""
        flat = self.chest.image.with_voxels(np.ones(self.chest.image.grid.shape))
        self.control("inputVolume").setCurrentNode(add_volume(slicer.mrmlScene, flat, "Flat"))
        self.click("segmentLobes")
        self.finish()
        self.assertRegex(self.text("runMessage"), "constant|same value")
        self.assertEqual(segmentations(), [])
        screenshot("refused")

    def test_a_loaded_volume_is_chosen_without_a_click(self):
        slicer.util.saveNode(self.add_chest(), str(self.folder / "Müller 肺, 1.nrrd"))
        slicer.mrmlScene.Clear()
        volume = slicer.util.loadVolume(str(self.folder / "Müller 肺, 1.nrrd"))
        wait_until(lambda: self.settings.inputVolume is volume, seconds=20)

    def test_every_control_has_a_tooltip(self):
        kinds = (qt.QAbstractButton, qt.QLineEdit, qt.QComboBox, slicer.qMRMLNodeComboBox)
        named = [w for kind in kinds for w in self.widget.parent.findChildren(kind)]
        ours = [w for w in named if w.objectName[:1].islower() and w.objectName[:3] != "qt_"]
        self.assertGreater(len(ours), 20)
        self.assertEqual([w.objectName for w in ours if not w.toolTip], [])
