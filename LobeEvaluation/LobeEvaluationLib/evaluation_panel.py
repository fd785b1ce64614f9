"""The evaluation's controls: inputs, settings, Evaluate, and the results."""

from collections.abc import Callable
from concurrent.futures import Future

import qt
import slicer
from slicer.i18n import tr as _

from LobeEvaluationLib.method_inputs import FolderInputs, Inputs, SceneInputs
from LobeEvaluationLib.results_panel import ResultsPanel
from LobeEvaluationLib.thread_job import Job, Progress
from lobemr.evaluation.comparison import PLANES
from lobemr.evaluation.evaluating import Evaluation, Study, evaluate
from lobemr.evaluation.report import Tables, cautions, tables_of
from LungLobeMRLib.panel.controls import Message, button, described, section


class EvaluationPanel:
    def __init__(self, layout: qt.QLayout) -> None:
        self.job: Job | None = None
        self.scene_inputs, self.folder_inputs = SceneInputs(), FolderInputs()
        self.tabs = qt.QTabWidget()
        self.tabs.addTab(self.scene_inputs, _("Case in the scene"))
        self.tabs.addTab(self.folder_inputs, _("Cohort in folders"))
        self.tabs.setTabToolTip(0, _("Compare segmentations or label maps that are loaded."))
        self.tabs.setTabToolTip(1, _("Compare files that have the same names in each folder."))
        self.tabs.currentChanged.connect(lambda index: self._refresh())
        for inputs in (self.scene_inputs, self.folder_inputs):
            # The new row has a size only after the next turn of the event loop.
            inputs.add_button.connect("clicked()", lambda: qt.QTimer.singleShot(0, self._fit_tabs))
        self.consensus = described(
            qt.QCheckBox(_("Compare lobes inside the consensus lung")),
            "consensus",
            _("Only where both have lung, so that the fissures alone count."),
        )
        self.plane = described(
            qt.QComboBox(), "slicePlane", _("The slices of the Hausdorff distance by slice.")
        )
        self.plane.addItems([_("as acquired if thick, else coronal"), *PLANES])
        self.button = button(
            "",
            "evaluate",
            _("Measure every method against the reference."),
            lambda: self.cancel() if self.job else self.start(),
        )
        self.button.styleSheet = "QPushButton { font-weight: bold; padding: 8px }"
        self.progress = qt.QProgressBar()
        self.status = Message("evaluationStatus")

        form = section(layout, _("Compare"), _("Measure methods or readers against a reference."))
        form.addRow(self.tabs)
        tip = _("The consensus lung, the plane of the slices, and label mappings.")
        advanced = section(form, _("Advanced"), tip, folded=True)
        self.advanced = advanced.parentWidget()
        advanced.addRow(self.consensus)
        advanced.addRow(_("Slices:"), self.plane)
        advanced.addRow(self.scene_inputs.advanced)
        advanced.addRow(self.folder_inputs.advanced)
        for widget in (self.button, self.progress, self.status.label):
            form.addRow(widget)
        self.results = ResultsPanel(layout, self.status)
        scene = slicer.mrmlScene
        self._closing = scene.AddObserver(scene.StartCloseEvent, lambda *event: self._forget())
        self._refresh()

    def start(self) -> None:
        # Numbers from other inputs must not stay on show beside a refusal.
        self._forget()
        with self.status.reporting():
            self._run(self._inputs.study_maker())

    def _run(self, study: Callable[[], Study]) -> None:
        in_scene = self._inputs is self.scene_inputs
        consensus, plane = self.consensus.checked, (None, *PLANES)[self.plane.currentIndex]

        def work(progress: Progress) -> tuple[Evaluation, Tables]:
            evaluation = evaluate(
                study(), consensus=consensus, slice_plane=plane, progress=progress
            )
            progress(1.0, "Statistics")
            return evaluation, tables_of(evaluation)

        self.job = Job(work, self._show_progress, lambda future: self._finish(future, in_scene))
        self._refresh()

    def cancel(self) -> None:
        if self.job:
            self.job.cancel()
            self.job = None
            self.status.say(_("Cancelled."))
            self._refresh()

    def cleanup(self) -> None:
        slicer.mrmlScene.RemoveObserver(self._closing)
        self.cancel()
        self.results.cleanup()

    @property
    def _inputs(self) -> Inputs:
        return (self.scene_inputs, self.folder_inputs)[self.tabs.currentIndex]

    def _forget(self) -> None:
        self.cancel()
        self.results.clear()
        self.status.say("")

    def _show_progress(self, fraction: float, text: str) -> None:
        self.progress.value = round(100 * fraction)
        self.progress.format = text

    def _finish(self, future: Future[tuple[Evaluation, Tables]], in_scene: bool) -> None:
        self.job = None
        self._refresh()
        with self.status.reporting():
            evaluation, tables = future.result()
            self.results.show_results(evaluation, tables, in_scene=in_scene)
            done = _("Cases evaluated: {count}.").format(count=len(evaluation.cases))
            notes = cautions(evaluation)
            self.status.say("\n".join([done, *notes]), warning=bool(notes))

    def _refresh(self) -> None:
        self.button.text = _("Cancel") if self.job else _("Evaluate")
        self.progress.visible = self.job is not None
        for inputs in (self.scene_inputs, self.folder_inputs):
            inputs.advanced.visible = inputs is self._inputs
        self._fit_tabs()

    def _fit_tabs(self) -> None:
        """Qt would make every tab as tall as the tallest."""
        frame = self.tabs.tabBar().sizeHint.height() + 4
        self._inputs.layout().activate()
        self.tabs.setFixedHeight(self._inputs.layout().sizeHint().height() + frame)
