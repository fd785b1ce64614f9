"""The last steps: reading the result, correcting it, marking it as reviewed, and saving it."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from lobemr.anatomy.anatomy import Anatomy
from lobemr.anatomy.structures import LUNGS, WHOLE_LUNG
from lobemr.storage.json_format import Record
from LungLobeMRLib.bridge.node_records import record_of
from LungLobeMRLib.bridge.table_nodes import read_table
from LungLobeMRLib.fissures.editor import open_fissure_editor
from LungLobeMRLib.logic.doubt import doubt_of
from LungLobeMRLib.logic.exam_nodes import (
    CASE,
    DATE,
    case_of,
    date_of,
    declared_of,
    exam_of,
    stack_of,
)
from LungLobeMRLib.logic.exporting import check_dicom_images, export, export_dicom, export_folder
from LungLobeMRLib.logic.installing import REQUIREMENTS, ensure_installed
from LungLobeMRLib.logic.map_nodes import FUNCTION, has_maps
from LungLobeMRLib.logic.node_results import PROBLEM, TABLE, set_reviewed
from LungLobeMRLib.logic.parameters import LungLobeMRParameterNode
from LungLobeMRLib.panel import dialogs
from LungLobeMRLib.panel.controls import Message, button, describe, row, selector, show_row
from LungLobeMRLib.panel.exam_display import ExamDisplay
from LungLobeMRLib.panel.value_table import Column, ValueTable

# In Slicer's own settings, as one reader goes through many scenes.
READER_SETTING = "LungLobeMR/Reader"
_FOLDER, _DICOM_FOLDER = "folder", "dicom"


class ResultSection:
    def __init__(
        self,
        form: qt.QFormLayout,
        settings: Callable[[], LungLobeMRParameterNode],
        display: ExamDisplay,
    ) -> None:
        self._form, self._settings, self._display = form, settings, display
        self.result = selector(
            "result",
            _("The result to work on. A segmentation that you loaded or drew will do too."),
            "vtkMRMLSegmentationNode",
            none=_("None yet"),
        )
        self.table = ValueTable("volumes", _("This table follows your edits."))
        self.flags, self.message = Message("flags"), Message("resultMessage")
        self.doubt = describe(
            qt.QCheckBox(_("Show doubt")),
            "showDoubt",
            _(
                "Red where the models are unsure which lobe a voxel is in. A wide red band is a "
                "fissure that was guessed. It does not follow your edits."
            ),
        )
        correct = button(
            _("Correct fissures"),
            "correctFissures",
            _("Open the Segment Editor, ready to draw a fissure. The numbers follow your edits."),
            self.correct,
        )
        self.reviewed = describe(
            qt.QCheckBox(_("Reviewed")),
            "reviewed",
            _("Record that you have checked this result. Any later edit clears the mark."),
        )
        self.reviewed.connect("clicked(bool)", self._mark)
        self.reader = describe(
            qt.QLineEdit(), "readerName", _("Your name, for the record and the report.")
        )
        self.reader.placeholderText = _("Reader")
        self.reader.text = self._known_reader = qt.QSettings().value(READER_SETTING, "")
        self.reader.connect("editingFinished()", self._keep_reader)
        self.case = describe(
            qt.QLineEdit(),
            "caseName",
            _("What the report calls this exam: a study number, not the patient's name."),
        )
        self.case.placeholderText = _("Case number")
        self.date = describe(qt.QLineEdit(), "examDate", _("The day of the exam, for the report."))
        self.date.placeholderText = _("Exam date")
        self.case.connect("textEdited(QString)", partial(self._note_on_exam, CASE))
        self.date.connect("textEdited(QString)", partial(self._note_on_exam, DATE))
        page = button(
            _("Save report…"),
            "saveReport",
            _("One HTML page with pictures, numbers and warnings. It does not name the patient."),
            lambda: self._save(".html", _("Web page")),
        )
        self.export = describe(
            qt.QPushButton(_("Export")),
            "export",
            _("Save the lobes as they are now, and the maps."),
        )
        self.export.setMenu(qt.QMenu(self.export))
        for ending, kind in {
            _FOLDER: _("Folder with image, lobes, maps and tables"),
            _DICOM_FOLDER: _("DICOM SEG and Parametric Maps"),
            ".nii.gz": _("Label map, NIfTI"),
            ".nrrd": _("Label map, NRRD"),
            ".seg.nrrd": _("Slicer segmentation"),
            ".dcm": _("DICOM SEG"),
            ".csv": _("Table of volumes, CSV"),
        }.items():
            action = self.export.menu().addAction(f"{kind}…")
            action.objectName = f"export {ending}"
            action.connect("triggered()", partial(self._save, ending, kind))
        self._rows = [
            row(*display.buttons, self.doubt),
            row(correct, self.reviewed, self.reader),
            row(self.case, self.date, page, self.export, stretch=(4, 3)),
        ]
        form.addRow(_("Result:"), self.result)
        # In a study the list takes room, and the warnings are why a case is at its top.
        self._case_flags = Message("caseFlags")
        above = self._rows[0], self._case_flags.label, self.table.widget
        for widget in (*above, *self._rows[1:], self.message.label, self.flags.label):
            form.addRow(widget)

    def update(self, *, in_study: bool = False) -> None:
        node = self._settings().result
        record = (node and record_of(node)) or {}
        function = read_table(node.GetNodeReference(FUNCTION)) if has_maps(node) else []
        rows = _tabulate(record, function)
        has_function = any("vdp_percent" in each for each in rows)
        self.table.show(
            [each for each in _columns() if not (has_function and each.key == "share_percent")],
            rows,
        )
        found = _list_warnings(node, record, function, in_study) if record else []
        warnings = "\n".join(f"• {each}" for each in found)
        self.flags.say("" if in_study else warnings, warning=True)
        self._case_flags.say(warnings if in_study else "", warning=True)
        self.reviewed.checked = record.get("reviewed", False)
        self.reviewed.text = _("Reviewed by") if record.get("reviewed") else _("Reviewed")
        reader = record.get("reader") or qt.QSettings().value(READER_SETTING, "")
        # Only when it changes, or a late refresh would wipe a name that was just entered.
        if reader != self._known_reader and not self.reader.hasFocus():
            self.reader.text = self._known_reader = reader
        exam = exam_of(node)
        for field, text in ((self.case, case_of(exam)), (self.date, date_of(exam))):
            field.enabled = exam is not None
            if field.text != text:
                field.text, field.cursorPosition = text, 0
        self.doubt.enabled = bool(node and doubt_of(node))
        show_row(
            self._form,
            self.result,
            _has_a_choice(self._settings().inputVolume, node) and not in_study,
        )
        for each in self._rows:
            # A study has its own buttons to correct and to save.
            each.visible = node is not None and (each is self._rows[0] or not in_study)

    def correct(self) -> None:
        node = self._settings().result
        with self.message.reporting():
            self._display.prepare_for_drawing()
            open_fissure_editor(node, stack_of(node))
            # The editor clears the label layer.
            self._display.update()

    def _mark(self, reviewed: bool) -> None:
        with self.message.reporting():
            set_reviewed(self._settings().result, reviewed, self.reader.text.strip())
        self.update()

    def _keep_reader(self) -> None:
        if self.reader.modified:
            self.reader.modified = False
            qt.QSettings().setValue(READER_SETTING, self.reader.text.strip())
            if self.reviewed.checked:
                self._mark(True)

    def _note_on_exam(self, name: str, text: str) -> None:
        if exam := exam_of(self._settings().result):
            exam.SetAttribute(name, text)

    def _save(self, ending: str, kind: str) -> None:
        node, reader = self._settings().result, self.reader.text.strip()
        notes: list[str] = []
        with self.message.reporting():
            # Refuse before the user has chosen a file.
            if ending in (".dcm", _DICOM_FOLDER):
                check_dicom_images(node)
            if ending in (".html", _FOLDER):
                ensure_installed(REQUIREMENTS, _("The report needs"), dialogs.confirm)
            if ending in (_FOLDER, _DICOM_FOLDER):
                path = dialogs.ask_for_folder(kind)
            else:
                stem = "report" if ending == ".html" else "lobes"
                path = dialogs.ask_for_file(_name_file(node, stem), ending, kind)
            if path is None:
                return
            with slicer.util.WaitCursor():
                if ending == _FOLDER:
                    export_folder(node, path, reader=reader, say=notes.append)
                elif ending == _DICOM_FOLDER:
                    export_dicom(node, path)
                else:
                    export(node, path, overwrite=True, reader=reader, say=notes.append)
            self.message.say(" ".join([_("Saved {name}.").format(name=path.name), *notes]))


def _has_a_choice(
    volume: slicer.vtkMRMLScalarVolumeNode | None, node: slicer.vtkMRMLSegmentationNode | None
) -> bool:
    """Tell whether there is another segmentation that choosing an exam would not lead to."""
    others = [
        each for each in slicer.util.getNodesByClass("vtkMRMLSegmentationNode") if each is not node
    ]
    return any(not record_of(each) or exam_of(each) in (None, exam_of(volume)) for each in others)


def _name_file(node: slicer.vtkMRMLSegmentationNode, what: str) -> str:
    """Suggest a name with the case in it, so that one exam's file is not put over another's."""
    case = re.sub(r"[^\w-]+", "_", case_of(exam_of(node))).strip("_")
    return f"{case}-{what}" if case else what


def _columns() -> list[Column]:
    return [
        Column("lobe", "", ""),
        Column("volume_ml", _("ml"), ".0f", _("Volume, counting the gaps between slices.")),
        Column("share_percent", _("Share %"), ".1f", _("Of the whole lung's volume.")),
        Column(
            "confidence",
            _("Conf."),
            ".2f",
            _(
                "The overlap with the true lobe (Dice, 0 to 1) that the models expect. "
                "An edit takes it away."
            ),
        ),
        Column("ventilation", _("Vent."), ".2f", _("Median fractional ventilation, in ml/ml.")),
        Column("perfusion", _("Perf."), ".1f", _("Median pulse, in percent of the lung's signal.")),
        Column("vdp_percent", _("VDP %"), ".1f", _("The share with a ventilation defect.")),
        Column("qdp_percent", _("QDP %"), ".1f", _("The share with a perfusion defect.")),
    ]


def _tabulate(record: Record, function: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Make a row for each lobe, each lung and both, from a record and the rows of its function."""
    if not (volumes := {entry["lobe"]: entry["volume_ml"] for entry in record.get("volumes", ())}):
        return []
    anatomy, total = Anatomy.from_record(record), sum(volumes.values())
    parts = {
        part.key: part
        for part in (*anatomy.expected, *(LUNGS if anatomy.has_lobes else ()), WHOLE_LUNG)
    }
    for lung in LUNGS if anatomy.has_lobes else ():
        volumes[lung.key] = sum(volumes.get(lobe.key, 0) for lobe in anatomy.lobes_of(lung))
    volumes[WHOLE_LUNG.key] = total
    measured = {each.get("lobe"): each for each in function}
    confidence = {} if record.get("edited") else record.get("confidence", {})
    rows = []
    for key, part in parts.items():
        entry = measured.get(key, {}) | {"lobe": key, "is_drawn": part in anatomy.structures}
        if anatomy.is_absent(part):
            entry["volume_ml"] = _("absent")
        else:
            entry |= {
                "volume_ml": volumes.get(key),
                "share_percent": 100 * volumes.get(key, 0) / (total or 1),
            }
        rows.append(entry | ({"confidence": confidence[key]} if key in confidence else {}))
    return rows


def _list_warnings(
    node: slicer.vtkMRMLSegmentationNode,
    record: Record,
    function: list[dict[str, Any]],
    in_study: bool,
) -> list[str]:
    tables = [*read_table(node.GetNodeReference(TABLE)), *function]
    warnings = [*dict.fromkeys(each[PROBLEM] for each in tables if PROBLEM in each)]
    if (exam := exam_of(node)) is None:
        warnings.append(_("These lobes lie on no image that is open. Open their exam."))
    elif not in_study:
        declared, found = declared_of(exam), Anatomy.from_record(record)
        if declared.situs not in (None, found.situs) or declared.apply_to(found) != found:
            warnings.append(_("Click Segment lobes to apply the anatomy that you chose."))
    warnings += [flag["message"] for flag in record.get("flags", ())]
    return warnings + [each["notes"] for each in function[-1:] if each.get("notes")]
