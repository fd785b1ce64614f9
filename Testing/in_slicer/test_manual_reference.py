from unittest import mock

import slicer
from driving import open_module, screenshot
from fissure_driving import CleanLogTest, draw, editor, options

# isort: split
from fissure_drawing import stack, true_strokes, worst_dice
from LobeEvaluationLib.reference import reference_section as panel_module
from lobemr.anatomy.structures import LOBES
from lobemr.images.image_files import read_volume
from LungLobeMRLib.bridge.segment_writing import add_segmentation
from LungLobeMRLib.bridge.volume_nodes import add_volume

TRUTH = stack().lobes


class ManualReference(CleanLogTest):
    def test_a_reader_draws_a_reference_and_is_asked_before_it_is_replaced(self):
        panel = open_module("LobeEvaluation").reference
        self.assertFalse(panel.start.enabled)
        open_module("Data")
        image = add_volume(slicer.mrmlScene, stack().image, "Stack")
        slicer.util.setSliceViewerLayers(background=image, fit=True)
        result = add_segmentation(slicer.mrmlScene, TRUTH, LOBES, "Lobes", image)
        open_module("LobeEvaluation")
        panel.start.click()
        self.assertEqual(editor().activeEffect().name, "Fissure")
        self.assertIs(editor().segmentationNode(), panel.reference.currentNode())
        self.assertIs(panel.mask.currentNode(), result)
        self.assertFalse(result.GetDisplayVisibility())

        options().back.click()
        self.assertEqual(slicer.util.selectedModule(), "LobeEvaluation")
        panel.reader.text, panel.case.text = "Reader A", "007"
        panel.folder.edit.text = str(self.folder)
        panel.save.click()
        self.assertIn("in no lobe yet", panel.message.label.text)
        panel.resume.click()
        for stroke in true_strokes(TRUTH):
            draw(stroke.fissure, stroke.points)
        screenshot("reference-drawn")
        options().back.click()
        panel.save.click()
        saved = self.folder / "Reader A" / "007.nii.gz"
        self.assertGreater(worst_dice(read_volume(saved).voxels, TRUTH.voxels), 0.96)
        screenshot("reference-panel")

        for answer in (False, True):
            with mock.patch.object(panel_module, "confirm", return_value=answer) as confirm:
                panel.save.click()
            confirm.assert_called_once()
            self.assertEqual((self.folder / "Reader A (replaced)").exists(), answer)
