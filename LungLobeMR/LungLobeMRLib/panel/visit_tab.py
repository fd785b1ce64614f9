"""Each lobe's change since the last visit, and whether it exceeds the error."""

import re
from collections.abc import Callable

from slicer.i18n import tr as _

from lobemr.storage.json_format import Record
from LungLobeMRLib.logic.exam_state import ExamState
from LungLobeMRLib.panel.controls import Message, button, column
from LungLobeMRLib.panel.value_table import Column, ValueTable

_TIP = _("In percentage points, ± the error of measurement. A fall is better.")
_COLUMNS = [
    Column("abbreviation", _("Lobe"), ""),
    Column("vdp", _("VDP change"), "", _TIP),
    Column("qdp", _("QDP change"), "", _TIP),
    Column("volume_change_ml", _("ml"), "+.0f", _("The change in volume.")),
]


class VisitTab:
    def __init__(self, open_visit: Callable[[], None]) -> None:
        self._table = ValueTable("changes", _("This visit minus the last. It follows your edits."))
        self._notes = Message("changeNotes")
        self._open = button(
            _("Open the last visit…"),
            "openLastVisit",
            _("Choose the folder in which this patient's earlier result was saved."),
            open_visit,
        )
        self.widget = column(self._table.widget, self._notes.label, self._open)

    def update(self, state: ExamState, *, in_study: bool) -> None:
        changes = state.context.changes
        rows = [each | _put_into_words(each) for each in changes]
        self._table.show(_COLUMNS, rows)
        notes = " ".join(
            dict.fromkeys(re.findall(r"\S.*?\.(?= |$)", " ".join(c["notes"] for c in changes)))
        )
        self._notes.say(notes if changes else _("No earlier visit of this patient is known."))
        self._open.visible = not in_study


def _put_into_words(change: Record) -> Record:
    words: Record = {"in_bold": [name for name in ("vdp", "qdp") if change[f"{name}_change_real"]]}
    for name in ("vdp", "qdp"):
        points, error, is_real = (change[f"{name}_change{e}"] for e in ("", "_scatter", "_real"))
        if points is not None:
            verdict = _("better") if points < 0 else _("worse")
            words[name] = f"{points:+.1f}" + ("" if change["comparable"] else _(", not comparable"))
            if is_real is not None:
                words[name] += f" ± {error:.1f}, {verdict if is_real else _('within error')}"
    return words
