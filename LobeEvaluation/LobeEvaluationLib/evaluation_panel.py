"""The evaluation's controls: inputs, settings, Evaluate, and the results."""

import qt
import slicer
from slicer.i18n import tr as _

from LobeEvaluationLib.method_inputs import FolderInputs, Inputs, SceneInputs
from LobeEvaluationLib.results_panel import ResultsPanel
from lobemr.evaluation.comparison import PLANES
from lobemr.evaluation.evaluating import Evaluation
from lobemr.evaluation.report import Tables, cautions
from lobemr.jobs.background import BackgroundJob
from LungLobeMRLib.logic.child_work import evaluate_study
from LungLobeMRLib.panel.controls import button, describe, section
from LungLobeMRLib.panel.job_progress import JobProgress


class EvaluationPanel:
    def __init__(self, layout: qt.QLayout) -> None:
        self.scene_inputs, self.folder_inputs = SceneInputs(), FolderInputs()
        self.tabs = qt.QTabWidget()
        # Slicer widens its panel late, so ask from the start for what the table needs.
        self.tabs.minimumWidth = self.tabs.fontMetrics().width("0" * 54)
        self.tabs.addTab(self.scene_inputs, _("Case in the scene"))
        self.tabs.addTab(self.folder_inputs, _("Cohort in folders"))
        self.tabs.setTabToolTip(0, _("Compare segmentations or label maps that are loaded."))
        self.tabs.setTabToolTip(1, _("Compare files that have the same names in each folder."))
        self.tabs.currentChanged.connect(lambda index: self._refresh())
        for inputs in (self.scene_inputs, self.folder_inputs):
            # The new row has a size only after the next turn of the event loop.
            inputs.add_button.connect("clicked()", lambda: qt.QTimer.singleShot(0, self._fit_tabs))
        self.consensus = describe(
            qt.QCheckBox(_("Compare lobes inside the consensus lung")),
            "consensus",
            _("Only where both have lung, so that the fissures alone count."),
        )
        self.plane = describe(
            qt.QComboBox(), "slicePlane", _("The slices of the Hausdorff distance by slice.")
        )
        self.plane.addItems([_("as acquired if thick, else coronal"), *PLANES])
        self.button = button(
            _("Evaluate"), "evaluate", _("Measure every method against the reference."), self.start
        )
        self.button.styleSheet = "QPushButton { font-weight: bold; padding: 8px }"

        form = section(layout, _("Compare"), _("Measure methods or readers against a reference."))
        self.inputs_box = form.parentWidget()
        form.addRow(self.tabs)
        tip = _("The consensus lung, the plane of the slices, and label mappings.")
        advanced = section(form, _("Advanced"), tip, folded=True)
        self.advanced = advanced.parentWidget()
        advanced.addRow(self.consensus)
        advanced.addRow(_("Slices:"), self.plane)
        advanced.addRow(self.scene_inputs.advanced)
        advanced.addRow(self.folder_inputs.advanced)
        form.addRow(self.button)
        # Progress and cautions stay in view when the inputs are folded away.
        layout.addLayout(status := qt.QFormLayout())
        self.activity = JobProgress(status, "evaluation", self._refresh)
        self.status = self.activity.message
        self.results = ResultsPanel(layout, self.status)
        scene = slicer.mrmlScene
        self._closing = scene.AddObserver(scene.StartCloseEvent, lambda *event: self._forget())
        self._refresh()

    def start(self) -> None:
        # Numbers from other inputs must not stay on show beside a refusal.
        self._forget()
        inputs, plane = self._inputs, (None, *PLANES)[self.plane.currentIndex]
        options = {"consensus": self.consensus.checked, "slice_plane": plane}
        self.activity.start(
            lambda: BackgroundJob("Evaluating", evaluate_study, inputs.read_study(), options),
            lambda answer: self._show(*answer, in_scene=inputs is self.scene_inputs),
        )

    def cleanup(self) -> None:
        slicer.mrmlScene.RemoveObserver(self._closing)
        self.activity.cancel()
        self.results.cleanup()

    @property
    def _inputs(self) -> Inputs:
        return (self.scene_inputs, self.folder_inputs)[self.tabs.currentIndex]

    def _forget(self) -> None:
        self.activity.cancel()
        self.results.clear()
        self.inputs_box.collapsed = False
        self.status.say("")

    def _show(self, evaluation: Evaluation, tables: Tables, *, in_scene: bool) -> None:
        self.results.show_results(evaluation, tables, in_scene=in_scene)
        self.inputs_box.collapsed = True
        done = _("Cases evaluated: {count}.").format(count=len(evaluation.cases))
        notes = cautions(evaluation)
        self.status.say("\n".join([done, *notes]), warning=bool(notes))

    def _refresh(self) -> None:
        self.button.enabled = self.activity.job is None
        for inputs in (self.scene_inputs, self.folder_inputs):
            inputs.advanced.visible = inputs is self._inputs
        self._fit_tabs()

    def _fit_tabs(self) -> None:
        """Fit the tabs to the open one. Qt would make each as tall as the tallest."""
        frame = self.tabs.tabBar().sizeHint.height() + 4
        self._inputs.layout().activate()
        self.tabs.setFixedHeight(self._inputs.layout().sizeHint().height() + frame)
