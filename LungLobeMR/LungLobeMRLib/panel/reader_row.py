"""What a reader does with every result: correct it, and accept it under their name."""

from collections.abc import Callable

import qt
from slicer.i18n import tr as _

from lobemr.errors import InputError
from LungLobeMRLib.logic.exam_state import ExamState
from LungLobeMRLib.panel.controls import button, describe, row

# In Slicer's own settings, as one reader goes through many scenes.
READER_SETTING = "LungLobeMR/Reader"


class ReaderRow:
    def __init__(self, correct: Callable[[], None], accept: Callable[[], None]) -> None:
        self._correct = button(
            _("Correct fissures"),
            "correctFissures",
            _("Open the Segment Editor, ready to draw a fissure. The numbers follow your edits."),
            correct,
        )
        self._name = describe(qt.QLineEdit(), "readerName", _("Your name, for the report."))
        self._name.maxLength = 100
        self._name.connect(
            "textEdited(QString)",
            lambda name: qt.QSettings().setValue(READER_SETTING, name.strip()),
        )
        self.accept = button(
            "",
            "accept",
            _(
                "Mark this result as reviewed by you. A study then opens its next case. A single "
                "exam is saved as a folder, with its report and DICOM."
            ),
            accept,
        )
        self.accept.styleSheet = "QPushButton { font-weight: bold; padding: 5px }"
        self._correct.styleSheet = "QPushButton { padding: 5px }"
        label = qt.QLabel(_("Reader:"))
        self.widget = row(self._correct, label, self._name, self.accept, stretch=(0, 0, 1))

    @property
    def name(self) -> str:
        return qt.QSettings().value(READER_SETTING, "")

    def require_name(self) -> str:
        if not self.name:
            self._name.setFocus()
            raise InputError(_("Type your name first. It goes into the report and the tables."))
        return self.name

    def update(self, state: ExamState, *, in_study: bool, idle: bool, can_accept: bool) -> None:
        self.widget.visible = in_study or state.node is not None
        self._correct.enabled, self.accept.enabled = idle and state.node is not None, can_accept
        self.accept.text = _("Accept and next") if in_study else _("Accept and save…")
        if self._name.text.strip() != self.name:
            self._name.text = self.name
