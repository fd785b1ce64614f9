"""The sections put together around one exam. Every event ends in `refresh`, which shows it all."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import qt
import slicer
import vtk
from slicer.i18n import tr as _

from lobemr.analysis.request import Request
from lobemr.anatomy.anatomy import Declared
from lobemr.errors import InputError
from lobemr.functional.defects import DefectRule
from lobemr.functional.exam_maps import MissingTimesError, Settings
from LungLobeMRLib.fissures.editor import open_fissure_editor
from LungLobeMRLib.logic import analysing
from LungLobeMRLib.logic.derived_nodes import CINE
from LungLobeMRLib.logic.exam_nodes import (
    derived_volumes,
    exam_of,
    list_strangers,
    owner_of,
    results_in,
    results_of,
    stack_of,
)
from LungLobeMRLib.logic.exam_sources import frames_behind
from LungLobeMRLib.logic.exam_state import ExamState, state_of
from LungLobeMRLib.logic.installing import REQUIREMENTS, ensure_installed, is_installed
from LungLobeMRLib.logic.module_logic import LungLobeMRLogic
from LungLobeMRLib.logic.node_analysis import revise
from LungLobeMRLib.logic.opening import adopt_segmentation, holds_stored_lobes
from LungLobeMRLib.logic.parameters import LungLobeMRParameterNode
from LungLobeMRLib.logic.scene_job import SceneJob
from LungLobeMRLib.panel import captions, dialogs, view_contents, views
from LungLobeMRLib.panel.advanced import Advanced, chosen_models
from LungLobeMRLib.panel.binding import BoundPanel
from LungLobeMRLib.panel.controls import Message, delay, hide_nodes, making_room
from LungLobeMRLib.panel.exam_section import ExamSection
from LungLobeMRLib.panel.file_reader import dropped_path
from LungLobeMRLib.panel.function_section import FunctionSection
from LungLobeMRLib.panel.reader_row import ReaderRow
from LungLobeMRLib.panel.result_section import ResultSection
from LungLobeMRLib.panel.result_watcher import edit_watcher
from LungLobeMRLib.panel.saving_section import SavingSection
from LungLobeMRLib.panel.scans_tab import ScansTab
from LungLobeMRLib.panel.study_section import StudySection

_SEGMENTATION = "vtkMRMLSegmentationNode"


class Panel(BoundPanel[LungLobeMRParameterNode]):
    def __init__(self, logic: LungLobeMRLogic, layout: qt.QVBoxLayout) -> None:
        super().__init__(logic.getParameterNode)
        self._entered, self._is_busy, self._room = False, False, ExitStack()
        # The exam and result that the panel stands for, and what it has seen of the scene.
        self._volume = self._result = None
        self._known: list[slicer.vtkMRMLSegmentationNode] = []
        self.state, self.look = ExamState(), view_contents.Look()
        self._last_tab, self._wants_cine = view_contents.MAPS, False

        self.steps = _DropTarget(lambda path: self.exam.open(path))
        # Slicer widens its panel late, so ask from the start for what the table needs.
        self.steps.minimumWidth = self.steps.fontMetrics().width("0" * 55)
        form = qt.QFormLayout(self.steps)
        form.setContentsMargins(0, 0, 0, 0)
        form.setVerticalSpacing(2)
        layout.addWidget(self.steps)
        self.message = Message("resultMessage")
        self.exam = ExamSection(
            form, self, self._analyse, self._redivide, lambda path: self.study.open(path)
        )
        self.activity = self.exam.activity
        self.reader = ReaderRow(self._correct, self._accept)
        self.study: StudySection = StudySection(self, self.reader)
        self.scans = ScansTab(self)
        self._reading = ResultSection(
            self.message, self.scans, self._click_tab, self._play_cine, self.follow_edits
        )
        self._saving = SavingSection(self.message, self.reader.require_name, self.refresh)
        form.insertRow(0, self.study.widget)
        for widget in (self.reader.widget, self.message.label, self._reading.widget):
            form.addRow(widget)
        form.addRow(self._saving.widget)
        self.function = FunctionSection(layout, self._set_rule, self._compute_maps)
        self.advanced = Advanced(layout, lambda: self._analyse(lung_only=True))
        layout.addStretch(1)

        # A reader adds and removes nodes while it works, so look only once it is quiet.
        self._soon = delay(200, self._follow_loading)
        self._editor_soon, self._loaded_soon = delay(0, self.refresh), delay(0, self._show_loaded)
        self._row_soon = delay(30, self._reading.follow_view)
        scene = slicer.mrmlScene
        for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent):
            self.addObserver(scene, event, self._look_soon)
        if coronal := scene.GetSingletonNode("Green", "vtkMRMLSliceCompositeNode"):
            self.addObserver(coronal, vtk.vtkCommand.ModifiedEvent, self._look_soon)
        edit_watcher().listeners.append(self._on_edited)
        captions.listeners.append(self._row_soon.start)
        bound = self.exam.bound | self.advanced.bound
        self._follow_scene(bound | {"showDoubt": self._reading.lobes.uncertainty})

    def enter(self) -> None:
        self._entered = True
        self._room.enter_context(making_room())
        # When its segmentation is deleted, the unseen editor takes another, and would show that.
        if editor := getattr(slicer.modules, "SegmentEditorWidget", None):
            editor.editor.autoShowSourceVolumeNode = False
            self._room.callback(setattr, editor.editor, "autoShowSourceVolumeNode", True)
        edit_watcher().catch_up()
        self._follow_loading()
        self.follow_edits()

    def exit(self) -> None:
        """Stop following what is loaded. A job goes on."""
        self._entered = self._wants_cine = False
        self._room.close()
        self._editor_soon.start()

    def cleanup(self) -> None:
        self.study.cleanup()
        for timer in (self._soon, self._editor_soon, self._loaded_soon, self._row_soon):
            timer.stop()
        self._on_close()
        self.removeObservers()
        edit_watcher().listeners.remove(self._on_edited)
        captions.listeners.clear()

    def choose(self, node: slicer.vtkMRMLNode | None) -> None:
        """Show all of the exam that a volume or a result belongs to, and nothing else."""
        settings, former = self.settings(), self._volume
        self._is_busy, self._wants_cine = True, False
        try:
            with self.message.reporting():
                if node is not None and node.IsA(_SEGMENTATION):
                    self._install()
                    adopt_segmentation(node, former)
            volume, result = exam_of(node), node and owner_of(node)
            if volume is not None and (result is None or node is volume):
                result = next(reversed(results_of(volume)), None)
            if former is not None and (volume is None or exam_of(former) is not volume):
                settings.frames, settings.lungSegmentation = "", None
                if volume is not None and self.activity.job is None:
                    self.activity.message.say("")
            # The lists must offer the new choice before they can take it.
            self._list_choices(volume)
            self._volume, self._result = settings.inputVolume, settings.result = volume, result
            for each in results_in(slicer.mrmlScene):
                analysing.remove_cine(each)
            state = self._find_state()
            settings.mode = (
                self._last_tab if view_contents.has_news(state, self._last_tab) else "maps"
            )
        finally:
            self._is_busy = False
        self.function.take_up(state.request)
        self._known = slicer.util.getNodesByClass(_SEGMENTATION)
        self.refresh(afresh=True)

    def refresh(self, *, afresh: bool = False) -> None:
        """Show the chosen exam as it is now, in the views and in the panel.

        In another module the views are left alone, unless they show this exam.
        """
        if self._settings is None or self._is_busy:
            return
        settings = self.settings()
        self.state = state = self._find_state()
        editor = slicer.util.selectedModule() == "SegmentEditor" and not self._entered
        editor = editor and slicer.util.getModuleWidget("SegmentEditor").editor
        is_drawing = bool(editor and state.node and editor.segmentationNode() is state.node)
        look = view_contents.choose_look(state, settings)
        self.look = look._replace(cine=self._wants_cine, drawing=is_drawing)
        # An image that was just loaded stays on show, until the panel has followed it.
        is_on_show = exam_of(views.shown_volume()) in (None, exam_of(self._volume))
        if afresh or (is_on_show and (self._entered or views.is_showing(state.node))):
            views.show(self._volume, state, self.look)
        self._list_choices(self._volume)
        self.update_controls()

    def update_controls(self) -> None:
        state, in_study, idle = self.state, self.study.shows_case, self.activity.job is None
        self.exam.update(state, in_study=in_study)
        self.study.update()
        can_accept = idle and (self.study.can_accept if in_study else bool(state.analysis))
        self.reader.update(state, in_study=in_study, idle=idle, can_accept=can_accept)
        self._reading.update(state, self.look, in_study=in_study, idle=idle)
        self.scans.update(state, self.look.other_map, in_study=in_study, idle=idle)
        self._saving.update(state)
        self._saving.widget.visible = state.node is not None and not in_study
        self._saving.widget.enabled = idle
        self.advanced.update(state, ready=idle and self._volume is not None, in_study=in_study)
        # A study's cases keep the batch's settings.
        has_frames = state.analysis and (state.analysis.rows or frames_behind(state.node))
        self.function.box.visible = bool(has_frames) and not in_study
        self.function.compute.enabled = idle

    def follow_edits(self) -> None:
        """Show a reader's work, and map any lung that it added."""
        self.study.note_work()
        self.refresh()
        node, analysis = self.state.node, self.state.analysis
        is_free = self.activity.job is None and not self.study.shows_case
        if analysis and is_free and analysing.needs_mapping_again(node, analysis):
            self._map(node, None)

    def _show_result(self, node: slicer.vtkMRMLSegmentationNode) -> None:
        """Show a job's new result, unless the user has gone on to another exam."""
        self._known.append(node)
        exam = exam_of(node)
        if exam is not exam_of(self._volume) or exam_of(views.shown_volume()) not in (None, exam):
            node.SetDisplayVisibility(False)
            text = _("{name} is ready. Choose its exam to see it.")
            self.activity.message.say(text.format(name=node.GetName()))
            self._list_choices(self._volume)
            return
        self.choose(node)
        # Of all reasons for having no maps, this is the one that the user can answer.
        if (analysis := self.state.analysis) and "--frame-seconds" in analysis.no_maps:
            self._ask_for_times(node)

    def _redivide(self, declared: Declared) -> None:
        """Divide the chosen result's lungs for another anatomy."""
        if self.study.shows_case:
            self.study.declare(declared)
        else:
            given = self.state.node, declared, chosen_models(self.settings())
            self.activity.start(lambda: analysing.start_declaring(*given), self._show_result)
        self.update_controls()

    def _analyse(self, *, lung_only: bool = False) -> None:
        def begin() -> SceneJob:
            self._install()
            settings = self.settings()
            request = Request(
                frames=analysing.parse_frames(settings.frames),
                lung_only=lung_only,
                models=chosen_models(settings),
                function=self.function.read_settings(),
                rule=self.function.read_rule(),
            )
            return analysing.start_analysis(self._volume, request, settings.lungSegmentation)

        self.activity.start(begin, self._show_result)

    def _list_choices(self, volume: slicer.vtkMRMLScalarVolumeNode | None) -> None:
        """Offer as exams no stack or map of a result, and elsewhere nothing of another exam."""
        derived, strangers = derived_volumes(slicer.mrmlScene), list_strangers(volume)
        hide_nodes(self.exam.bound["inputVolume"], derived)
        for each in (self.exam.bound["result"], self.advanced.lungs):
            hide_nodes(each, strangers)
        hide_nodes(self.scans.volume, [*strangers, *derived])

    def _find_state(self) -> ExamState:
        node = self._result if self._result is not None and self._result.GetScene() else None
        if node and not is_installed("nibabel"):
            return ExamState(node, problem=_("Choose this exam again to install what it needs."))
        return state_of(node)

    def _install(self) -> None:
        ensure_installed(REQUIREMENTS, _("LungLobeMR needs"), dialogs.confirm)

    def _click_tab(self, mode: str) -> None:
        self._wants_cine, self._last_tab = False, mode
        self.settings().mode = mode
        self.refresh()

    def _correct(self) -> None:
        with self.message.reporting():
            open_fissure_editor(self.state.node, stack_of(self.state.node))
            self.refresh()

    def _accept(self) -> None:
        (self.study if self.study.shows_case else self._saving).accept()

    def _set_rule(self, rule: DefectRule) -> None:
        if (analysis := self.state.analysis) and analysis.request.rule != rule:
            revise(self.state.node, lambda a: replace(a, request=replace(a.request, rule=rule)))
            self.refresh()

    def _compute_maps(self) -> None:
        with self.activity.message.reporting():
            skipped = self.state.analysis.skip_slices if self.state.analysis else ()
            self._map(self.state.node, replace(self.function.read_settings(), skip_slices=skipped))

    def _map(self, node: slicer.vtkMRMLSegmentationNode, settings: Settings | None) -> None:
        def done(answer: object) -> None:
            self._wants_cine = False
            self.refresh()
            if isinstance(answer, MissingTimesError):
                self._ask_for_times(node)

        self.activity.start(lambda: analysing.start_mapping(node, settings), done)

    def _ask_for_times(self, node: slicer.vtkMRMLSegmentationNode) -> None:
        if node is self.state.node and (seconds := dialogs.ask_for_frame_seconds()):
            self.function.seconds.value = seconds
            self._compute_maps()

    def _play_cine(self, wanted: bool) -> None:
        node = self.state.node

        def play(_proxy: object = None) -> None:
            self._wants_cine = wanted and node is self.state.node and self._entered
            self.refresh()

        if wanted and node.GetNodeReference(CINE) is None:
            source = self.study.exam_source if self.study.shows_case else None
            self.activity.start(lambda: analysing.start_cine(node, source), play)
            self.update_controls()
        else:
            play()

    def _on_bound(self, settings: LungLobeMRParameterNode) -> None:
        """Take up a scene as it was saved."""
        self._volume, self._result, self._wants_cine = settings.inputVolume, settings.result, False
        if (result := self._result) is not None:
            with self.message.reporting():
                self._install()
                adopt_segmentation(result, self._volume)
        # Lobes may have been loaded before the panel was first opened.
        self._known = slicer.util.getNodesByClass(_SEGMENTATION) if result else []
        # An older version could save one exam's image with another's result.
        if result is not None and exam_of(result) is not exam_of(self._volume):
            self.choose(result)
        self.refresh()
        self.function.take_up(self.state.request)
        self._loaded_soon.start()

    def _show_loaded(self) -> None:
        """Show a scene's result, now that Slicer has made the scene's views."""
        if self._result is not None and exam_of(views.shown_volume()) is exam_of(self._result):
            self.refresh(afresh=True)

    def _on_close(self, *_: object) -> None:
        self.activity.cancel()
        super()._on_close()
        self.state = ExamState()
        for message in (self.activity.message, self.message):
            message.say("")

    def _on_settings(self, *_: object) -> None:
        if self._is_busy:
            return
        settings = self.settings()
        volume, result = settings.inputVolume, settings.result
        if (self._volume and not volume) or (self._result and not result):
            # The scene may be in the middle of removing that node.
            self._soon.start()
        elif volume is not self._volume:
            self.choose(volume)
        elif result is not self._result:
            self.choose(result)
        elif view_contents.choose_look(self.state, settings)[:3] != self.look[:3]:
            self.refresh()
        else:
            self._on_edited()
            self.update_controls()

    def _on_edited(self) -> None:
        self.study.note_work()
        if self._find_state() != self.state:
            self.message.say("")
            self.refresh()

    def _look_soon(self, *_: object) -> None:
        self._soon.start()

    def _follow_loading(self) -> None:
        """Go to whatever was loaded or shown last, so that no exam's lobes lie over another's."""
        if self._settings is None:
            return
        settings = self.settings()
        if (settings.inputVolume, settings.result) != (self._volume, self._result):
            # The exam or the result was deleted or unchosen.
            self._result = None
            if settings.inputVolume is None:
                self.choose(None)
            self.refresh(afresh=True)
        if not self._entered:
            return
        nodes = slicer.util.getNodesByClass(_SEGMENTATION)
        fresh = [node for node in nodes if node not in self._known and holds_stored_lobes(node)]
        fresh = [node for node in fresh if node.GetDisplayVisibility()]
        if (shown := exam_of(views.shown_volume())) not in (None, exam_of(self._volume)):
            # Lobes that were opened before their image.
            if self._volume is None and self._result is not None:
                with suppress(InputError):
                    adopt_segmentation(self._result, shown)
            self.choose(shown)
        if ours := [node for node in fresh if shown is None or exam_of(node) in (None, shown)]:
            self.choose(ours[-1])
        elif fresh or len(nodes) != len(self._known):
            self.refresh()
        self._known = nodes
        self._list_choices(self._volume)
        self.exam.update(self.state, in_study=self.study.shows_case)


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
