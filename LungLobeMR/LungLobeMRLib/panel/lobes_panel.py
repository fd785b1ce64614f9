"""The sections put together around one exam: its image, lobes, maps, marks and name."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import qt
import slicer
import vtk
from slicer.i18n import tr as _

from lobemr.errors import InputError
from LungLobeMRLib.logic.exam_nodes import (
    exam_of,
    measured_maps,
    owner_of,
    results_of,
)
from LungLobeMRLib.logic.map_nodes import can_be_mapped
from LungLobeMRLib.logic.module_logic import LungLobeMRLogic
from LungLobeMRLib.logic.node_results import add_lobe_table
from LungLobeMRLib.logic.opening import adopt_segmentation, holds_stored_lobes
from LungLobeMRLib.logic.parameters import LungLobeMRParameterNode
from LungLobeMRLib.panel import views
from LungLobeMRLib.panel.advanced import Advanced
from LungLobeMRLib.panel.binding import BoundPanel
from LungLobeMRLib.panel.controls import delay, making_room
from LungLobeMRLib.panel.exam_display import FUNCTION, OTHER_MAP, ExamDisplay
from LungLobeMRLib.panel.exam_section import ExamSection
from LungLobeMRLib.panel.file_reader import dropped_path
from LungLobeMRLib.panel.function_section import FunctionSection
from LungLobeMRLib.panel.numbers_section import NumbersSection
from LungLobeMRLib.panel.result_section import ResultSection
from LungLobeMRLib.panel.result_watcher import edit_watcher, refresh
from LungLobeMRLib.panel.study_section import StudySection

_SEGMENTATION = "vtkMRMLSegmentationNode"


class Panel(BoundPanel[LungLobeMRParameterNode]):
    def __init__(self, logic: LungLobeMRLogic, layout: qt.QVBoxLayout) -> None:
        super().__init__(logic.getParameterNode)
        self._entered, self._is_choosing, self._room = False, False, ExitStack()
        # The exam, result and map that the panel stands for, and what it has seen of the scene.
        self._volume = self._result = self._map = None
        self._known: list[slicer.vtkMRMLSegmentationNode] = []
        self.steps = _DropTarget(lambda path: self.exam.open(path))
        form = qt.QFormLayout(self.steps)
        form.setContentsMargins(0, 0, 0, 0)
        form.setVerticalSpacing(4)
        layout.addWidget(self.steps)
        self.display = ExamDisplay(self.settings, lambda: self.exam.activity)
        self.exam = ExamSection(
            form,
            self.settings,
            self.choose,
            self._on_segmented,
            self._update_buttons,
            lambda folder: self.study.open(folder),
        )
        self.result = ResultSection(form, self.settings, self.display)
        self.study: StudySection = StudySection(
            self.settings, self.exam.activity, self.choose, self.result.correct, self.update
        )
        form.insertRow(0, self.study.widget)
        self.function = FunctionSection(
            layout, self.settings, self.exam.activity, self._on_mapped, self.update
        )
        self.numbers = NumbersSection(layout, self.settings, lambda: self.display.show(OTHER_MAP))
        self.advanced = Advanced(layout, self.settings)
        layout.addStretch(1)

        # A reader adds and removes nodes while it works, so look only once it is quiet.
        self._soon = delay(200, self._follow_loading)
        scene = slicer.mrmlScene
        for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent):
            self.addObserver(scene, event, self._look_soon)
        if coronal := scene.GetSingletonNode("Green", "vtkMRMLSliceCompositeNode"):
            self.addObserver(coronal, vtk.vtkCommand.ModifiedEvent, self._look_soon)
        edit_watcher().listeners.append(self._on_edited)
        controls = {
            "inputVolume": self.exam.volume,
            "result": self.result.result,
            "showDoubt": self.result.doubt,
        }
        self._follow_scene(controls | self.numbers.bound | self.advanced.bound)

    def enter(self) -> None:
        self._entered = True
        self._room.enter_context(making_room())
        edit_watcher().catch_up()
        self._follow_loading()
        if self._result is not None and exam_of(views.shown_volume()) is exam_of(self._result):
            # Another module may have changed the layers, or hidden the lobes.
            views.show_only(self._volume, self._result)
            self.display.show(self.display.mode)

    def exit(self) -> None:
        """Stop following what is loaded. A job goes on."""
        self._entered = False
        self._room.close()

    def cleanup(self) -> None:
        self.study.cleanup()
        self._soon.stop()
        self._on_close()
        self.removeObservers()
        edit_watcher().listeners.remove(self._on_edited)

    def choose(self, node: slicer.vtkMRMLNode | None) -> None:
        """Show all of the exam that a volume, a result or a map belongs to, and nothing else."""
        settings, former = self.settings(), self._volume
        self._is_choosing = True
        try:
            with self.result.message.reporting():
                if node is not None and node.IsA(_SEGMENTATION):
                    adopt_segmentation(node, former)
                    add_lobe_table(node)
                    refresh(node)
            volume, result = exam_of(node), node and owner_of(node)
            if volume is not None and (result is None or node is volume):
                result = next(reversed(results_of(volume)), None)
            maps = measured_maps(result) if result else []
            if former is not None and (volume is None or exam_of(former) is not volume):
                settings.frames, settings.lungSegmentation, settings.mapLabel = "", None, ""
                if volume is not None and self.exam.activity.job is None:
                    self.exam.activity.message.say("")
            self._volume, self._result = settings.inputVolume, settings.result = volume, result
            self._map = settings.mapVolume = node if node in maps else next(reversed(maps), None)
        finally:
            self._is_choosing = False
        self.function.take_up()
        self.numbers.take_up()
        self.display.show_exam()
        self._note_scene()
        self.update()

    def update(self) -> None:
        self._update_buttons()
        self.result.update(in_study=self.study.shows_case)
        for part in (self.numbers, self.advanced):
            part.update()

    def _update_buttons(self) -> None:
        self.exam.update(in_study=self.study.shows_case)
        for part in (self.study, self.display, self.function):
            part.update()

    def _on_bound(self, settings: LungLobeMRParameterNode) -> None:
        """Take up a scene as it was saved, and leave its views alone."""
        self._volume, self._result, self._map = (
            settings.inputVolume,
            settings.result,
            settings.mapVolume,
        )
        if self._result is not None:
            with self.result.message.reporting():
                adopt_segmentation(self._result, self._volume)
                refresh(self._result)
        self.function.take_up()
        self.display.follow_layout()
        self._note_scene()
        if self._result is None:
            # Lobes may have been loaded before the panel was first opened.
            self._known = []
        self.update()
        # An older version could save one exam's image with another's result.
        if self._result is not None and exam_of(self._result) is not exam_of(self._volume):
            self.choose(self._result)

    def _on_close(self, *_: object) -> None:
        self.exam.activity.cancel()
        super()._on_close()
        for message in (self.exam.activity.message, self.result.message, self.numbers.message):
            message.say("")

    def _on_settings(self, *_: object) -> None:
        if self._is_choosing:
            return
        settings = self.settings()
        volume, result, map_node = settings.inputVolume, settings.result, settings.mapVolume
        if (self._volume and not volume) or (self._result and not result):
            # The scene may be in the middle of removing that node.
            self._soon.start()
        elif volume is not self._volume:
            self.choose(volume)
        elif result is not self._result:
            self.choose(result)
        elif map_node is not self._map and self._is_of_another_exam(map_node):
            self.choose(map_node)
        else:
            self._map = map_node
            self.update()

    def _is_of_another_exam(self, volume: slicer.vtkMRMLScalarVolumeNode | None) -> bool:
        return bool(volume and results_of(volume)) and exam_of(volume) is not exam_of(self._volume)

    def _on_segmented(self, node: slicer.vtkMRMLSegmentationNode) -> None:
        self._on_mapped(node)
        if can_be_mapped(node):
            self.function.start(node)

    def _on_mapped(self, node: slicer.vtkMRMLSegmentationNode) -> None:
        """Show a job's result, unless the user has gone on to another exam or to drawing."""
        self._known.append(node)
        if exam_of(node) is not exam_of(self._volume) or exam_of(views.shown_volume()) not in (
            None,
            exam_of(node),
        ):
            node.SetDisplayVisibility(False)
            self.exam.activity.message.say(
                _("{name} is ready. Choose its exam to see it.").format(name=node.GetName())
            )
        elif self._entered or node is not self._result:
            self.choose(node)
        else:
            self.display.mode = FUNCTION
        self.exam.list_exams()
        self.update()

    def _on_edited(self) -> None:
        self.result.message.say("")
        self.update()

    def _look_soon(self, *_: object) -> None:
        self._soon.start()

    def _note_scene(self) -> None:
        self._known = slicer.util.getNodesByClass(_SEGMENTATION)
        self.exam.list_exams()

    def _let_go(self) -> None:
        """Go on without the exam or the result that was deleted or unchosen."""
        settings = self.settings()
        if settings.inputVolume is None:
            self.choose(None)
        else:
            self._result = None
            self.display.show_exam()

    def _follow_loading(self) -> None:
        """Go to whatever was loaded or shown last, so that no exam's lobes lie over another's."""
        if self._settings is None:
            return
        settings = self.settings()
        if (settings.inputVolume, settings.result) != (self._volume, self._result):
            self._let_go()
        if not self._entered:
            return
        nodes = slicer.util.getNodesByClass(_SEGMENTATION)
        fresh = [node for node in nodes if node not in self._known and holds_stored_lobes(node)]
        if (shown := exam_of(views.shown_volume())) not in (None, exam_of(self._volume)):
            # Lobes that were opened before their image.
            if self._volume is None and self._result is not None:
                with suppress(InputError):
                    adopt_segmentation(self._result, shown)
            self.choose(shown)
        if ours := [node for node in fresh if shown is None or exam_of(node) in (None, shown)]:
            self.choose(ours[-1])
        elif fresh:
            views.show_only(self._volume, self._result)
        self._note_scene()
        self.update()


class _DropTarget(qt.QWidget):
    """A widget that opens a dropped folder or file, with none of Slicer's questions."""

    def __init__(self, open_path: Callable[[Path | None], None]) -> None:
        super().__init__()
        self._open, self.acceptDrops = open_path, True

    def dragEnterEvent(self, event: qt.QDragEnterEvent) -> None:
        if dropped_path(event.mimeData()):
            event.acceptProposedAction()

    def dropEvent(self, event: qt.QDropEvent) -> None:
        path = dropped_path(event.mimeData())
        event.acceptProposedAction()
        # The program that it came from waits until this returns.
        qt.QTimer.singleShot(0, lambda: self._open(path))
