"""The list of a study's cases."""

import html
from collections.abc import Sequence

import qt
from slicer.i18n import tr as _

from lobemr.study.entries import ARRIVING, UNFINISHED, Entry
from LungLobeMRLib.panel.controls import describe

_ROWS = 3


def make_case_list() -> qt.QTreeWidget:
    cases = describe(
        qt.QTreeWidget(), "studyCases", _("The uncertain exams come first. Click one to open it.")
    )
    cases.setHeaderLabels([_("Case"), _("Warnings"), _("State")])
    cases.rootIsDecorated, cases.uniformRowHeights = False, True
    cases.selectionMode = qt.QAbstractItemView.NoSelection
    cases.horizontalScrollBarPolicy = qt.Qt.ScrollBarAlwaysOff
    header = cases.header()
    header.stretchLastSection = False
    header.setSectionResizeMode(qt.QHeaderView.Stretch)
    header.setSectionResizeMode(0, qt.QHeaderView.ResizeToContents)
    header.maximumSectionSize = 24 * cases.fontMetrics().averageCharWidth()
    cases.setFixedHeight(header.sizeHint.height() + _ROWS * (cases.fontMetrics().height() + 2))
    return cases


def fill_case_list(cases: qt.QTreeWidget, entries: Sequence[Entry], open_name: str | None) -> None:
    """Show a row for each entry, and bring the open case and the one after it into view."""
    marked = qt.QBrush(qt.QColor(60, 140, 230, 110))
    while cases.topLevelItemCount < len(entries):
        cases.addTopLevelItem(qt.QTreeWidgetItem())
    for number in range(cases.topLevelItemCount):
        cases.topLevelItem(number).setHidden(number >= len(entries))
    for number, entry in enumerate(entries):
        item, cells = cases.topLevelItem(number), _describe_entry(entry)
        is_open = entry.case.name == open_name
        for column, text in enumerate(cells):
            if item.text(column) != text:
                item.setText(column, text)
                item.setToolTip(column, f"<p>{html.escape(text)}</p>")
            # The mark follows the open case, and never the mouse or the arrow keys.
            item.setBackground(column, marked if is_open else qt.QBrush())
        if is_open:
            cases.scrollToItem(cases.topLevelItem(min(number + 1, len(entries) - 1)))
            cases.scrollToItem(item)


def _describe_entry(entry: Entry) -> tuple[str, str, str]:
    """Return a case's name, its flags or else its least sure lobe's confidence, and its state."""
    sureness = _("Confidence {dice:.2f}").format(dice=entry.confidence) if entry.confidence else ""
    if entry.failure in (UNFINISHED, ARRIVING):
        return entry.case.name, "", _("Not yet run")
    if entry.excluded:
        state = _("Excluded: {reason}").format(reason=entry.excluded)
    elif entry.reviewed:
        state = f"✓ {entry.reader}"
    else:
        state = _("Draft") if entry.edited else _("To review")
    return entry.case.name, entry.flags or sureness, state
