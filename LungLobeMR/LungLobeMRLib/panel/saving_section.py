"""Naming a result, marking it as reviewed, and saving it."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import qt
import slicer
from slicer.i18n import tr as _

from lobemr.errors import InputError
from LungLobeMRLib.logic import exporting
from LungLobeMRLib.logic.exam_nodes import DATE, case_of, date_of, exam_of, rename_exam
from LungLobeMRLib.logic.exam_state import ExamState
from LungLobeMRLib.logic.installing import REQUIREMENTS, ensure_installed
from LungLobeMRLib.logic.node_analysis import set_reviewed
from LungLobeMRLib.panel import dialogs
from LungLobeMRLib.panel.controls import Message, describe, row

_FOLDER, _DICOM_FOLDER = "folder", "dicom"
_EXPORTS = {
    ".pdf": _("Report, PDF"),
    ".html": _("Report, web page"),
    _FOLDER: _("Folder with report, image, lobes, maps and tables"),
    _DICOM_FOLDER: _("That folder with DICOM for the PACS"),
    ".nii.gz": _("Label map, NIfTI"),
    ".nrrd": _("Label map, NRRD"),
    ".seg.nrrd": _("Slicer segmentation"),
    ".dcm": _("DICOM SEG"),
    ".csv": _("Table of volumes, CSV"),
}


class SavingSection:
    """`reader` gives the reader's name or raises InputError, and `changed` updates the panel."""

    def __init__(
        self, message: Message, reader: Callable[[], str], changed: Callable[[], None]
    ) -> None:
        self._message, self._reader, self._changed = message, reader, changed
        self._node: slicer.vtkMRMLSegmentationNode = None
        self._case = describe(
            qt.QLineEdit(),
            "caseName",
            _("What the report calls this exam: a study number, not the patient's name."),
        )
        self._date = describe(qt.QLineEdit(), "examDate", _("The day of the exam, for the report."))
        self._date.placeholderText = _("YYYY-MM-DD")
        self._case.connect("textEdited(QString)", self._rename)
        self._date.connect("textEdited(QString)", self._redate)
        self._reviewed = describe(
            qt.QCheckBox(_("Reviewed")),
            "reviewed",
            _("Record that you have checked this result. Any later edit clears the mark."),
        )
        self._reviewed.connect("clicked(bool)", self._mark)
        export = describe(qt.QPushButton(_("Export")), "export", _("Save it as it is now."))
        export.setMenu(qt.QMenu(export))
        for ending, kind in _EXPORTS.items():
            action = export.menu().addAction(f"{kind}…")
            action.objectName = f"export {ending}"
            action.connect("triggered()", partial(self._export, ending))
        labels = qt.QLabel(_("Case:")), qt.QLabel(_("Date:"))
        self.widget = row(
            *(labels[0], self._case, labels[1], self._date, self._reviewed, export),
            stretch=(0, 4, 0, 3),
        )
        # Else it would widen the panel.
        self.widget.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)

    def update(self, state: ExamState) -> None:
        self._node, exam = state.node, exam_of(state.node)
        for field, text in ((self._case, case_of(exam)), (self._date, date_of(exam))):
            field.enabled = exam is not None
            if field.text != text and not field.hasFocus():
                field.text, field.cursorPosition = text, 0
        self._reviewed.checked = bool(state.analysis and state.analysis.segmentation.reviewed)

    def accept(self) -> None:
        """Mark the result as reviewed, and save its folder: with DICOM if it can have that."""
        kind = _FOLDER
        with suppress(InputError):
            exporting.check_dicom_images(self._node)
            kind = _DICOM_FOLDER
        if self._mark(True):
            self._export(kind)

    def _mark(self, reviewed: bool) -> bool:
        is_done = False
        with self._message.reporting():
            set_reviewed(self._node, self._reader() if reviewed else None)
            is_done = True
        self._changed()
        return is_done

    def _rename(self, text: str) -> None:
        rename_exam(exam_of(self._node), text.strip())
        self._changed()

    def _redate(self, text: str) -> None:
        if exam := exam_of(self._node):
            exam.SetAttribute(DATE, text.strip())
        self._changed()

    def _export(self, ending: str) -> None:
        node, is_folder = self._node, ending in (_FOLDER, _DICOM_FOLDER)
        notes: list[str] = []
        with self._message.reporting():
            # Refuse before the user has chosen a file.
            if ending in (".dcm", _DICOM_FOLDER):
                exporting.check_dicom_images(node)
            ensure_installed(REQUIREMENTS, _("Saving needs"), dialogs.confirm)
            if is_folder:
                path = dialogs.ask_for_results_folder()
            else:
                # With the case in its name, one exam's file is not put over another's.
                case = re.sub(r"[^\w-]+", "_", case_of(exam_of(node))).strip("_")
                stem = "report" if ending in (".html", ".pdf") else "lobes"
                path = dialogs.ask_for_file(f"{case}-{stem}".lstrip("-"), ending, _EXPORTS[ending])
            if path is None:
                return
            with slicer.util.WaitCursor():
                if is_folder:
                    path, dicom = exporting.place_folder(node, path), ending == _DICOM_FOLDER
                    exporting.export_folder(node, path, dicom=dicom, say=notes.append)
                    notes.insert(0, _("It holds DICOM.") if dicom else _("It holds no DICOM."))
                else:
                    exporting.export(node, path, overwrite=True, say=notes.append)
            self._message.say(" ".join([_("Saved {name}.").format(name=path.name), *notes]))
        self._changed()
