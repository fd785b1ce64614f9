"""The evaluation's controls: inputs, settings, Evaluate, and the results."""

from concurrent.futures import Future

import ctk
import qt
import slicer
from slicer.i18n import tr as _

from LobeEvaluationLib.inputs import FolderInputs, SceneInputs
from LobeEvaluationLib.job import Job, Progress
from LobeEvaluationLib.results_panel import ResultsPanel
from lobemr.errors import InputError
from lobemr.evaluation.comparison import PLANES
from lobemr.evaluation.outputs import Tables, tables_of
from lobemr.evaluation.report import cautions
from lobemr.evaluation.study import Evaluation, evaluate


class EvaluationPanel(qt.QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.job: Job | None = None
        self.scene_inputs, self.folder_inputs = SceneInputs(), FolderInputs()
        self.tabs = qt.QTabWidget()
        self.tabs.addTab(self.scene_inputs, _("One case in the scene"))
        self.tabs.addTab(self.folder_inputs, _("A cohort in folders"))
        self.tabs.setTabToolTip(0, _("Compare segmentations or label maps that are loaded."))
        self.tabs.setTabToolTip(1, _("Compare files that have the same names in each folder."))
        self.tabs.currentChanged.connect(lambda index: self._refresh())

        self.consensus = qt.QCheckBox(_("Compare lobes inside the consensus lung"))
        self.consensus.toolTip = _("Only where both have lung, so that the fissures alone count.")
        self.plane = qt.QComboBox()
        self.plane.addItems([_("Slices: as acquired if thick, else coronal"), *PLANES])
        self.plane.toolTip = _("The slices of the Hausdorff distance by slice.")
        self.advanced = ctk.ctkCollapsibleButton()
        self.advanced.text = _("Advanced")
        self.advanced.collapsed = True
        self._mappings = qt.QStackedWidget()
        self._mappings.addWidget(self.scene_inputs.advanced)
        self._mappings.addWidget(self.folder_inputs.advanced)
        settings = qt.QVBoxLayout(self.advanced)
        for widget in (self.consensus, self.plane, self._mappings):
            settings.addWidget(widget)

        self.button = qt.QPushButton()
        self.button.toolTip = _("Measure every method against the reference.")
        self.button.styleSheet = "QPushButton { font-weight: bold; padding: 8px }"
        self.button.clicked.connect(lambda: self.cancel() if self.job else self.start())
        self.progress = qt.QProgressBar()
        self.status = qt.QLabel()
        self.status.wordWrap = True
        self.status.textFormat = qt.Qt.PlainText
        self.status.textInteractionFlags = qt.Qt.TextSelectableByMouse
        self.results = ResultsPanel(self.status.setText)

        layout = qt.QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for part in (
            self.tabs,
            self.advanced,
            self.button,
            self.progress,
            self.status,
            self.results,
        ):
            layout.addWidget(part)
        self._closing = slicer.mrmlScene.AddObserver(
            slicer.mrmlScene.StartCloseEvent, lambda *event: self._forget()
        )
        self._refresh()

    def start(self) -> None:
        # Numbers from other inputs must not stay on show beside a refusal.
        self._forget()
        in_scene = self.tabs.currentIndex == 0
        try:
            study = (self.scene_inputs if in_scene else self.folder_inputs).study_maker()
        except InputError as error:
            self.status.text = str(error)
            return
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
            self.status.text = _("Cancelled.")
            self._refresh()

    def cleanup(self) -> None:
        slicer.mrmlScene.RemoveObserver(self._closing)
        self.cancel()
        self.results.cleanup()

    def _forget(self) -> None:
        self.cancel()
        self.results.clear()
        self.status.text = ""

    def _show_progress(self, fraction: float, text: str) -> None:
        self.progress.value = round(100 * fraction)
        self.progress.format = text

    def _finish(self, future: Future[tuple[Evaluation, Tables]], in_scene: bool) -> None:
        self.job = None
        self._refresh()
        with slicer.util.tryWithErrorDisplay(_("The evaluation failed.")):
            try:
                evaluation, tables = future.result()
            except (InputError, OSError) as error:
                self.status.text = str(error)
                return
            self.results.show_results(evaluation, tables, in_scene=in_scene)
            done = _("Cases evaluated: {count}.").format(count=len(evaluation.cases))
            self.status.text = "\n".join([done, *cautions(evaluation)])

    def _refresh(self) -> None:
        self.button.text = _("Cancel") if self.job else _("Evaluate")
        self.progress.visible = self.job is not None
        self._mappings.currentIndex = self.tabs.currentIndex
