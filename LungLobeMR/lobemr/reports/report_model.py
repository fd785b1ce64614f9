"""What a report says, apart from the format that it is written in."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from PIL import Image

from lobemr.reports.drawings import Key, add_key
from lobemr.results.overlays import join_tiles, to_jpeg
from lobemr.version import PRODUCT, VERSION

DISCLAIMER = f"{PRODUCT} {VERSION}. Research software, not for diagnosis."


class Text(NamedTuple):
    """A paragraph, or a table's cell. "alert" marks a number that lies beyond a limit."""

    text: str
    style: Literal["plain", "heading", "lead", "warning", "note", "strong", "alert"] = "plain"


@dataclass(frozen=True, eq=False)
class Picture:
    image: Image.Image
    # For those who cannot see it.
    description: str
    caption: str = ""

    @cached_property
    def jpeg(self) -> bytes:
        return to_jpeg(self.image)


class Pictures(NamedTuple):
    """Pictures side by side, of equal width, and at most `height_mm` high on paper."""

    pictures: Sequence[Picture]
    height_mm: float


class Slices(NamedTuple):
    """A picture of each slice, with the key to their colours."""

    title: str
    tiles: Sequence[Image.Image]
    key: Key

    def to_picture(self, across: int = 0) -> Picture:
        """Join them, by default into a square."""
        sheet = join_tiles(self.tiles, across or math.ceil(math.sqrt(len(self.tiles))))
        picture = add_key(sheet, self.key, max(sheet.width // (44 if across else 22), 18))
        span = ", from {:g} to {:g}".format(*self.key[1]) if isinstance(self.key, tuple) else ""
        return Picture(picture, f"{self.title} on each slice{span}", self.title)


class Table(NamedTuple):
    """The first column names the row. The others hold numbers, or a small plot."""

    header: Sequence[str]
    rows: Sequence[Sequence[Text | Picture]]


Block = Text | Pictures | Table


@dataclass(frozen=True, eq=False)
class Report:
    title: str
    # Such as the ID, date and quality, which head the first page.
    facts: dict[str, str]
    # The first is for the clinician, and is fitted to one sheet. The others take what they need.
    pages: Sequence[Sequence[Block]]
    # The lobes and the maps, for a PACS to show slice by slice.
    slices: Sequence[Slices] = ()

    @property
    def remarks(self) -> list[str]:
        """The first page's words, for a format that has no pictures or tables."""
        texts = [block.text for block in self.pages[0] if isinstance(block, Text) and block.text]
        shown = (key for key in ("Quality", "Lung measured", "Lobes") if key in self.facts)
        return [*texts, *(f"{key}: {self.facts[key]}." for key in shown), DISCLAIMER]

    @property
    def footer(self) -> str:
        """The line that says on every sheet whose it is."""
        whose = ", ".join(self.facts[key] for key in ("ID", "Date") if key in self.facts)
        return f"{whose}. {DISCLAIMER}" if whose else DISCLAIMER
