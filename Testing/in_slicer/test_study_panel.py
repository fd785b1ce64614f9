"""Reviewing a study with the mouse, on a laptop's screen."""

import shutil
import tempfile
import time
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
from fissure_driving import drag, options
from panel_driving import (
    PanelTest,
    drawn_on,
    layer_nodes,
    layers,
    slice_widget,
    type_path,
    views_on_show,
)

from fissure_drawing import raised
from lobemr.fissures.kinds import LEFT_OBLIQUE
from lobemr.study import review
from LungLobeMRLib.bridge.segment_reading import labels_of
from LungLobeMRLib.panel.reader_row import READER_SETTING
from LungLobeMRLib.panel.views import shown_volume
from review_study import BROKEN, FIRST, LATER, STILL, lower_fissure, row_of, write_study


def choose_first_reason(dialog):
    dialog.findChild("QComboBox").currentIndex = 0
    screenshot("study-excluding", dialog)
    dialog.accept()


class StudyTest(PanelTest):
    def setUp(self):
        super().setUp()
        self.section = self.widget.panel.study
        self.addCleanup(self.section.pages.finish)
        self.addCleanup(lambda: self.control("closeStudy").click())

    def open_study(self):
        self.press("openStudy", type_path(self.study))

    def states(self):
        cases = self.control("studyCases")
        items = map(cases.topLevelItem, range(cases.topLevelItemCount))
        return {item.text(0): item.text(2) for item in items}

    def click_case(self, name):
        self.look()
        cases = self.control("studyCases")
        cases.scrollToItem(item := cases.topLevelItem(list(self.states()).index(name)))
        click_with_mouse(cases.viewport(), cases.visualItemRect(item).center())
        self.assertEqual(self.section.review.case.name, name, self.text("studyMessage"))

    def look(self):
        """Wait until a click is no longer taken for the second half of a double click."""
        for _ in range(8):
            pause(0.12)

    def accept(self):
        self.look()
        self.press("accept")

    def voxels(self):
        return labels_of(self.settings.result).voxels


class Reviewing(StudyTest):
    @classmethod
    def setUpClass(cls):
        cls.finished = write_study(Path(cls.enterClassContext(tempfile.TemporaryDirectory())))

    def setUp(self):
        super().setUp()
        self.study = shutil.copytree(self.finished, self.folder / "study")
        self.open_study()

    def test_a_study_is_gone_through_without_scrolling(self):
        self.assertEqual(next(iter(self.states())), BROKEN)
        self.assertFalse(self.control("accept").enabled)
        screenshot("study-failed")
        self.press("excludeCase", choose_first_reason)
        self.assertEqual(row_of(self.study, BROKEN)["excluded"], "Motion or artefacts")

        self.click_case(FIRST)
        self.assertEqual(shown_volume().GetName(), FIRST)
        for name in ("studyCases", "volumes"):
            self.assertTrue(is_in_view(self.control(name)), name)
        screenshot("study-case")
        before = row_of(self.study, FIRST, "function", "LL")["volume_ml"]
        self.press("correctFissures")
        drag(raised(labels_of(self.settings.result), LEFT_OBLIQUE, 3, 25))
        screenshot("study-correcting")
        options().back.click()
        self.accept()
        after = row_of(self.study, FIRST, "function", "LL")
        self.assertGreater(float(after["volume_ml"]), float(before))
        self.assertEqual((after["reviewed"], after["reader"]), ("yes", "Dr A"))
        self.assertEqual(self.states()[FIRST], "✓ Dr A")
        self.look()
        self.assertEqual(len(slicer.util.getNodesByClass("vtkMRMLSegmentationNode")), 1)

        self.click_case(LATER)
        before = np.sum(self.voxels() == 2)
        self.press("useReviewedVisit")
        self.assertGreater(np.sum(self.voxels() == 2), before)
        screenshot("study-later-visit")
        shown = [layers(view)[1] for view in ("LobeMap1", "LobeMap2", "LobeDefects")]
        self.assertRegex(str(shown), r"A2 ventilation.*A2 perfusion.*A2 defects")
        self.accept()
        self.assertEqual(shown_volume().GetName(), STILL)
        screenshot("study-still")
        self.accept()
        self.assertEqual(self.text("studyTally"), "4 of 4 done")
        screenshot("study-done")
        self.section.pages.finish()
        self.assertIn("Reviewed by Dr A", (self.study / "subjects" / "A.html").read_text("utf-8"))
        self.assertEqual(logged_errors(), [])

    def test_the_last_visit_lies_beside_this_one_on_one_scale(self):
        self.click_case(FIRST)
        scale = drawn_on("LobeMap1")[1]
        first = slicer.util.arrayFromVolume(layer_nodes("LobeMap1")[1]).copy()
        self.click_case(LATER)
        self.tab("Last visit")
        screenshot("study-last-visit")
        self.assertEqual(views_on_show(), ["LobeEarlier1", "LobeEarlier2", "LobeMap1", "LobeMap2"])
        (then, then_scale), (now, now_scale) = map(drawn_on, ("LobeEarlier1", "LobeMap1"))
        self.assertEqual((then_scale, now_scale), (scale, scale))
        self.assertRegex(then[0] + now[0], r"(?s)2024-02-12.*(slice \d of 6).*2024-08-19.*\1")
        shown = slicer.util.arrayFromVolume(layer_nodes("LobeEarlier1")[1])
        np.testing.assert_array_equal(shown, first)
        change = float(row_of(self.study, LATER, "changes", "LL")["vdp_change"])
        cell = self.cells("changes")["LLL"]["VDP change"]
        self.assertRegex(cell, r", (better|worse|within error)$")
        self.assertEqual(cell.split()[0], f"{change:+.1f}")
        self.assertTrue(is_in_view(self.control("changes")))
        self.tab("Maps")
        self.assertTrue(slice_widget("LobeMap1").mrmlSliceNode().GetUseLabelOutline())
        screenshot("study-maps-again")

    def test_a_slice_is_left_out_and_played_in_a_study(self):
        self.click_case(FIRST)
        self.tab("Slices")
        self.press("leaveOut")
        self.press("playCine")
        self.finish()
        self.assertIn("cine", layers("LobeAnatomy")[0], self.text("runMessage"))
        screenshot("study-slices")
        self.accept()
        row = row_of(self.study, FIRST, "function", "lung")
        self.assertLess(float(row["ventilation_covered_percent"]), 90)

    def test_nothing_is_accepted_without_a_name(self):
        qt.QSettings().setValue(READER_SETTING, "")
        self.click_case(STILL)
        self.accept()
        self.assertIn("your name", self.text("studyMessage"))
        self.assertEqual(row_of(self.study, STILL)["reviewed"], "no")
        key = qt.QKeyEvent(qt.QEvent.KeyPress, qt.Qt.Key_Z, qt.Qt.NoModifier, "Z")
        slicer.app.sendEvent(self.control("readerName"), key)
        self.accept()
        self.assertEqual(row_of(self.study, STILL)["reader"], "Z")

    def test_a_click_that_waited_while_the_next_case_was_drawn_does_not_accept_it(self):
        self.click_case(STILL)
        self.accept()
        time.sleep(0.7)
        slicer.app.processEvents()
        click_with_mouse(self.control("accept"))
        self.assertEqual(self.text("studyTally"), "1 of 4 done")

    def test_corrections_come_back_however_the_case_was_left(self):
        ways = {
            "scene closed": slicer.mrmlScene.Clear,
            "lobes deleted": lambda: slicer.mrmlScene.RemoveNode(self.settings.result),
            "image deleted": lambda: slicer.mrmlScene.RemoveNode(self.settings.inputVolume),
            "study closed": lambda: (self.press("closeStudy"), self.open_study()),
        }
        self.click_case(STILL)
        for way, leave in ways.items():
            drawn = lower_fissure(self.settings.result, 1)
            leave()
            self.click_case(STILL)
            np.testing.assert_array_equal(self.voxels(), drawn, way)
        self.assertEqual(self.states()[STILL], "Draft")

    def test_another_exam_on_show_cannot_be_accepted_as_the_case(self):
        self.click_case(FIRST)
        slicer.util.loadVolume(str(self.study / "cases" / STILL / "image.nii.gz"))
        wait_until(lambda: "not on show" in self.text("caseNote"), seconds=20)
        self.look()
        self.assertFalse(self.control("accept").enabled or self.control("excludeCase").enabled)
        screenshot("study-other-exam")
        self.click_case(FIRST)
        self.assertEqual(shown_volume().GetName(), FIRST)

    def test_the_slower_of_two_readers_sees_the_others_lobes_and_gets_theirs_back(self):
        self.click_case(STILL)
        theirs, mine = self.voxels(), lower_fissure(self.settings.result)
        review.accept(review.open_case(self.study, STILL), "Dr B")
        self.accept()
        self.assertIn("Dr B", self.text("studyMessage"))
        np.testing.assert_array_equal(self.voxels(), theirs)
        screenshot("study-conflict")
        menu = self.control("startFrom").menu()
        menu.aboutToShow()
        menu.actions()[1].trigger()
        np.testing.assert_array_equal(self.voxels(), mine)
        self.accept()
        self.assertEqual(row_of(self.study, STILL)["reader"], "Dr A")

    def test_a_lobe_is_declared_absent(self):
        self.click_case(FIRST)
        self.pick("absentRM")
        self.assertFalse(self.control("accept").enabled)
        self.finish()
        self.assertEqual(self.cells("volumes")["Right middle"]["ml"], "absent")
        self.assertEqual((self.states()[FIRST], self.text("studyMessage")), ("To review", ""))
        self.assertEqual(self.text("accept"), "Accept and next")

    def test_the_unseen_editor_brings_up_no_other_exam_when_a_case_leaves(self):
        other = shutil.copytree(self.study / "cases" / STILL, self.folder / "other")
        self.panel.exam.open(other)
        self.click_case(FIRST)
        self.press("correctFissures")
        options().back.click()
        self.click_case(LATER)
        self.look()
        self.assertEqual((shown_volume().GetName(), self.section.shows_case), (LATER, True))

    def test_cases_leave_no_nodes_behind(self):
        counts = []
        for name in (FIRST, STILL) * 2 + (FIRST,):
            self.click_case(name)
            self.press("correctFissures")
            drag(raised(labels_of(self.settings.result), LEFT_OBLIQUE, 3, 10 + 2 * len(counts)))
            options().back.click()
            self.look()
            counts.append(sorted(node.GetClassName() for node in slicer.mrmlScene.GetNodes()))
        self.assertEqual(counts[2], counts[4])
        self.assertEqual(logged_errors(), [])


class SampleStudy(StudyTest):
    def test_sample_data_opens_the_synthetic_study(self):
        self.addCleanup(setattr, slicer.app, "cachePath", slicer.app.cachePath)
        slicer.app.cachePath = str(self.folder)
        slicer.util.findChild(open_module("SampleData").parent, "Synthetic studyPushButton").click()
        wait_until(lambda: self.section.review or not self.panel.activity.job, 900)
        self.assertEqual(len(self.states()), 6, self.text("runMessage"))
        self.click_case("CHILD1_2024-02-12")
        self.assertGreater(float(self.cells("volumes")["Right upper"]["QDP %"]), 10)
        screenshot("study-sample")
