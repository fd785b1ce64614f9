"""Consolidation and effusion, and the other scans of a visit, as a reader meets them."""

import numpy as np
import slicer
from contourpy import contour_generator
from driving import is_in_view, logged_errors, pause, screenshot
from fissure_driving import drag, options
from panel_driving import PanelTest, answer_next_dialog, drawn_on, layer_nodes, type_path
from scipy import ndimage

from lobemr.images.image_files import write_volume
from lobemr.images.orientation import coronal_grid
from lobemr.phantom import chest
from LungLobeMRLib.bridge.segment_reading import labels_of
from LungLobeMRLib.bridge.volume_nodes import add_volume, move_volume
from painted_chests import filled
from scene_results import add_true_lobes


class Opacities(PanelTest):
    def setUp(self):
        super().setUp()
        body = chest()
        right = body.lobes.voxels >= 3
        low = np.indices(right.shape)[1] > np.percentile(np.nonzero(right)[1], 65)
        write_volume(filled(body, right & low), self.folder / "effusion.nii.gz")
        self.open(self.folder / "effusion.nii.gz", "openFile")
        self.region = self.analysis.segmentation.draw_opacities("effusion").voxels > 0
        self.assertIn("pleural effusion", self.text("flags"))

    def outlined(self, view="Green"):
        return slicer.util.arrayFromVolume(layer_nodes(view)[2])

    def lung_ml(self):
        return float(self.cells("volumes")["Right lung"]["ml"])

    def test_one_click_turns_an_effusion_into_consolidation_or_dismisses_it(self):
        self.press("opacity0")
        screenshot("effusion")
        self.assertRegex(self.text("opacity0"), r"Pleural effusion, right, \d+ ml")
        np.testing.assert_array_equal(self.outlined(), 2 * self.region)
        self.assertIn("Pleural effusion", drawn_on("Green")[0])
        before, ml = self.lung_ml(), self.region.sum() * self.analysis.image.grid.voxel_ml

        self.press("consolidation0")
        screenshot("consolidation")
        np.testing.assert_array_equal(self.outlined(), self.region)
        self.assertTrue(labels_of(self.settings.result).voxels[self.region].all())
        self.assertAlmostEqual(self.lung_ml(), before + ml, delta=1)
        self.assertIn("consolidation or atelectasis", self.text("flags"))
        self.assertNotIn("A pleural effusion", self.text("flags"))
        self.press("effusion0")
        self.assertEqual(self.lung_ml(), before)
        self.press("dismissed0")
        self.assertIsNone(layer_nodes("Green")[2])
        self.assertNotRegex(self.text("flags"), "effusion|consolidation")
        self.assertEqual(logged_errors(), [])

    def test_a_loop_round_the_fluid_adds_it_on_every_slice_and_its_warning_goes(self):
        lobes = self.analysis.segmentation
        number = int(self.region.sum(axis=(1, 2)).argmax())
        around = ndimage.binary_dilation(self.region[number]).T.astype(float)
        rim = max(contour_generator(z=around).lines(0.75), key=len)[::3]
        self.press("correctFissures")
        options().mode_buttons["add-lung"].click()
        drag(lobes.labels.grid.to_ras(np.c_[np.full(len(rim), number), rim]))
        pause(0.6)
        screenshot("effusion-looped")
        options().back.click()
        drawn = labels_of(self.settings.result).voxels
        np.testing.assert_array_equal(
            drawn[self.region], lobes.left_out_lobes().voxels[self.region]
        )
        self.assertNotIn("A pleural effusion", self.text("flags"))
        self.assertIn("Consolidation", self.text("opacity0"))


class OtherScans(PanelTest):
    def add_file(self, kind, volume):
        write_volume(volume, self.folder / "scan.nii.gz")
        self.tab("Other scans")
        self.choose("scanKind", kind)
        self.press("openMap", type_path(self.folder / "scan.nii.gz"))
        self.finish()
        self.assertEqual(self.text("runMessage"), "")
        self.assertTrue(is_in_view(self.control("numbers")))
        pause(0.2)  # Qt lays the tab out again once its events have run.
        screenshot(kind)
        table, below = self.control("numbers"), self.control("defectRule").parentWidget()
        self.assertLessEqual(table.y + table.height, below.y)
        return self.cells("numbers")

    def test_a_map_of_the_whole_chest_is_aligned_by_the_image_taken_with_it(self):
        body, shift = chest(pixels=96), np.eye(4) + 15 * np.eye(4, k=3)
        self.panel.choose(add_true_lobes(slicer.mrmlScene, body, "MR"))
        write_volume(move_volume(body.image, shift), self.folder / "anatomy.nii.gz")
        t1 = body.lobes.with_voxels(np.where(body.lobes.voxels > 0, 1200.0, 600.0))
        self.tab("Other scans")
        self.control("mapAnatomy").checked = True
        self.addCleanup(self.control("mapAnatomy").setChecked, False)
        self.choose("scanKind", "map")
        volume = add_volume(slicer.mrmlScene, move_volume(t1, shift), "T1")
        answer_next_dialog(type_path(self.folder / "anatomy.nii.gz"))
        self.control("mapVolume").nodeActivated(volume)
        self.finish()
        screenshot("map-with-anatomy")
        self.assertEqual(self.analysis.other_maps["map"].method, "anatomy")
        self.assertGreater(self.analysis.map_rows[-1]["mean"], 1150)

    def test_a_xenon_scan_from_another_breath_hold_is_aligned_and_shown(self):
        body = chest(pixels=96)
        self.panel.choose(add_true_lobes(slicer.mrmlScene, body, "MR"))
        lobes, noise = (
            body.lobes.voxels,
            np.random.default_rng(0).rayleigh(3, body.lobes.grid.shape),
        )
        gas = body.lobes.with_voxels(100.0 * ((lobes > 0) & (lobes != 4)) + noise)
        rows = self.add_file("xenon", move_volume(gas, np.eye(4) + 15 * np.eye(4, k=3)))
        defects = {lobe: float(row["Defect %"]) for lobe, row in rows.items()}
        self.assertGreater(defects["RML"], 85)
        self.assertLess(max(defects[lobe] for lobe in ("LUL", "LLL", "RUL", "RLL")), 10)
        self.assertIn("aligned", self.text("numbersRule"))
        self.assertIn("xenon", drawn_on("LobeMap1")[0][0])
        self.press("removeScan")
        self.assertEqual(self.analysis.other_maps, {})

    def test_an_expiration_gives_each_lobes_two_volumes(self):
        grid = coronal_grid((40, 72, 72), (5, 5, 5))
        full, empty = chest(grid=grid, breath=1), chest(grid=grid, breath=0)
        self.panel.choose(add_true_lobes(slicer.mrmlScene, full, "MR"))
        lung = self.add_file("expiration", empty.image)["Whole lung"]
        volumes = [np.count_nonzero(each.lobes.voxels) * grid.voxel_ml for each in (full, empty)]
        shown = [float(lung[f"{phase}, ml"]) for phase in ("Inspiration", "Expiration")]
        np.testing.assert_allclose(shown, volumes, rtol=0.1)
        self.assertLess(shown[1], shown[0])
