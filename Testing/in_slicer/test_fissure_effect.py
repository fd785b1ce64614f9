import numpy as np
import slicer
import vtk
from driving import is_in_view, logged_errors, pause, screenshot
from fissure_driving import CleanLogTest, drag, draw, editor, look_at, options
from numpy.testing import assert_array_equal

# isort: split
from fissure_drawing import height_on, missed_piece, raised, sides_in, stack
from lobemr.anatomy.structures import LEFT_LOWER, LOBES, LUNGS, RIGHT_LOWER
from lobemr.fissures.kinds import LEFT_OBLIQUE, RIGHT_OBLIQUE
from lobemr.fissures.placement import labels_at
from lobemr.images.orientation import coronal_grid
from lobemr.phantom import chest
from LungLobeMRLib.bridge.segment_reading import all_segments, labels_of, segment_ids
from LungLobeMRLib.bridge.segment_writing import add_segmentation
from LungLobeMRLib.bridge.volume_nodes import add_volume
from LungLobeMRLib.fissures.curves import curves_of
from LungLobeMRLib.fissures.editor import open_fissure_editor

TRUTH = stack().lobes
PATH = raised(TRUTH, LEFT_OBLIQUE, 9, 18)


class FissureEffect(CleanLogTest):
    def setUp(self):
        super().setUp()
        self.image = add_volume(slicer.mrmlScene, stack().image, "Stack")
        self.open(TRUTH, LOBES)

    def open(self, labels, structures):
        self.node = add_segmentation(slicer.mrmlScene, labels, structures, "Lobes", self.image)
        open_fissure_editor(self.node, self.image)

    def lobes(self):
        return labels_of(self.node, TRUTH.grid)

    def assert_partition_holds(self):
        self.assertTrue(labels_of(self.node).grid.matches(TRUTH.grid))
        assert_array_equal(sides_in(self.lobes()).voxels, sides_in(TRUTH).voxels)

    def assert_fissure_is_on(self, path):
        height = height_on(self.lobes(), LEFT_OBLIQUE, 9)
        self.assertAlmostEqual(height, np.median(path[:, 2]), delta=3)

    def paint(self, segment_id, path):
        editor().setCurrentSegmentID(segment_id)
        editor().setActiveEffectByName("Paint")
        editor().activeEffect().setCommonParameter("BrushDiameterIsRelative", 0)
        editor().activeEffect().setCommonParameter("BrushAbsoluteDiameter", 12)
        drag(path)

    def test_a_stroke_moves_the_fissure_and_undo_and_redo_take_its_curve_along(self):
        draw(LEFT_OBLIQUE, PATH)
        drawn = self.lobes().voxels
        self.assert_fissure_is_on(PATH)
        self.assert_partition_holds()
        changed = drawn != TRUTH.voxels
        self.assertEqual(set(TRUTH.voxels[changed]), {1})
        self.assertLessEqual(set(range(5, 11)), set(np.nonzero(changed)[0]))
        self.assertEqual(len(curves_of(self.node)), 1)
        screenshot("fissure-corrected")
        editor().undo()
        pause(0.05)
        assert_array_equal(self.lobes().voxels, TRUTH.voxels)
        self.assertEqual(curves_of(self.node), {})
        editor().redo()
        pause(0.05)
        assert_array_equal(self.lobes().voxels, drawn)
        self.assertEqual(len(curves_of(self.node)), 1)

    def test_a_stroke_off_the_middle_of_a_slice_can_be_confined_to_that_slice(self):
        options().one_slice.click()
        draw(LEFT_OBLIQUE, PATH + np.array([0, 5, 0]))
        self.assert_fissure_is_on(PATH)
        self.assertEqual(set(np.nonzero(self.lobes().voxels != TRUTH.voxels)[0]), {9})

    def test_a_stroke_in_the_other_lung_changes_nothing_and_says_why(self):
        draw(RIGHT_OBLIQUE, PATH)
        self.assertIn(
            "right oblique fissure is drawn on the wrong side", options().message.label.text
        )
        assert_array_equal(self.lobes().voxels, TRUTH.voxels)

    def test_masking_settings_cannot_break_the_partition(self):
        settings = editor().mrmlSegmentEditorNode()
        settings.SetOverwriteMode(settings.OverwriteNone)
        settings.SetMaskMode(self.node.EditAllowedOutsideAllSegments)
        settings.SetSourceVolumeIntensityMaskRange(5000, 6000)
        settings.SetSourceVolumeIntensityMask(True)
        self.node.GetDisplayNode().SetSegmentVisibility(segment_ids(self.node)[LEFT_LOWER], False)
        draw(LEFT_OBLIQUE, PATH)
        self.assert_fissure_is_on(PATH)
        self.assert_partition_holds()

    def test_dragging_a_point_moves_the_fissure_in_one_step_of_undo(self):
        draw(LEFT_OBLIQUE, PATH)
        drawn = self.lobes().voxels
        (curve,) = curves_of(self.node).values()
        handle = np.array(curve.GetNthControlPointPosition(4))
        drag(handle + np.outer([0, 5, 10, 15], [0, 0, 1]))
        self.assertEqual(len(curves_of(self.node)), 1)
        self.assertEqual(labels_at(self.lobes(), handle + np.array([[0, 0, 8]])), [2])
        self.assert_partition_holds()
        editor().undo()
        pause(0.05)
        assert_array_equal(self.lobes().voxels, drawn)
        np.testing.assert_allclose(tuple(curve.GetNthControlPointPosition(4)), handle, atol=0.01)

    def test_paint_and_scissors_outlast_deleting_a_stroke_from_a_reloaded_scene(self):
        draw(LEFT_OBLIQUE, PATH)
        drawn = self.lobes().voxels
        self.paint(segment_ids(self.node)[LEFT_LOWER], raised(TRUTH, LEFT_OBLIQUE, 9, 55)[11:15])
        editor().setActiveEffectByName("Scissors")
        drag(PATH[12] + np.array([[0, 0, -4], [15, 0, -4], [15, 0, -16], [0, 0, -16], [0, 0, -5]]))
        edited = self.lobes().voxels
        by_hand = edited != drawn
        self.assertEqual(set(edited[by_hand]), {0, 2})

        self.assertTrue(slicer.util.saveScene(str(self.folder / "scene.mrb")))
        slicer.mrmlScene.Clear()
        slicer.util.loadScene(str(self.folder / "scene.mrb"))
        pause(0.05)
        self.node = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLSegmentationNode")
        assert_array_equal(self.lobes().voxels, edited)
        open_fissure_editor(self.node, slicer.mrmlScene.GetFirstNodeByName("Stack"))
        slicer.mrmlScene.RemoveNode(*curves_of(self.node).values())
        pause(0.05)
        assert_array_equal(self.lobes().voxels, np.where(by_hand, edited, TRUTH.voxels))

    def test_undoing_the_first_stroke_gives_the_whole_lung_back(self):
        slicer.mrmlScene.RemoveNode(self.node)
        self.open(TRUTH.with_voxels(np.minimum(TRUTH.voxels, 1)), LUNGS[:1])
        (segment,) = all_segments(self.node).values()
        segment.SetTerminology("")
        segment.SetName("Segment_1")
        self.node.CreateClosedSurfaceRepresentation()
        draw(LEFT_OBLIQUE, PATH)
        self.assert_fissure_is_on(PATH)
        self.assertIn(editor().currentSegmentID(), all_segments(self.node))
        self.assertEqual(editor().activeEffect().name, "Fissure")
        self.assertTrue(self.node.GetSegmentation().ContainsRepresentation("Closed surface"))
        screenshot("fissure-first-stroke")
        self.assertEqual(logged_errors(), [])
        drawn = self.lobes().voxels
        editor().undo()
        pause(0.05)
        self.assertEqual([s.GetName() for s in all_segments(self.node).values()], ["Segment_1"])
        self.assertEqual(curves_of(self.node), {})
        editor().redo()
        pause(0.05)
        assert_array_equal(self.lobes().voxels, drawn)
        self.assertEqual(len(curves_of(self.node)), 1)
        # Once the Data module has been open, any Undo that removes a segment logs errors.
        pause(0.2)
        slicer.app.errorLogModel().clear()

    def test_a_redrawn_stroke_fades_and_all_hide_with_their_segmentation(self):
        draw(LEFT_OBLIQUE, PATH)
        draw(LEFT_OBLIQUE, raised(TRUTH, LEFT_OBLIQUE, 9, -12))
        displays = [curve.GetDisplayNode() for curve in curves_of(self.node).values()]
        self.assertEqual(sorted(display.GetOpacity() for display in displays), [0.25, 1])
        for visible in (0, 1):
            self.node.SetDisplayVisibility(visible)
            self.assertEqual([display.GetVisibility() for display in displays], [visible] * 2)

    def test_a_stroke_stays_on_its_anatomy_and_its_slice_when_the_view_moves_meanwhile(self):
        view = slicer.app.layoutManager().sliceWidget("Green").mrmlSliceNode()
        options().mode_buttons[LEFT_OBLIQUE.key].click()
        drag(PATH, midway=lambda: view.JumpSliceByCentering(*PATH[0] + [-30, 24, 40]))
        [curve] = curves_of(self.node).values()
        points = slicer.util.arrayFromMarkupsControlPoints(curve, world=True)
        self.assertLess(np.abs(points[:, None] - PATH).max(axis=2).min(axis=1).max(), 3)

    def test_losing_the_segmentation_in_the_middle_of_a_stroke_does_no_harm(self):
        for mishap in (lambda: slicer.mrmlScene.RemoveNode(self.node), slicer.mrmlScene.Clear):
            drag(PATH, midway=mishap)
            self.assertEqual(slicer.util.getNodesByClass("vtkMRMLMarkupsCurveNode"), [])
            self.image = add_volume(slicer.mrmlScene, stack().image, "Stack")
            self.open(TRUTH, LOBES)
        draw(LEFT_OBLIQUE, PATH)
        self.assert_fissure_is_on(PATH)

    def test_deleting_the_segmentation_takes_its_strokes_along(self):
        draw(LEFT_OBLIQUE, PATH)
        slicer.mrmlScene.RemoveNode(self.node)
        pause(0.05)
        self.assertEqual(slicer.util.getNodesByClass("vtkMRMLMarkupsCurveNode"), [])
        self.assertIsNone(slicer.mrmlScene.GetFirstNodeByName("Fissure steps"))

    def test_a_stroke_after_the_segmentation_was_deleted_does_nothing(self):
        slicer.mrmlScene.RemoveNode(self.node)
        drag(PATH)
        self.assertEqual(slicer.util.getNodesByClass("vtkMRMLMarkupsCurveNode"), [])

    def test_lung_painted_with_the_wrong_lobe_is_handed_to_the_right_one(self):
        rows = round(TRUTH.grid.to_indices(PATH[-1])[1]) + np.array([17, 20])
        pleura = [np.flatnonzero(TRUTH.voxels[9, row])[-1] for row in rows]
        beside = TRUTH.grid.to_ras(np.c_[[9, 9], rows, np.add(pleura, 1)])
        self.assertEqual(labels_at(TRUTH, beside).tolist(), [0, 0])
        self.paint(segment_ids(self.node)[LOBES[0]], beside)
        editor().setActiveEffectByName("Fissure")
        options().hand_over.click()
        self.assertEqual(labels_at(self.lobes(), beside).tolist(), [2, 2])
        editor().undo()
        self.assertEqual(labels_at(self.lobes(), beside).tolist(), [1, 1])

    def test_a_stroke_on_a_slab_of_a_3d_scan_corrects_the_stack(self):
        scan = chest(grid=coronal_grid((64, 84, 84), (3.5, 3.5, 3.5))).image
        volume = add_volume(slicer.mrmlScene, scan, "3D scan")
        editor().setSourceVolumeNode(volume)
        slicer.util.setSliceViewerLayers(background=self.image)
        options().mode_buttons[RIGHT_OBLIQUE.key].click()
        options().slab_volume.setCurrentNode(volume)
        options().slab.click()
        logic = slicer.app.layoutManager().sliceWidget("Yellow").sliceLogic()
        self.assertIs(logic.GetBackgroundLayer().GetVolumeNode(), volume)
        reslice = logic.GetBackgroundLayer().GetReslice()
        self.assertEqual(reslice.GetSlabMode(), vtk.VTK_IMAGE_SLAB_MAX)
        self.assertGreater(reslice.GetSlabNumberOfSlices(), 1)
        x = logic.GetSliceNode().GetSliceToRAS().GetElement(0, 3)
        self.assertGreater(x, 40)

        path = np.array([[x, y, 16 - y] for y in range(-42, 43, 12)])
        under = path - [0, 0, 6]
        self.assertNotIn(RIGHT_LOWER.label, labels_at(TRUTH, under))
        draw(RIGHT_OBLIQUE, path, "Yellow")
        self.assertEqual(set(labels_at(self.lobes(), under)), {RIGHT_LOWER.label})
        self.assert_partition_holds()
        look_at(PATH[0])
        screenshot("fissure-slab")
        options().slab.click()
        self.assertEqual(reslice.GetSlabNumberOfSlices(), 1)

    def test_the_next_patient_gets_neither_the_slab_nor_its_scan_nor_the_chosen_fissure(self):
        scan = add_volume(slicer.mrmlScene, stack().image, "3D scan")
        options().mode_buttons[RIGHT_OBLIQUE.key].click()
        options().slab_volume.setCurrentNode(scan)
        options().slab.click()
        self.open(TRUTH, LOBES)
        logic = slicer.app.layoutManager().sliceWidget("Yellow").sliceLogic()
        self.assertFalse(logic.GetSliceNode().GetSlabReconstructionEnabled())
        self.assertIs(logic.GetBackgroundLayer().GetVolumeNode(), self.image)
        self.assertIsNone(options().slab_volume.currentNode())
        drag(PATH)
        self.assertEqual(options().message.label.text, "Moved the whole left oblique fissure.")
        self.assert_fissure_is_on(PATH)

    def test_outside_the_effect_a_stroke_can_be_neither_dragged_nor_deleted(self):
        draw(LEFT_OBLIQUE, PATH)
        drawn = self.lobes().voxels
        (curve,) = curves_of(self.node).values()
        handle = np.array(curve.GetNthControlPointPosition(4))
        slicer.util.selectModule("Volumes")
        drag(handle + np.outer([0, 5, 10, 15], [0, 0, 1]))
        np.testing.assert_allclose(tuple(curve.GetNthControlPointPosition(4)), handle, atol=0.01)
        slicer.mrmlScene.RemoveNode(curve)
        pause(0.05)
        self.assertEqual(len(curves_of(self.node)), 1)
        assert_array_equal(self.lobes().voxels, drawn)

    def test_the_message_the_way_back_and_undo_show_without_scrolling(self):
        slicer.util.selectModule("Volumes")
        open_fissure_editor(self.node, self.image)
        drag(PATH)
        screenshot("fissure-controls")
        undo = slicer.util.findChild(editor(), "UndoButton")
        for control in (options().message.label, options().back, undo):
            self.assertTrue(is_in_view(control), control.objectName)

    def test_a_loop_on_one_slice_adds_a_missed_piece_of_lung(self):
        slicer.mrmlScene.RemoveNode(self.node)
        missed, loop = missed_piece(TRUTH)
        self.open(TRUTH.with_voxels(TRUTH.voxels * ~missed), LOBES)
        options().mode_buttons["add-lung"].click()
        drag(loop)
        self.assertGreater((self.lobes().voxels == TRUTH.voxels)[missed].mean(), 0.8)
        screenshot("fissure-added-lung")
        editor().undo()
        self.assertFalse(self.lobes().voxels[missed].any())
