import numpy as np
import qt
import slicer
from driving import is_in_view, open_module, pause, screenshot, wait_until
from fissure_driving import CleanLogTest

from evaluation_cases import block_lobes, renumbered, write_cohort
from lobemr.anatomy.structures import LOBES
from lobemr.cli.main import main
from lobemr.images.image_files import write_volume
from lobemr.phantom import chest
from LungLobeMRLib.bridge.segment_reading import all_segments, masks_of
from LungLobeMRLib.bridge.segment_writing import add_segmentation
from LungLobeMRLib.bridge.volume_nodes import add_volume
from table_rows import rows_of


class Evaluating(CleanLogTest):
    def setUp(self):
        super().setUp()
        self.panel = open_module("LobeEvaluation").panel
        self.results = self.panel.results
        self.panel.consensus.checked = False
        for inputs in (self.panel.scene_inputs, self.panel.folder_inputs):
            for field in inputs.mappings:
                field.clear()

    def choose_nodes(self, reference, prediction):
        self.panel.tabs.currentIndex = 0
        pickers = self.panel.scene_inputs.pickers[:2]
        for picker, node in zip(pickers, (reference, prediction), strict=True):
            picker.setCurrentNode(node)

    def choose_cohort(self):
        write_cohort(self.folder)
        self.panel.tabs.currentIndex = 1
        inputs = self.panel.folder_inputs
        while len(inputs.pickers) < 4:
            inputs.add_button.click()
        for picker, name in zip(inputs.pickers, ("reference", "good", "fair", "poor"), strict=True):
            picker.edit.text = str(self.folder / name)
        inputs.groups.edit.text = str(self.folder / "groups.csv")

    def evaluate(self):
        self.panel.button.click()
        wait_until(lambda: self.panel.activity.job is None)

    def click_row(self, table, row):
        pause(0.2)
        cell = table.model().index(row, 1)
        table.scrollTo(cell)
        at = qt.QPointF(table.visualRect(cell).center())
        for kind in (qt.QEvent.MouseButtonPress, qt.QEvent.MouseButtonRelease):
            event = qt.QMouseEvent(kind, at, qt.Qt.LeftButton, qt.Qt.LeftButton, qt.Qt.NoModifier)
            slicer.app.sendEvent(table.viewport(), event)

    def assert_table_shows_whole(self, headings):
        table, model = self.results.table, self.results.table.model()
        self.assertTrue(is_in_view(table) and not table.horizontalScrollBar().maximum)
        shown = [n for n in range(model.columnCount()) if not table.isColumnHidden(n)]
        self.assertEqual([model.headerData(n, qt.Qt.Horizontal) for n in shown], headings)
        self.assertRegex(model.data(model.index(3, shown[-2])), r"^0\.\d{1,3}$")

    def shown_masks(self, grid):
        segments = all_segments(self.results.view.node)
        masks = masks_of(self.results.view.node, segments, grid)
        return {segment.GetName(): masks[key] for key, segment in segments.items()}

    def test_a_click_on_a_row_shows_that_lobes_errors_until_the_module_is_left(self):
        truth, other = chest(), chest(size=0.96, breath=0.6, grid=chest().lobes.grid).lobes
        image = add_volume(slicer.mrmlScene, truth.image, "Image")
        slicer.util.setSliceViewerLayers(background=image, fit=True)
        reference = add_segmentation(slicer.mrmlScene, truth.lobes, LOBES, "Reader A")
        self.choose_nodes(reference, add_segmentation(slicer.mrmlScene, other, LOBES, "Reader B"))
        self.evaluate()
        self.click_row(self.results.table, 3)
        screenshot("evaluation-scene")
        self.assert_table_shows_whole(["Method", "Lobe", "Dice", "Average HD (mm)"])
        first, second = truth.lobes.voxels == 4, other.voxels == 4
        shown = self.shown_masks(other.grid)
        np.testing.assert_array_equal(shown["Missed"], first & ~second)
        np.testing.assert_array_equal(shown["Extra"], second & ~first)
        views = [
            slicer.app.layoutManager().sliceWidget(n).mrmlSliceNode()
            for n in ("Yellow", "Green", "Red")
        ]
        crossing = [view.GetSliceToRAS().GetElement(axis, 3) for axis, view in enumerate(views)]
        self.assertTrue(
            (first ^ second)[tuple(np.rint(other.grid.to_indices(crossing)).astype(int))]
        )
        self.assertFalse(reference.GetDisplayVisibility())

        self.results.wide_button.click()
        self.click_row(slicer.app.layoutManager().tableWidget(0).tableView(), 0)
        screenshot("evaluation-wide")
        self.assertTrue(self.results.view.node.GetName().endswith("Method 1, LUL"))

        open_module("Data")
        self.assertTrue(reference.GetDisplayVisibility())
        self.assertEqual(len(slicer.util.getNodesByClass("vtkMRMLSegmentationNode")), 2)

    def test_a_cohort_exports_the_same_files_as_the_command(self):
        self.choose_cohort()
        self.panel.consensus.checked = True
        self.evaluate()
        self.results.export(self.folder / "panel.html")
        at = {name: str(self.folder / name) for name in ("reference", "good", "fair", "poor")}
        words = ["evaluate", "--consensus", "--reference", at.pop("reference"), "--prediction"]
        words += at.values()
        files = {"--groups": "groups.csv", "-o": "out.csv", "--report": "r.html", "--tables": "t"}
        words += [word for flag, name in files.items() for word in (flag, str(self.folder / name))]
        self.assertEqual(main(words), 0)
        pairs = [
            (path, self.folder / "panel-tables" / path.name) for path in self.folder.glob("t/*.csv")
        ]
        self.assertEqual(len(pairs), 7)
        for command, panel in (*pairs, (self.folder / "r.html", self.folder / "panel.html")):
            self.assertEqual(command.read_bytes(), panel.read_bytes(), command.name)

    def test_a_case_from_a_folder_is_plotted_and_not_shown_on_the_scenes_image(self):
        image = add_volume(slicer.mrmlScene, chest().image, "Another patient")
        slicer.util.setSliceViewerLayers(background=image)
        self.choose_cohort()
        self.evaluate()
        self.click_row(self.results.table, 13)
        screenshot("evaluation-cohort")
        self.assert_table_shows_whole(["Case", "Method", "Lobe", "Dice", "Average HD (mm)"])
        view = slicer.app.layoutManager().sliceWidget("Green").mrmlSliceCompositeNode()
        self.assertNotEqual(view.GetBackgroundVolumeID(), image.GetID())
        self.assertTrue(self.results.view.node.GetName().endswith("000, poor, LLL"))
        for title, name in (("Dice by structure", "dice"), ("Bland–Altman: whole lung", "volumes")):
            self.results.chart_choice.setCurrentText(title)
            self.results.plot_button.click()
            plot = slicer.app.layoutManager().plotWidget(0).mrmlPlotViewNode()
            self.assertEqual(plot.GetPlotChartNode().GetTitle(), title)
            screenshot(f"evaluation-{name}")
            self.results.table_choice.currentIndex = 1
        self.evaluate()
        self.assertEqual(view.GetBackgroundVolumeID(), image.GetID())
        self.assertEqual(len(slicer.util.getNodesByClass("vtkMRMLPlotChartNode")), 9)

    def test_the_window_lives_during_a_run_which_can_be_cancelled(self):
        self.choose_cohort()
        self.panel.button.click()
        job = self.panel.activity.job
        self.assertFalse(self.panel.button.enabled)
        slicer.util.findChild(slicer.util.mainWindow(), "evaluationCancel").click()
        self.assertFalse(job.running)
        pause(0.3)
        self.assertIsNone(self.results.nodes)
        self.assertTrue(self.panel.button.enabled)

    def test_nodes_can_be_deleted_and_the_scene_closed_at_any_time(self):
        scene = slicer.mrmlScene
        inputs = [add_segmentation(scene, block_lobes(rows), LOBES, "Lobes") for rows in (0, 2)]
        self.choose_nodes(*inputs)
        self.panel.button.click()
        for node in inputs:
            scene.RemoveNode(node)
        wait_until(lambda: self.panel.activity.job is None)
        self.click_row(self.results.table, 0)
        scene.RemoveNode(self.results.view.node)
        self.click_row(self.results.table, 1)
        self.assertTrue(self.results.view.node.GetName().endswith("LLL"))
        for node in (*self.results.nodes.tables.values(), *self.results.nodes.charts.values()):
            scene.RemoveNode(node)
        self.results.wide_button.click()
        self.results.table_choice.currentIndex = 1
        self.results.plot_button.click()
        self.assertIn("was deleted", self.panel.status.label.text)

        self.choose_cohort()
        self.panel.button.click()
        job = self.panel.activity.job
        scene.Clear()
        self.assertFalse(job.running)
        pause(0.1)
        self.assertEqual(slicer.util.getNodesByClass("vtkMRMLTableNode"), [])

    def test_unknown_labels_are_named_until_they_are_mapped(self):
        labels = renumbered(block_lobes(), {label: label + 20 for label in range(1, 6)})
        write_volume(labels, self.folder / "other.nii.gz")
        reference = add_segmentation(slicer.mrmlScene, block_lobes(), LOBES, "Reference")
        self.choose_nodes(reference, slicer.util.loadLabelVolume(str(self.folder / "other.nii.gz")))
        self.evaluate()
        self.assertIn("unknown labels: 21, 22, 23, 24, 25", self.panel.status.label.text)
        self.panel.advanced.collapsed = False
        screenshot("evaluation-refusal")
        self.panel.advanced.collapsed = True
        self.panel.scene_inputs.mappings[1].text = "21=LU, 22=LL, 23=RU, 24=RM, 25=RL"
        self.evaluate()
        self.assertEqual([row["dice"] for row in rows_of(self.results.nodes.metrics)], [1] * 6)

    def test_a_label_map_exported_in_another_order_is_read_by_its_names(self):
        reference = add_segmentation(slicer.mrmlScene, block_lobes(), LOBES, "Reference")
        exported = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLabelMapVolumeNode")
        backwards = list(reversed(all_segments(reference)))
        slicer.modules.segmentations.logic().ExportSegmentsToLabelmapNode(
            reference, backwards, exported
        )
        self.choose_nodes(reference, exported)
        self.evaluate()
        self.assertEqual([row["dice"] for row in rows_of(self.results.nodes.metrics)], [1] * 6)
        self.click_row(self.results.table, 0)
        slicer.mrmlScene.Clear()
        self.assertFalse(self.results.box.visible)
