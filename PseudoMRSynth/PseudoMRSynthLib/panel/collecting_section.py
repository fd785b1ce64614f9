"""Adding the scene's CT, or a folder of CTs, to a training set."""

from collections.abc import Callable
from pathlib import Path

import qt
from slicer.i18n import tr as _

from lobemr.jobs.background import BackgroundJob
from lobemr.synthesis.labelling.labeller import LabellerUnavailable
from LungLobeMRLib.panel.controls import PathField, button, describe, row, section
from LungLobeMRLib.panel.job_progress import JobProgress
from PseudoMRSynthLib import slow_steps
from PseudoMRSynthLib.dependencies import has_labeller
from PseudoMRSynthLib.panel.labelling_section import LabellingSection
from PseudoMRSynthLib.scene_chest import Chest


class CollectingSection:
    def __init__(
        self,
        layout: qt.QLayout,
        chest: Callable[[], Chest | None],
        labelling: LabellingSection,
        lung_area_cm2: Callable[[], float],
    ) -> None:
        self._chest, self._labelling, self._area = chest, labelling, lung_area_cm2
        form = section(
            layout,
            _("Training set"),
            _("It keeps each CT once; training draws every variant from it on the fly."),
            folded=True,
        )
        self._folder = PathField(
            "setFolder",
            _("A new folder, or a training set to add to. Whoever is in it keeps their split."),
            _("A new folder, or a set to add to"),
        )
        self.person = describe(
            qt.QLineEdit(),
            "person",
            _(
                "Optional. A pseudonym that all of one person's CTs share, so that they stay in "
                "one split. It is written into the set. Without it, the DICOM patient ID tells."
            ),
        )
        self.person.placeholderText = _("Pseudonym (optional)")
        self._add_one = button(
            _("Add this CT"),
            "addCt",
            _("Add the CT with its lobes as they are now. Adding it again renews them."),
            lambda: self.activity.start(self._adding_one, self.activity.message.say),
        )
        self._cts = PathField(
            "ctFolder",
            _("A folder of .mhd, NIfTI or NRRD files, or of DICOM sub-folders."),
            _("A folder of CTs"),
        )
        self._add_many = button(
            _("Add folder"),
            "addFolder",
            _("Label and add every CT that is not in the set yet. A cancelled run resumes."),
            lambda: self.activity.start(self._adding_many, self._added_many),
        )
        self._list = PathField(
            "ctList",
            _("Optional. A name on each line, or a table with the columns path, subject and use."),
            _("All CTs in the folder"),
            _("Lists (*.csv *.tsv *.txt *.xlsx)"),
        )
        self._lobes = PathField(
            "lobesFolder",
            _("Optional. A folder of your own lobes, in files that are named like the CTs."),
            _("Beside each CT, else labelled"),
        )
        form.addRow(_("Set:"), self._folder)
        form.addRow(_("This CT:"), row(self.person, self._add_one))
        form.addRow(_("Many CTs:"), row(self._cts, self._add_many))
        form.addRow(_("Only these:"), self._list)
        form.addRow(_("Their lobes:"), self._lobes)
        self.activity = JobProgress(form, "collecting", self.update)

    def folder(self) -> Path:
        return self._folder.required(_("Choose the folder under 'Training set'."))

    def update(self) -> None:
        self._add_many.enabled = self.activity.job is None
        self._add_one.enabled = self.activity.job is None and self._chest() is not None

    def _adding_one(self) -> BackgroundJob:
        chest = self._chest()
        assert chest is not None
        return slow_steps.start_adding_one(
            self.folder(), chest, self.person.text.strip(), self._area()
        )

    def _adding_many(self) -> BackgroundJob:
        cts = self._cts.required(_("Choose the folder of CTs."))
        labeller = self._labelling.kind, self._labelling.weights
        return slow_steps.start_adding_many(
            self.folder(), cts, self._list.path, self._lobes.path, *labeller, self._area()
        )

    def _added_many(self, outcome: str | LabellerUnavailable) -> None:
        """Report the outcome, or install the labeller that a CT turned out to need."""
        if isinstance(outcome, str):
            self.activity.message.say(outcome)
        elif has_labeller(self._labelling.kind):
            raise outcome
        else:
            self._labelling.install()
            self.activity.start(self._adding_many, self._added_many)
