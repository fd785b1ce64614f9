"""Starting, watching and cancelling a training run."""

from collections.abc import Callable
from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _

from lobemr.jobs.background import BackgroundJob
from lobemr.training.config import CT
from lobemr.training.recipes import RecipeInfo, read_recipe, shipped_recipes
from LungLobeMRLib.panel import dialogs
from LungLobeMRLib.panel.controls import (
    Message,
    PathField,
    button,
    describe,
    row,
    section,
    show_row,
)
from LungLobeMRLib.panel.job_progress import JobProgress
from PseudoMRSynthLib.dependencies import ensure_training

_FIRST_RECIPE = "network-1-cpu"
_LOG_CHARACTERS = 20_000


class TrainingSection:
    def __init__(self, layout: qt.QLayout, training_set: Callable[[], Path]) -> None:
        self._training_set = training_set
        # The chest network learns from neither a training set nor MR.
        self._recipes = [each for each in shipped_recipes() if each.name != "chest"]
        self._training: BackgroundJob | None = None
        self._model: Path | None = None
        self._form = form = section(
            layout, _("Training"), _("It runs in a process of its own."), folded=True
        )
        self._recipe = describe(qt.QComboBox(), "recipe", _("Which network to train, and how."))
        self._recipe.addItems([*(recipe.name for recipe in self._recipes), _("Your own config")])
        self._recipe.currentText = _FIRST_RECIPE
        self._summary = Message("recipeSummary")
        self._config = PathField(
            "config", _("A TOML file that names its own data."), "train.toml", "TOML (*.toml)"
        )
        self._mr = PathField("mrFolder", _("Your own MR exams."), _("A folder or a list of exams"))
        self._output = PathField(
            "runFolder",
            _("For the model, its log and its checkpoint. The same folder resumes the run."),
            _("A new folder, or a run to resume"),
        )
        self._small = describe(
            qt.QCheckBox(_("Small, as a quick trial")),
            "small",
            _("Shows that the data and the packages work. Its models are not for patients."),
        )
        self._steps = describe(qt.QSpinBox(), "steps", _("How many batches to learn from."))
        self._steps.maximum, self._steps.singleStep = 10**8, 100
        self._steps.specialValueText = _("As in the recipe")
        self._start = button(
            _("Train"),
            "train",
            _("Start or resume. Closing the scene does not stop it; closing Slicer does."),
            lambda: self.activity.start(self._begin, self._done),
        )
        self._use = button(
            _("Use in LungLobeMR"),
            "useModel",
            _("Open LungLobeMR with the trained model chosen."),
            self._use_model,
        )
        self._log = describe(qt.QPlainTextEdit(), "trainingLog", _("What training has reported."))
        self._log.readOnly, self._log.visible = True, False
        self._log.setFixedHeight(120)
        form.addRow(_("Recipe:"), self._recipe)
        form.addRow(self._summary.label)
        form.addRow(_("Config:"), self._config)
        form.addRow(_("MR:"), self._mr)
        form.addRow(_("Output:"), self._output)
        form.addRow(_("Size:"), self._small)
        form.addRow(_("Steps:"), self._steps)
        form.addRow(row(self._start, self._use))
        self.activity = JobProgress(form, "training", self._update)
        form.addRow(self._log)
        self._recipe.connect("currentIndexChanged(int)", lambda _index: self._update())
        self._update()

    @property
    def _chosen(self) -> RecipeInfo | None:
        """The chosen recipe, or None for the user's own config."""
        return [*self._recipes, None][self._recipe.currentIndex]

    def _update(self) -> None:
        recipe, idle = self._chosen, self.activity.job is None
        self._summary.say(recipe.summary if recipe else "")
        for field, shown in (
            (self._config, recipe is None),
            (self._mr, recipe and (recipe.data != CT or recipe.needs_mr)),
            (self._small, recipe and recipe.has_small),
        ):
            show_row(self._form, field, bool(shown))
        self._start.enabled = self._recipe.enabled = idle
        self._use.enabled = idle and self._model is not None
        log = self._training.log[-_LOG_CHARACTERS:].strip() if self._training else ""
        if log != self._log.plainText:
            self._log.plainText, self._log.visible = log, bool(log)
            self._log.moveCursor(qt.QTextCursor.End)

    def _begin(self) -> BackgroundJob:
        self._training = self._model = None
        recipe = self._chosen
        config = recipe.path if recipe else self._config.required(_("Choose the config."))
        data = mr = None
        if recipe:
            data = self._training_set() if recipe.data == CT else self._exams()
            mr = self._exams() if recipe.needs_mr else None
        output = self._run_folder() if recipe or self._output.path else None
        ensure_training(dialogs.confirm)
        # It needs what was just installed.
        from lobemr.training.running import train_recipe

        given = {"data": data, "output": output, "mr": mr, "steps": self._steps.value}
        changes = {key: value for key, value in given.items() if value}
        small = bool(recipe and recipe.has_small and self._small.checked)
        self._training = BackgroundJob(
            "Training", train_recipe, read_recipe(config, changes=changes, small=small)
        )
        return self._training

    def _exams(self) -> Path:
        return self._mr.required(_("Choose the MR exams."))

    def _run_folder(self) -> Path:
        return self._output.required(_("Choose the output folder."))

    def _done(self, model: Path) -> None:
        from lobemr.training.running import HOW_TO_USE

        self._model = model
        self._update()
        outcome = self._log.plainText.rpartition("\n")[2]
        if outcome.startswith(HOW_TO_USE):
            outcome = _("Click Use in LungLobeMR to segment with it.")
        self.activity.message.say(_("Finished. {outcome}").format(outcome=outcome))

    def _use_model(self) -> None:
        slicer.util.selectModule("LungLobeMR")
        settings = slicer.util.getModuleLogic("LungLobeMR").getParameterNode()
        settings.modelFolder = str(self._model)
