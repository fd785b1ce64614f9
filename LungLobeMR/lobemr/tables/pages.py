"""HTML pages that need no other file and no network, with all text escaped."""

import base64
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files
from pathlib import Path

from lobemr.storage.staging import staged_file
from lobemr.tables.csv_writing import Cell, cell_text

# A page about patients loads nothing from outside itself and runs nothing.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


class Html(str):
    """Finished markup. Any other string given to this module is text, and is escaped."""


def element(tag: str, /, *content: Cell, **attributes: str) -> Html:
    """Build markup, as in `element("p", "a < b", class_="note")`, where `class_` is "class"."""
    opening = "".join(f' {key.rstrip("_")}="{escape(value)}"' for key, value in attributes.items())
    return Html(f"<{tag}{opening}>{''.join(map(_markup, content))}</{tag}>")


def table(header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> Html:
    """Build a table. Numbers are set to the right, floats with four significant digits."""

    def cell(value: Cell) -> Html:
        if isinstance(value, int | float) and not isinstance(value, bool):
            return element("td", value, class_="number")
        return element("td", value)

    return element(
        "table",
        element("tr", *(element("th", name) for name in header)),
        *(element("tr", *map(cell, row)) for row in rows),
    )


def picture(data: bytes, description: str, media_type: str = "image/png") -> Html:
    source = f"data:{media_type};base64,{base64.b64encode(data).decode()}"
    return Html(f'<img alt="{escape(description)}" src="{source}">')


def write_page(path: Path, title: str, parts: Iterable[str]) -> None:
    """Write a page whole. `parts` may be a generator, so a long page is never all in memory."""
    style = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    with (
        staged_file(path) as scratch,
        scratch.open("w", encoding="utf-8", errors="replace") as page,
    ):
        page.write(
            '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">\n'
            '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
            f"{element('title', title)}\n<style>\n{style}</style></head>\n"
            f"<body>{element('h1', title)}\n"
        )
        page.writelines(f"{_markup(part)}\n" for part in parts)
        page.write("</body></html>\n")


def _markup(value: Cell) -> str:
    if isinstance(value, Html):
        return value
    if isinstance(value, float) and 1000 <= abs(value) < 1e9:
        value = round(value)
    return escape(cell_text(value, digits=4))
