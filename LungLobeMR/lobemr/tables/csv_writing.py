"""Writing CSV for spreadsheets and programs alike."""

import csv
import io
import math
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from lobemr.storage.staging import staged_file
from lobemr.tables.cells import guard_formula

Cell = str | int | float | None


def cell_text(value: Cell, digits: int = 6) -> str:
    """Format a cell: None and NaN as "", True as "yes", and floats to significant `digits`."""
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return str(value)
    return "" if math.isnan(value) else f"{value:.{digits}g}"


def write_csv(path: Path, columns: Collection[str], rows: Iterable[Mapping[str, Cell]]) -> None:
    """Write `rows` whole or not at all. A row may leave columns out."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(guard_formula, columns))
    for row in rows:
        cells = map(row.get, columns)
        writer.writerow([guard_formula(c) if isinstance(c, str) else cell_text(c) for c in cells])
    table = text.getvalue()
    # Excel needs the byte-order mark to read "Müller"; scripts are better off without it.
    encoding = "ascii" if table.isascii() else "utf-8-sig"
    with staged_file(path) as scratch:
        scratch.write_bytes(table.encode(encoding, errors="replace"))
