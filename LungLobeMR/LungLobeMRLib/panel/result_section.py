"""The result: its table and flags, correcting it, marking it as reviewed, and saving it."""

from collections.abc import Callable

import qt
from slicer.i18n import tr as _

from lobemr.storage.json_format import Record
from LungLobeMRLib.fissures.editor import open_fissure_editor
from LungLobeMRLib.logic.doubt import doubt_of
from LungLobeMRLib.logic.exporting import dicom_files, export
from LungLobeMRLib.logic.node_results import (
    FLAGS,
    TABLE,
    add_lobe_table,
    latest_record,
    referenced_nodes,
    refresh_result,
    set_reviewed,
    stack_of,
)
from LungLobeMRLib.logic.parameters import LungLobeMRParameterNode
from LungLobeMRLib.panel.controls import (
    Message,
    button,
    describe,
    row,
    section,
    selector,
    show_table,
    table_view,
)
from LungLobeMRLib.panel.dialogs import ask_for_file
from LungLobeMRLib.panel.views import show_doubt, show_result


class ResultSection:
    def __init__(self, layout: qt.QLayout, settings: Callable[[], LungLobeMRParameterNode]) -> None:
        self._settings = settings
        form = section(layout, _("Result"), _("Check, correct and save the lobes."))
        self.result = selector(
            "result",
            _("The result to work on. A segmentation that you loaded or drew will do too."),
            "vtkMRMLSegmentationNode",
            none=_("None yet"),
        )
        self.table = table_view(
            "volumes",
            _(
                "Volumes count the gaps between slices. Confidence is the overlap with the true "
                "lobe (Dice, 0 to 1) that the models expect; an edit takes it away."
            ),
        )
        self.flags, self.facts = Message("flags"), Message("facts")
        self.correct = button(
            _("Correct fissures"),
            "correctFissures",
            _("Open the Segment Editor, ready to draw a fissure. The table follows your edits."),
            self._correct,
        )
        self.doubt = describe(
            qt.QCheckBox(_("Show doubt")),
            "showDoubt",
            _(
                "Red where the models are unsure which lobe a voxel is in. A wide red band is a "
                "fissure that was guessed. It does not follow your edits."
            ),
        )
        self.reviewed = describe(
            qt.QCheckBox(_("Reviewed")),
            "reviewed",
            _("Record that you have checked this result. Any later edit clears the mark."),
        )
        self.reviewed.connect("clicked(bool)", self._mark)
        self.page = button(
            _("Save report…"),
            "saveReport",
            _("One HTML page with overlays, volumes and flags. It does not name the patient."),
            lambda: self._save(".html", _("Web page")),
        )
        self.format = describe(qt.QComboBox(), "exportFormat", _("The format to export in."))
        for ending, kind in {
            ".nii.gz": _("Label map, NIfTI"),
            ".nrrd": _("Label map, NRRD"),
            ".seg.nrrd": _("Slicer segmentation"),
            ".dcm": _("DICOM SEG"),
            ".csv": _("Table of volumes, CSV"),
        }.items():
            self.format.addItem(kind, ending)
        self.export = button(
            _("Export…"),
            "export",
            _("Save the segments as they are now. Label values are fixed: 1 LU to 5 RL."),
            lambda: self._save(self.format.currentData, self.format.currentText),
        )
        self.message = Message("resultMessage")
        self._actions = [
            row(self.correct, self.doubt, self.reviewed),
            row(self.page, self.format, self.export),
        ]
        form.addRow(_("Segmentation:"), self.result)
        for widget in (self.table, self.flags.label, self.facts.label, *self._actions):
            form.addRow(widget)
        form.addRow(self.message.label)
        self.bound = {"result": self.result, "showDoubt": self.doubt}

    def take_up(self, *, show: bool) -> None:
        """Another result has been chosen."""
        with self.message.reporting():
            node = self._settings().result
            if show:
                show_result(node)
            if node:
                add_lobe_table(node)
                refresh_result(node)

    def update_doubt(self) -> None:
        settings = self._settings()
        self.doubt.enabled = bool(settings.result and doubt_of(settings.result))
        show_doubt(settings.result if settings.showDoubt else None)

    def update(self) -> None:
        node = self._settings().result
        show_table(self.table, node and next(iter(referenced_nodes(node, TABLE)), None), [FLAGS])
        record = (node and latest_record(node)) or {}
        flags = [flag["message"] for flag in record.get("flags", ())]
        self.flags.say("\n".join(flags), warning=True)
        self.facts.say(" ".join(_facts(record)))
        self.reviewed.checked = record.get("reviewed", False)
        for actions in self._actions:
            actions.enabled = node is not None

    def _correct(self) -> None:
        node = self._settings().result
        with self.message.reporting():
            open_fissure_editor(node, stack_of(node) or self._settings().inputVolume)
            # The editor clears the label layer.
            self.update_doubt()

    def _mark(self, reviewed: bool) -> None:
        with self.message.reporting():
            set_reviewed(self._settings().result, reviewed)
        self.update()

    def _save(self, ending: str, kind: str) -> None:
        node = self._settings().result
        with self.message.reporting():
            # Refuse before the user has chosen a file.
            if ending == ".dcm":
                dicom_files(node)
            if path := ask_for_file("lobes", ending, kind):
                export(node, path, overwrite=True)
                self.message.say(_("Saved {name}.").format(name=path.name))


def _facts(record: Record) -> list[str]:
    facts = list(record.get("notes", ()))
    if frames := record.get("frames"):
        used = ", ".join(map(str, frames))
        facts.append(_("Frames used, slice by slice: {frames}.").format(frames=used))
    if record.get("lung_mask_given"):
        facts.append(_("The lung outline was given."))
    if record.get("edited"):
        facts.append(_("Edited after segmenting."))
    return facts
