import sys
from pathlib import Path
from unittest import mock

import numpy as np
import qt
import slicer
from broken_packages import call_with_first_on_path
from driving import SlicerTest, open_module, pause, screenshot, wait_until

from lobemr.cli.main import main
from lobemr.evaluation.metrics import dice
from lobemr.images.image_files import read_volume, write_volume
from lobemr.images.resample import same_voxels_on
from lobemr.jobs.background import BackgroundJob
from lobemr.phantom import chest
from lobemr.phantom.stack import chest_ct
from lobemr.synthesis.ct.adding import add_volumes
from lobemr.synthesis.pusterla import preparation
from lobemr.synthesis.pusterla.manifest import read_manifest
from lobemr.training.requirements import PACKAGES
from lobemr.training.running import HOW_TO_USE
from LungLobeMRLib.bridge.segment_reading import labels_of
from LungLobeMRLib.bridge.segment_writing import write_labels
from LungLobeMRLib.bridge.volume_nodes import add_volume, volume_of
from LungLobeMRLib.logic.installing import is_installed
from PseudoMRSynthLib import dependencies
from PseudoMRSynthLib.panel import preview_section

CHEST = chest_ct(voxel_mm=5)
SIDE_BY_SIDE = slicer.vtkMRMLLayoutNode.SlicerLayoutSideBySideView


def layers(view):
    return slicer.app.layoutManager().sliceWidget(view).mrmlSliceCompositeNode()


class PseudoMrTest(SlicerTest):
    def setUp(self):
        super().setUp()
        self.widget = open_module("PseudoMRSynth")
        self.panel = self.widget.panel
        self.addCleanup(lambda: [activity.cancel() for activity in self.panel.activities])
        for name in ("setFolder", "ctFolder", "runFolder", "lungmaskWeights"):
            self.control(name).text = ""
        self.control("labeller").currentIndex = 1

    def control(self, name):
        return slicer.util.findChild(self.widget.parent, name)

    def click(self, name):
        self.assertTrue(self.control(name).enabled, f"{name} is disabled")
        self.control(name).click()

    def finish(self):
        wait_until(lambda: not any(activity.job for activity in self.panel.activities), 900)
        pause(0.2)

    def add_ct(self):
        ct = add_volume(slicer.mrmlScene, CHEST.image, "CT")
        self.control("ctVolume").setCurrentNode(ct)
        return ct

    def load_lobes(self):
        write_volume(CHEST.lobes, path := self.folder / "lobes.nii.gz")
        lobes = slicer.util.loadSegmentation(str(path))
        self.control("lobes").setCurrentNode(lobes)
        return lobes

    def show(self):
        self.click("showPseudoMr")
        self.finish()
        self.assertEqual(self.control("previewMessage").text, "")
        return self.panel.pictures.preview

    def unfold(self, title):
        self.control(title).collapsed = False
        self.addCleanup(setattr, self.control(title), "collapsed", True)


class Previewing(PseudoMrTest):
    def test_every_control_has_a_tooltip(self):
        kinds = ("QPushButton", "QToolButton", "QCheckBox", "QComboBox", "QLineEdit", "QSpinBox")
        kinds += ("QDoubleSpinBox", "ctkSliderWidget", "qMRMLNodeComboBox", "QPlainTextEdit")
        controls = [
            control
            for title in ("CT and lobes", "Pseudo-MR", "Training set", "Training")
            for kind in kinds
            for control in slicer.util.findChildren(self.control(title), className=kind)
            if control.parent().className() in ("QWidget", "ctkCollapsibleButton")
        ]
        self.assertGreater(len(controls), 30)
        self.assertEqual([each.objectName for each in controls if not each.toolTip], [])

    def test_one_click_labels_a_ct_and_shows_its_pseudo_mr_beside_it(self):
        manager = slicer.app.layoutManager()
        layout, ct = manager.layout, self.add_ct()
        self.click("labelLobes")
        screenshot("pseudo-mr-labelling", self.widget.parent)
        self.finish()
        lobes, preview = self.control("lobes").currentNode(), self.panel.pictures.preview
        found = labels_of(lobes, grid=CHEST.lobes.grid).voxels
        self.assertGreater(dice(found > 0, CHEST.lobes.voxels > 0), 0.9)
        self.assertEqual(manager.layout, SIDE_BY_SIDE)
        self.assertEqual(layers("Red").GetBackgroundVolumeID(), ct.GetID())
        self.assertEqual(layers("Yellow").GetBackgroundVolumeID(), preview.image.GetID())
        self.assertEqual(layers("Yellow").GetLabelVolumeID(), preview.lobes.GetID())
        self.assertFalse(lobes.GetDisplayNode().IsDisplayableInView("vtkMRMLSliceNodeYellow"))
        pause(0.5)
        for view in ("Red", "Yellow"):
            shown_mm = manager.sliceWidget(view).mrmlSliceNode().GetFieldOfView()[:2]
            self.assertGreater(min(shown_mm), 280, "the lungs are cut off")
        screenshot("pseudo-mr-labelled")

        open_module("LungLobeMR")
        self.assertEqual(manager.layout, layout)
        self.assertEqual(layers("Yellow").GetBackgroundVolumeID(), ct.GetID())
        self.assertFalse(layers("Red").GetLinkedControl())
        self.assertTrue(lobes.GetDisplayNode().IsDisplayableInView("vtkMRMLSliceNodeYellow"))

        write_labels(lobes, CHEST.lobes.with_voxels(np.uint8([0, 1, 2, 3, 3, 5])[found]))
        open_module("PseudoMRSynth")
        self.finish()
        self.assertNotIn(4, volume_of(self.panel.pictures.preview.lobes).voxels[-5:])
        self.assertEqual(len(slicer.util.getNodesByClass("vtkMRMLLabelMapVolumeNode")), 1)

    def test_the_sliders_and_the_saved_variants_give_the_commands_voxels(self):
        self.add_ct()
        self.load_lobes()
        preview = self.show()
        self.control("thickness").value, self.control("sigma").value = 24, 1.25
        wait_until(lambda: preview.variant.name == "fwhm24-sigma1.25")
        write_volume(CHEST.image, self.folder / "ct.nii")
        words = "{0}/ct.nii|--lobes|{0}/lobes.nii.gz|-o|{0}/out|--thickness|24|--sigma|1.25"
        self.assertEqual(main(["synth", *words.format(self.folder).split("|"), "--step=10"]), 0)
        for node, name in ((preview.image, "image"), (preview.lobes, "lobes")):
            expected = read_volume(self.folder / "out" / preview.variant.name / f"{name}.nii.gz")
            shown = same_voxels_on(volume_of(node), expected.grid)
            np.testing.assert_allclose(shown.voxels, expected.voxels, atol=1e-6)

        with mock.patch.object(
            preview_section, "ask_for_folder", return_value=self.folder / "saved"
        ):
            self.click("saveVariants")
        self.finish()
        self.assertEqual(len(list(self.folder.glob("saved/*/image.nii.gz"))), 9)

        self.control("randomContrast").checked = True
        wait_until(lambda: preview.variant.name == "fwhm24-random0")
        self.assertTrue(volume_of(preview.image).voxels[volume_of(preview.lobes).voxels == 0].any())
        screenshot("pseudo-mr-random")

    def test_an_mr_is_refused(self):
        mr = add_volume(slicer.mrmlScene, chest(pixels=48).image, "MR")
        self.control("ctVolume").setCurrentNode(mr)
        self.click("labelLobes")
        self.assertIn("not a CT", self.control("labellingMessage").text)

    def test_removing_nodes_or_closing_the_scene_leaves_nothing_behind(self):
        for interrupt in (
            lambda ct: self.click("labellingCancel"),
            slicer.mrmlScene.RemoveNode,
            lambda ct: slicer.mrmlScene.Clear(),
        ):
            ct = self.add_ct()
            self.click("labelLobes")
            job = self.panel.labelling.activity.job.job
            interrupt(ct)
            self.finish()
            self.assertFalse(job.running or job.folder.exists())
            self.assertEqual(slicer.util.getNodesByClass("vtkMRMLSegmentationNode"), [])

        ct, lobes = self.add_ct(), self.load_lobes()
        self.click("showPseudoMr")
        slicer.mrmlScene.RemoveNode(lobes)
        self.finish()
        self.assertIsNone(self.panel.pictures.preview)

        self.load_lobes()
        preview = self.show()
        slicer.mrmlScene.RemoveNode(preview.image)
        self.control("sigma").value = 2
        wait_until(lambda: preview.image.GetScene() is not None)
        slicer.mrmlScene.RemoveNode(ct)
        self.finish()
        self.assertEqual(slicer.util.getNodesByClass("vtkMRMLVolumeNode"), [])
        self.assertIsNone(self.control("lobes").currentNode())

        self.add_ct(), self.load_lobes(), self.show()
        self.control("sigma").value = 0.5
        slicer.mrmlScene.Clear()
        self.finish()
        self.assertEqual(slicer.util.getNodesByClass("vtkMRMLVolumeNode"), [])
        self.assertFalse(self.control("saveVariants").enabled)

    def test_another_ct_does_not_inherit_lobes_or_person(self):
        self.add_ct(), self.load_lobes()
        self.control("person").text = "CF012"
        self.add_ct()
        self.assertIsNone(self.control("lobes").currentNode())
        self.assertEqual(self.control("person").text, "")

    def test_a_saved_scene_keeps_the_choices(self):
        self.add_ct(), self.load_lobes()
        self.control("thickness").value = 18
        self.assertTrue(slicer.util.saveScene(path := str(self.folder / "scene.mrb")))
        slicer.mrmlScene.Clear()
        slicer.util.loadScene(path)
        self.assertEqual(self.control("thickness").value, 18)
        self.assertTrue(self.control("showPseudoMr").enabled)


class Collecting(PseudoMrTest):
    def test_the_scenes_ct_and_a_folder_join_one_set(self):
        self.unfold("Training set")
        self.add_ct(), self.load_lobes()
        self.click("addCt")
        self.assertIn("Choose the folder", self.control("collectingMessage").text)
        self.control("setFolder").text = f'"{self.folder / "Sätze 肺"}"'
        self.control("person").text = "CF012"
        self.click("addCt")
        slicer.mrmlScene.Clear()
        self.finish()
        self.assertIn("CTs in the set: 1", self.control("collectingMessage").text)

        other = chest_ct(voxel_mm=8, seed=1)
        write_volume(other.image, self.folder / "cts" / "other.nii")
        write_volume(other.lobes, self.folder / "cts" / "other_lobes.nii")
        write_volume(chest(pixels=48).image, self.folder / "cts" / "mr.nii")
        self.control("ctFolder").text = str(self.folder / "cts")
        # A CT that has its lobes needs no labeller.
        self.control("labeller").currentIndex = 0
        self.click("addFolder")
        self.finish()
        self.assertIn("Left out mr: This is not a CT", self.control("collectingMessage").text)
        members = read_manifest(self.folder / "Sätze 肺")
        self.assertEqual(
            [(m.subject, m.use) for m in members], [("CF012", "train"), ("other", "validate")]
        )
        screenshot("pseudo-mr-set", self.widget.parent)


class MissingPackages(PseudoMrTest):
    def label_with(self, index):
        self.add_ct()
        self.control("labeller").currentIndex = index
        self.click("labelLobes")
        self.finish()
        self.assertTrue(self.control("labelLobes").enabled)
        return self.control("labellingMessage").text

    def break_packages(self, *names):
        """They are found, here and in the child, but fail on import."""
        for name in names:
            (self.folder / f"{name}.py").write_text("raise OSError('DLL load failed')")
        call, first = BackgroundJob.call, (call_with_first_on_path, str(self.folder))
        self.enterContext(
            mock.patch.object(BackgroundJob, "call", lambda job, *given: call(job, *first, *given))
        )
        self.enterContext(mock.patch.object(sys, "path", [str(self.folder), *sys.path]))

    def test_opening_the_module_imports_no_heavy_package(self):
        ours = [name for name in sys.modules if name.startswith(("PseudoMRSynthLib", "lobemr"))]
        with mock.patch.dict(sys.modules, torch=None, lungmask=None, onnxruntime=None):
            for name in ours:
                del sys.modules[name]
            from PseudoMRSynthLib.panel.synth_panel import Panel

            holder = qt.QWidget()
            panel = Panel(self.widget.logic, qt.QVBoxLayout(holder))
            self.assertTrue(slicer.util.findChild(holder, "train").enabled)
            panel.cleanup()

    def test_without_torch_the_pytorch_extension_is_named(self):
        self.enterContext(mock.patch.object(dependencies, "is_installed", return_value=False))
        self.enterContext(mock.patch.dict(sys.modules, PyTorchUtils=None))
        self.assertIn("extension 'PyTorch'", self.label_with(0))
        screenshot("pseudo-mr-no-torch", self.widget.parent)

    def test_torch_is_installed_before_lungmask(self):
        calls = mock.Mock()
        self.enterContext(mock.patch.object(dependencies, "is_installed", return_value=False))
        self.enterContext(mock.patch.object(dependencies, "ensure_installed", calls.pip))
        self.enterContext(mock.patch.dict(sys.modules, PyTorchUtils=calls))
        dependencies.ensure_labeller("lungmask", bool)
        self.assertEqual(
            [call[0] for call in calls.mock_calls],
            ["PyTorchUtilsLogic", "PyTorchUtilsLogic().installTorch", "pip"],
        )

    def test_a_broken_lungmask_is_reported(self):
        self.break_packages("torch", "lungmask")
        self.assertIn("lungmask could not be loaded (DLL load failed)", self.label_with(0))

    def test_a_broken_onnxruntime_is_reported(self):
        self.break_packages("onnxruntime")
        self.assertIn("DLL load failed", self.label_with(1))


class Training(PseudoMrTest):
    def test_a_good_run_ends_by_naming_the_button_and_no_command(self):
        self.unfold("Training")
        self.panel.training._training = mock.Mock(log=f"Step 9\n{HOW_TO_USE} lobemr segment\n")
        self.panel.training._done(self.folder)
        message = self.control("trainingMessage").text
        self.assertIn("Use in LungLobeMR", message)
        self.assertNotIn("lobemr segment", message)
        screenshot("pseudo-mr-learnt", self.widget.parent)

    def test_a_run_is_cancelled_resumed_and_its_model_used(self):
        needed = ["torch", *(package.partition(">")[0] for package in PACKAGES)]
        if not all(map(is_installed, needed)):
            self.skipTest(f"needs {', '.join(needed)} in Slicer's Python")
        with mock.patch.object(preparation, "PLANE_MM", 10.0):
            for person in range(2):
                small = chest_ct(voxel_mm=8, seed=person)
                add_volumes(self.folder / "set", small.image, small.lobes, "given")
        self.unfold("Training")
        self.control("setFolder").text = str(self.folder / "set")
        self.assertEqual(self.control("recipe").currentText, "network-1-cpu")
        self.assertFalse(self.control("small").checked)
        self.control("recipe").currentText = "network-1"
        self.control("small").checked = True
        self.control("steps").value = 2
        self.click("train")
        self.assertIn("Choose the output", self.control("trainingMessage").text)
        self.control("runFolder").text = str(self.folder / "run")

        self.click("train")
        process = self.panel.training.activity.job
        slicer.mrmlScene.Clear()
        pause(1)
        self.assertTrue(process.running)
        self.click("trainingCancel")
        self.assertFalse(process.running)

        self.click("train")
        self.finish()
        self.assertIn("Finished. Little was learnt", self.control("trainingMessage").text)
        self.assertIn("Dice", self.control("trainingLog").plainText)
        screenshot("pseudo-mr-trained", self.widget.parent)
        self.click("useModel")
        chosen = slicer.util.findChild(open_module("LungLobeMR").parent, "modelFolder").text
        self.assertTrue(Path(chosen, "model.json").is_file())
