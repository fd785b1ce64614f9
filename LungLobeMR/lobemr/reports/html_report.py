"""A report as one HTML file, which needs no other."""

from importlib.resources import files
from pathlib import Path

from lobemr.reports.report_model import Block, Picture, Pictures, Report, Table, Text
from lobemr.tables.pages import Html, element, picture, table, write_page


def write_html(report: Report, path: Path) -> None:
    style = files(__package__).joinpath("report.css").read_text(encoding="utf-8")
    facts = (element("div", element("dt", k), element("dd", v)) for k, v in report.facts.items())
    pages = [[to_html(block) for block in page] for page in report.pages]
    pages[0].insert(0, element("dl", *facts))
    footer = element("p", report.footer, class_="note")
    sheets = [element("section", *page, footer) for page in pages]
    write_page(path, report.title, [element("style", Html(style)), *sheets])


def to_html(block: Block) -> Html:
    if isinstance(block, Pictures):
        figures = (
            element("figure", element("figcaption", each.caption), _to_cell(each))
            for each in block.pictures
        )
        style = f"display: flex; gap: 2%; --height: {block.height_mm}"
        return element("div", *figures, class_="pictures", style=style)
    if isinstance(block, Table):
        return table(block.header, ([_to_cell(cell) for cell in row] for row in block.rows))
    return element("h2" if block.style == "heading" else "p", block.text, class_=block.style)


def _to_cell(cell: Text | Picture) -> Html:
    if isinstance(cell, Picture):
        return picture(cell.jpeg, cell.description, "image/jpeg")
    return element("span" if cell.style == "plain" else "b", cell.text, class_=cell.style)
