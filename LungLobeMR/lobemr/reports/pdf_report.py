"""A report as an A4 PDF. The same report gives the same bytes."""

import io
import unicodedata
from collections.abc import Sequence
from functools import cache
from html import escape
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from reportlab import platypus, rl_config
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.lib.units import mm
from reportlab.pdfbase import cidfonts, pdfmetrics, ttfonts

from lobemr.reports.report_model import Block, Picture, Pictures, Report, Table, Text
from lobemr.version import PRODUCT

_MARGIN, _FOOT, _GAP, _PAD = 10 * mm, 14 * mm, 4 * mm, 5
_WIDTH, _HEIGHT = A4[0] - 2 * _MARGIN, A4[1] - _MARGIN - _FOOT
_INK, _GREY, _RULE, _BOLD = "#1c2430", "#566170", "#c9d0d9", "Helvetica-Bold"
_STYLES: dict[str, dict[str, Any]] = {
    "plain": {},
    "title": {"fontSize": 16, "fontName": _BOLD, "spaceAfter": 4},
    "heading": {"fontSize": 12, "fontName": _BOLD, "spaceBefore": 8, "spaceAfter": 3},
    "lead": {"fontSize": 10.5, "spaceAfter": 3},
    "warning": {"backColor": "#fdf4e0", "borderPadding": 2, "spaceBefore": 4, "spaceAfter": 4},
    "note": {"fontSize": 7, "textColor": _GREY, "spaceBefore": 2},
    "strong": {"fontName": _BOLD},
    "alert": {"fontName": _BOLD, "textColor": "#b3261e"},
}
_FLUSH: list[Any] = [(f"{side}PADDING", (0, 0), (-1, -1), 0) for side in ("LEFT", "RIGHT")]
# Pictures go in as they are. Encoding them as text would take longer than all the rest.
rl_config.useA85 = 0


def write_pdf(report: Report, path: Path) -> None:
    def write_footer(canvas: Any, _: Any) -> None:
        footer = _to_paragraph(f"Page {canvas.getPageNumber()}. {report.footer}", "note")
        footer.wrap(_WIDTH, _FOOT)
        footer.drawOn(canvas, _MARGIN, 7 * mm)

    facts = [[_to_paragraph(name, "note") for name in report.facts]]
    facts.append([_to_paragraph(text, "strong", fontSize=10) for text in report.facts.values()])
    lines: list[Any] = [
        ("LINEABOVE", (0, 0), (-1, 0), 0.7, _RULE),
        ("VALIGN", (0, 0), (-1, -1), "TOP"),
    ]
    lines += [("BOTTOMPADDING", (0, 0), (-1, 0), -2), ("RIGHTPADDING", (0, 0), (-2, -1), _PAD)]
    heading = platypus.Table(facts, _share_width(facts), style=_FLUSH + lines, spaceAfter=6)
    story = [_fit_on_sheet([_to_paragraph(report.title, "title"), heading], report.pages[0])]
    for page in report.pages[1:]:
        story += [platypus.PageBreak(), *map(_to_flowable, page)]
    frame = platypus.Frame(_MARGIN, _FOOT, _WIDTH, _HEIGHT, 0, 0, 0, 0)
    template = platypus.PageTemplate(frames=[frame], onPage=write_footer)
    about = {"title": report.title, "author": PRODUCT, "creator": PRODUCT, "subject": ""}
    platypus.BaseDocTemplate(
        str(path), pagesize=A4, pageTemplates=[template], invariant=True, lang="en", **about
    ).build(story)


def _fit_on_sheet(top: list[Any], blocks: Sequence[Block]) -> Any:
    """Shrink the pictures to the room that the text leaves, and if that is too little, all."""
    for scale in (1, 0.94, 0.88, 0.8, 0.7, 0.6):
        parts = [*top, *(_to_flowable(block, scale) for block in blocks)]
        heights = (
            p.wrap(_WIDTH, _HEIGHT)[1] + p.getSpaceBefore() + p.getSpaceAfter() for p in parts
        )
        if sum(heights) <= _HEIGHT:
            break
    return platypus.KeepInFrame(_WIDTH, _HEIGHT, parts, mode="shrink")


def _to_flowable(block: Block, scale: float = 1) -> Any:
    if isinstance(block, Pictures):
        count = len(block.pictures)
        width = (_WIDTH - _GAP * (count - 1)) / count
        rows: list[Any] = [
            [_to_paragraph(each.caption, "strong", fontSize=9.5) for each in block.pictures]
        ]
        height = scale * block.height_mm * mm
        rows.append([_to_image(each, width, height) for each in block.pictures])
        widths = [width + _GAP] * (count - 1) + [width]
        style = [*_FLUSH, ("TOPPADDING", (0, 1), (-1, 1), 0), ("NOSPLIT", (0, 0), (-1, -1))]
        return platypus.Table(rows, widths, style=style, spaceBefore=3)
    if isinstance(block, Table):
        rows = [[Text(heading, "note") for heading in block.header], *block.rows]
        rows = [[_to_cell(cell, right=n > 0) for n, cell in enumerate(row)] for row in rows]
        style = [*_FLUSH, ("LINEBELOW", (0, 0), (-1, -1), 0.4, _RULE)]
        style += [(f"{side}PADDING", (0, 0), (-1, -1), 1.5) for side in ("TOP", "BOTTOM")]
        style += [("VALIGN", (0, 1), (-1, -1), "MIDDLE"), ("ALIGN", (1, 0), (-1, -1), "RIGHT")]
        widths = _share_width(rows)
        return platypus.Table(rows, widths, style=style, repeatRows=1, spaceAfter=4)
    return _to_paragraph(*block)


def _to_cell(cell: Text | Picture, *, right: bool) -> Any:
    if isinstance(cell, Picture):
        return _to_image(cell, 0.42 * _WIDTH, _HEIGHT)
    return _to_paragraph(*cell, alignment=2 * right)


def _share_width(rows: list[list[Any]]) -> list[float]:
    """Give each column what its cells need, or its heading's longest word, and share the rest."""

    def measure(cell: Any) -> float:
        if isinstance(cell, platypus.Image):
            return cell.drawWidth
        cell.wrap(_WIDTH, _HEIGHT)
        return min(max(cell.getActualLineWidths0(), default=0), _WIDTH / 3)

    columns = zip(*rows, strict=True)
    needs = [max(head.minWidth(), *map(measure, cells)) + _PAD + 1 for head, *cells in columns]
    spare = _WIDTH - sum(needs)
    return [need + spare * (1 / len(needs) if spare > 0 else need / sum(needs)) for need in needs]


def _to_image(picture: Picture, width: float, height: float) -> Any:
    scale = min(width / picture.image.width, height / picture.image.height)
    size = (scale * pixels for pixels in picture.image.size)
    return platypus.Image(io.BytesIO(picture.jpeg), *size)


def _to_paragraph(text: str, style: str, **changes: Any) -> Any:
    settings: dict[str, Any] = {"fontSize": 8.5, "textColor": _INK, **_STYLES[style], **changes}
    look = ParagraphStyle(style, leading=1.25 * settings["fontSize"], **settings)
    return platypus.Paragraph("".join(map(_to_markup, " ".join(text.split()))), look)


@cache
def _to_markup(letter: str) -> str:
    """Set a letter in a font that has it. One that none can set is given by its code point."""
    if letter.encode("cp1252", "ignore"):
        return escape(letter)
    script = unicodedata.name(letter, "").partition(" ")[0]
    if script in ("CJK", "HIRAGANA", "KATAKANA", "HANGUL") and ord(letter) < 0x10000:
        font = cidfonts.UnicodeCIDFont("HYGothic-Medium" if script == "HANGUL" else "STSong-Light")
    else:
        font = _load_wide_font()
        # reportlab would set a script that runs from right to left backwards.
        backwards = unicodedata.bidirectional(letter) in ("R", "AL")
        if backwards or ord(letter) not in font.face.charToGlyph:
            return f"[U+{ord(letter):04X}]"
    pdfmetrics.registerFont(font)
    return f'<font name="{font.fontName}">{letter}</font>'


@cache
def _load_wide_font() -> Any:
    """Load the font that comes with matplotlib, which has Greek, Cyrillic and all Latin letters."""
    package: Any = find_spec("matplotlib")
    folder = Path(package.origin).parent / "mpl-data" / "fonts" / "ttf"
    return ttfonts.TTFont("DejaVuSans", folder / "DejaVuSans.ttf")
