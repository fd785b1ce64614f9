"""After any sequence of clicks, the screen is that of the same exam freshly opened.

Opening an exam afresh would cure what the moves left stale. So the screen is noted after each
move, and only once they are all made is each state opened in an empty scene.
"""

import hashlib
import os
import random
import shutil
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import slicer
from driving import logged_errors, open_module, pause
from fissure_driving import drag, editor, options
from panel_driving import drawn_on, layer_nodes, slice_widget, views_on_show
from test_study_panel import StudyTest

from fissure_drawing import raised
from lobemr.analysis.folder import pack
from lobemr.fissures.kinds import LEFT_OBLIQUE
from lobemr.study import review
from LungLobeMRLib.bridge.segment_reading import labels_of
from LungLobeMRLib.bridge.volume_nodes import volume_of, world_grid
from LungLobeMRLib.logic.exam_nodes import DATE, date_of, exam_of
from LungLobeMRLib.panel import aiming
from LungLobeMRLib.panel.result_watcher import edit_watcher
from review_study import FIRST, LATER, STILL, write_study

SEED, MOVES = int(os.environ.get("LOBEMR_SEED", 26)), int(os.environ.get("LOBEMR_MOVES", 300))
TABS = "Lobes", "Maps", "Slices", "Last visit", "Other scans"
TABLES = "volumes", "sliceQuality", "changes", "numbers"


def digest(*arrays):
    return hashlib.sha256(b"".join(np.ascontiguousarray(a).tobytes() for a in arrays)).hexdigest()[
        :8
    ]


def describe_layer(node):
    if node is None:
        return None
    volume, display = volume_of(node), node.GetDisplayNode()
    colours = display.GetColorNode().GetLookupTable()
    palette = [colours.GetTableValue(n) for n in range(min(colours.GetNumberOfTableValues(), 7))]
    is_map = not node.IsA("vtkMRMLLabelMapVolumeNode")
    window = (display.GetWindow(), display.GetLevel()) if is_map else ()
    numbers = volume.grid.affine, np.array(palette), np.array(window)
    return digest(
        np.nan_to_num(volume.voxels.astype("f4"), nan=-1),
        *((a + 0.0013).round(2) + 0 for a in numbers),
    )


def describe_view(name):
    view, layers = slice_widget(name).mrmlSliceNode(), slice_widget(name).mrmlSliceCompositeNode()
    nodes, (texts, bars) = layer_nodes(name), drawn_on(name)
    lobes = [
        (digest(labels_of(node, world_grid(nodes[0])).voxels), display.GetOpacity2DFill())
        for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
        if (display := node.GetDisplayNode()).GetVisibility(view.GetID())
    ]
    assert nodes[2] is None or view.GetUseLabelOutline(), "Filled lobes would hide the map."
    return {
        "layers": [*map(describe_layer, nodes)],
        "opacities": [
            nodes[1] and round(layers.GetForegroundOpacity(), 2),
            nodes[2] and round(layers.GetLabelOpacity(), 2),
        ],
        "lobes": lobes,
        # A fresh copy has another name.
        "texts": [text for text in texts if text != (nodes[0] and nodes[0].GetName())],
        "bars": bars,
        "slab": view.GetSlabReconstructionEnabled(),
    }


class RandomMoves(StudyTest):
    longMessage = False

    @classmethod
    def setUpClass(cls):
        cls.finished = write_study(Path(cls.enterClassContext(tempfile.TemporaryDirectory())))

    def test_the_screen_is_always_that_of_the_exam_freshly_opened(self):
        self.study = shutil.copytree(self.finished, self.folder / "study")
        self.random, self.made, self.screens = random.Random(SEED), [], defaultdict(dict)
        self.open_case()
        while len(self.made) < MOVES:
            moves = self.list_moves()
            (move,) = self.random.choices([*moves], [*moves.values()])
            self.made.append(move.__name__)
            move()
            self.settle()
            self.note_screen()
        # Slicer logs these itself on closing a scene with several segmentations in its editor.
        errors = [each for each in logged_errors() if "updateAllSegmentsFromMRML" not in each]
        print(dict(Counter(self.made)), len(self.screens), "states")
        for state, screens in self.screens.items():
            self.open_afresh(*state)
            for (tab, plane, uncertainty, drawing), seen in screens.items():
                self.look_again(tab, plane, uncertainty, drawing)
                fresh = self.describe_screen()
                for count, screen in seen:
                    wrong = {k: (screen.get(k), fresh.get(k)) for k in screen | fresh}
                    if wrong := {key: pair for key, pair in wrong.items() if pair[0] != pair[1]}:
                        errors.append(f"Move {count}, after {self.made[:count][-6:]}: {wrong}")
        self.assertFalse(errors, "\n".join(errors))

    @property
    def is_drawing(self):
        return slicer.util.selectedModule() == "SegmentEditor"

    def list_moves(self):
        """The moves that can be made now, with their weights."""
        if self.is_drawing:
            return {self.stroke: 3, self.undo: 2, self.redo: 1, self.scroll: 1, self.go_back: 4}
        moves = {self.open_case: 3, self.open_folder: 2, self.load_image: 1}
        if not self.section.shows_case and self.offered("inputVolume"):
            moves[self.switch_exam] = 4
        if self.section.review:
            moves[self.close_study] = 1
        if self.settings.result:
            moves |= {self.click_tab: 7, self.scroll: 2, self.correct: 3, self.enter_editor: 1}
            moves |= {self.accept_it: 2, self.reload: 1, self.visit_data_module: 1}
            moves |= {self.toggle_uncertainty: 1} if self.control("showDoubt").visible else {}
            moves |= {self.toggle_slice: 6} if self.control("leaveOut").visible else {}
        return moves

    def open_case(self):
        if self.section.review is None:
            self.section.open(self.study)
        self.click_case(self.random.choice([FIRST, LATER, STILL]))

    def close_study(self):
        self.click("closeStudy")

    def open_folder(self):
        name = self.random.choice([FIRST, LATER, STILL])
        copy = self.folder / f"{name} at move {len(self.made)}"
        self.panel.exam.open(shutil.copytree(self.finished / "cases" / name, copy))

    def load_image(self):
        slicer.util.loadVolume(str(self.finished / "cases" / STILL / "image.nii.gz"))
        pause(0.3)

    def switch_exam(self):
        exams = self.control("inputVolume")
        exams.setCurrentNode(exams.nodeFromIndex(self.random.randrange(exams.nodeCount())))

    def click_tab(self):
        self.tab(self.random.choice(TABS))

    def scroll(self):
        aiming.go_to_plane(self.settings.inputVolume, 0, self.random.randrange(1, 5))

    def toggle_uncertainty(self):
        self.click("showDoubt")

    def toggle_slice(self):
        self.click("leaveOut")

    def correct(self):
        self.click("correctFissures")

    def enter_editor(self):
        """By Slicer's own list of modules."""
        open_module("SegmentEditor")
        editor().setSegmentationNode(self.settings.result)
        editor().setSourceVolumeNode(self.settings.inputVolume)
        editor().setActiveEffectByName("Fissure")

    def stroke(self):
        drag(raised(labels_of(self.settings.result), LEFT_OBLIQUE, 3, self.random.randint(-9, 9)))

    def undo(self):
        slicer.util.findChild(editor(), "UndoButton").click()

    def redo(self):
        slicer.util.findChild(editor(), "RedoButton").click()

    def go_back(self):
        options().back.click() if options().back.visible else open_module("LungLobeMR")

    def visit_data_module(self):
        open_module("Data")
        pause(0.05)
        open_module("LungLobeMR")

    def accept_it(self):
        self.accept() if self.section.shows_case else self.click("reviewed")

    def reload(self):
        self.assertTrue(slicer.util.saveScene(str(self.folder / "scene.mrb")))
        slicer.mrmlScene.Clear()
        slicer.util.loadScene(str(self.folder / "scene.mrb"))
        pause(0.3)

    def settle(self):
        pause(0.15)
        edit_watcher().catch_up()
        self.finish()

    def describe_screen(self):
        screen = {name: describe_view(name) for name in views_on_show()}
        if not self.is_drawing:
            screen |= {name: self.cells(name) for name in TABLES if self.control(name).visible}
            screen |= {name: self.text(name) for name in ("summary", "flags")}
            screen["row"] = [each.row() for each in self.control("sliceQuality").selectedItems()][
                :1
            ]
        return screen

    def note_screen(self):
        """Keep the screen, and all that it should depend on."""
        if self.settings.result is None:
            for name in views_on_show():
                view = describe_view(name)
                stale = view["lobes"], view["layers"][1:], view["bars"]
                self.assertEqual(stale, ([], [None, None], []), self.made[-8:])
            return
        files, image = pack(analysis := self.analysis), self.settings.inputVolume
        np.testing.assert_array_equal(analysis.image.voxels, volume_of(image).voxels)
        drawn = labels_of(self.settings.result, world_grid(image))
        np.testing.assert_array_equal(analysis.segmentation.labels.voxels, drawn.voxels)
        case = self.section.review.case.name if self.section.shows_case else ""
        others = sorted(self.study.glob("cases/*/analysis.json")) if case else []
        kept = self.folder / digest(files["analysis.json"], *(each.read_bytes() for each in others))
        if not kept.exists():
            (kept / "maps").mkdir(parents=True)
            for name, content in files.items():
                (kept / name).write_bytes(content)
            if case:
                copy = shutil.copytree(self.study, kept / "study")
                self.save_into(copy, case, analysis)
        look = (
            TABS[self.control("modes").currentIndex],
            aiming.find_place(image, 0),
            self.settings.showDoubt,
            self.is_drawing,
        )
        seen = self.screens[kept, case, date_of(image)].setdefault(look, [])
        seen.append((len(self.made), self.describe_screen()))

    def save_into(self, study, case, analysis):
        opened, lobes = review.open_case(study, case), analysis.segmentation
        save = review.accept if lobes.reviewed else review.save_draft
        save(opened, lobes.reader or "Dr A", analysis)

    def open_afresh(self, kept, case, date):
        open_module("LungLobeMR")
        self.control("closeStudy").click()
        slicer.mrmlScene.Clear()
        if case:
            self.section.open(kept / "study")
            self.click_case(case)
        else:
            self.panel.exam.open(kept)
            exam_of(self.settings.result).SetAttribute(DATE, date)

    def look_again(self, tab, plane, uncertainty, drawing):
        open_module("LungLobeMR")
        self.settings.showDoubt = uncertainty
        pause(0.05)
        self.tab(tab)
        if drawing:
            self.correct()
        pause(0.1)
        aiming.go_to_plane(self.settings.inputVolume, 0, plane)
        pause(0.1)
