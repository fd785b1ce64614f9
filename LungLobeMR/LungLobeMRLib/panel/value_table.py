"""A small table of numbers, each column with a fixed number of decimals."""

import html
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import qt

from lobemr.anatomy.structures import LUNG_OF, LUNGS, WHOLE_LUNG
from LungLobeMRLib.panel.controls import describe

_STRUCTURES = {each.key: each for each in (*LUNG_OF, *LUNGS, WHOLE_LUNG)}


class Column(NamedTuple):
    key: str
    heading: str
    # As `format` takes it.
    style: str
    tip: str = ""


class ValueTable:
    """It is as tall as its rows, and takes no room while it has none."""

    def __init__(self, name: str, tip: str) -> None:
        self.widget = table = describe(qt.QTableWidget(), name, tip)
        table.editTriggers = qt.QAbstractItemView.NoEditTriggers
        table.verticalScrollBarPolicy = table.horizontalScrollBarPolicy = qt.Qt.ScrollBarAlwaysOff
        table.showGrid, table.alternatingRowColors, table.wordWrap = False, True, False
        rows = table.verticalHeader()
        rows.visible = False
        rows.minimumSectionSize = rows.defaultSectionSize = table.fontMetrics().height() + 3
        table.horizontalHeader().minimumSectionSize = 20
        table.visible = False

    def show(self, columns: Sequence[Column], rows: Sequence[Mapping[str, Any]]) -> None:
        """Show the `columns` that some row has. "lobe" and "abbreviation" name a row's lobe."""
        table = self.widget
        keys = {"abbreviation", *(key for row in rows for key in row)}
        columns = [column for column in columns if column.key in keys]
        table.clear()
        table.rowCount, table.columnCount = len(rows), len(columns)
        for across, column in enumerate(columns):
            heading = qt.QTableWidgetItem(column.heading)
            heading.setToolTip(column.tip)
            table.setHorizontalHeaderItem(across, heading)
            for down, row in enumerate(rows):
                table.setItem(down, across, _make_cell(column, row))
        header = table.horizontalHeader()
        header.setSectionResizeMode(qt.QHeaderView.ResizeToContents)
        if columns and columns[0].key in ("lobe", "abbreviation"):
            header.setSectionResizeMode(0, qt.QHeaderView.Stretch)
        else:
            header.setSectionResizeMode(qt.QHeaderView.Stretch)
        table.setFixedHeight(
            table.verticalHeader().length() + header.sizeHint.height() + 2 * table.frameWidth
        )
        table.visible = bool(rows and columns)


def _make_cell(column: Column, row: Mapping[str, Any]) -> qt.QTableWidgetItem:
    value, structure = row.get(column.key), _STRUCTURES.get(row.get("lobe", ""))
    cell = qt.QTableWidgetItem()
    if column.key in ("lobe", "abbreviation") and structure:
        is_short = column.key == "abbreviation"
        cell.setText(structure.abbreviation if is_short else structure.name.removesuffix(" lobe"))
        if row.get("is_drawn", structure in LUNG_OF):
            cell.setData(qt.Qt.DecorationRole, qt.QColor(*structure.colour))
    else:
        is_number = isinstance(value, int | float) and math.isfinite(value)
        text = value if isinstance(value, str) and value else "–"
        cell.setText(format(value, column.style) if is_number else text)
        cell.setTextAlignment(qt.Qt.AlignRight | qt.Qt.AlignVCenter)
    if structure is WHOLE_LUNG or column.key in row.get("in_bold", ()):
        font = cell.font()
        font.setBold(True)
        cell.setFont(font)
    cell.setToolTip(html.escape(row.get("notes") or ""))
    return cell
