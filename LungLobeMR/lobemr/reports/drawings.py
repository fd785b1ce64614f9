"""The report's own pictures: the diagram of the lobes, colour bars, curves and screen captures."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from lobemr.anatomy.anatomy import Anatomy
from lobemr.anatomy.structures import LUNG_OF, LUNGS, RIGHT_LUNG, Structure
from lobemr.results.map_figures import Palette, to_colours
from lobemr.results.overlays import GAP_PIXELS

# A palette with the values at its ends; or colours by name; or None, where nothing was measured.
Key = tuple[Palette, tuple[float, float]] | Mapping[str, tuple[int, int, int]] | None
_INK, _GREY = (28, 36, 48), (150, 158, 168)
# A lung from the front, as (distance from the midline, depth below the top) in pixels. The one
# with two lobes has the notch for the heart.
_APEX = [(44, 230), (40, 90), (95, 22), (175, 28), (265, 130), (325, 290), (345, 470), (335, 520)]
_OUTLINES = {
    3: [*_APEX, (245, 480), (140, 470), (45, 490), (48, 400)],
    2: [*_APEX, (255, 490), (135, 490), (125, 380), (75, 310)],
}
# By the number of lobes: each one's top edge at the midline and at the side, and its label's place.
_LOBES = {
    3: [((0, 0), (150, 120)), ((215, 215), (160, 278)), ((400, 285), (215, 412))],
    2: [((0, 0), (160, 140)), ((390, 170), (232, 380))],
    1: [((0, 0), (190, 260))],
}


class LobeLabel(NamedTuple):
    text: str
    # None for a lobe with no number.
    fill: tuple[int, ...] | None = None


def draw_lobe_diagram(anatomy: Anatomy, labels: Mapping[Structure, LobeLabel]) -> Image.Image:
    """Draw the lobes as a radiologist faces the patient, whose right is at the picture's left."""
    sheet = Image.new("RGB", (920, 530), "white")
    draw, middle = ImageDraw.Draw(sheet), sheet.width // 2
    for lung in LUNGS:
        side = -1 if lung == RIGHT_LUNG else 1
        draw.line([(middle, 0), (middle, 120), (middle + 60 * side, 185)], _GREY, 20, "curve")
        has_three = (lung == RIGHT_LUNG) == (anatomy.situs == "usual")
        corners = _round_corners(np.array(_OUTLINES[2 + has_three], float))
        border = [(middle + side * x, y) for x, y in corners]
        parts = [part for part in anatomy.expected if LUNG_OF.get(part, part) == lung]
        layer, inside = Image.new("RGB", sheet.size), Image.new("L", sheet.size)
        paint = ImageDraw.Draw(layer)
        for part, ((inner, outer), _) in zip(parts, _LOBES[len(parts)], strict=True):
            fissure = [(middle, inner), (middle + 360 * side, outer)]
            bottom = [(x, sheet.height) for x, _ in fissure[::-1]]
            paint.polygon([*fissure, *bottom], labels[part].fill or (228, 230, 233))
            paint.line(fissure, _INK, 3)
        ImageDraw.Draw(inside).polygon(border, 255)
        sheet.paste(layer, mask=inside)
        draw.line([*border, border[0]], _INK, 3, "curve")
        for part, (_, (x, y)) in zip(parts, _LOBES[len(parts)], strict=True):
            text, fill = labels[part]
            ink = "white" if fill and np.dot(fill, (0.3, 0.6, 0.1)) < 135 else _INK
            _write(draw, (middle + side * x, y - 28), part.abbreviation, 28, ink)
            _write(draw, (middle + side * x, y + 14), text, 50 if fill else 28, ink)
        _write(draw, (middle + side * 340, 60), lung.name[0], 48, _INK)
    return sheet


def add_key(sheet: Image.Image, key: Key, line: int = 18, title: str = "") -> Image.Image:
    """Extend a picture by the key to its colours, in a `line` of this many pixels.

    With a title it is for a screen, and white on black.
    """
    ink, background = ("white", "black") if title else ("black", "white")
    size = sheet.width, sheet.height + round(line * (2.8 if title else 1.3))
    longer = Image.new("RGB", size, background)
    longer.paste(sheet)
    draw, middle, y = ImageDraw.Draw(longer), sheet.width // 2, longer.height - 2 * line // 3
    _write(draw, (middle, y - 1.2 * line), title, 0.8 * line, ink)
    if isinstance(key, tuple):
        palette, limits = key
        colours = to_colours(np.linspace(*limits, middle), palette, limits)
        bar = Image.fromarray(np.tile(colours, (line // 2, 1, 1)))
        longer.paste(bar, (middle // 2, y - line // 4))
        for limit, x, anchor in zip(limits, (0.47, 1.53), ("rm", "lm"), strict=True):
            _write(draw, (x * middle, y), f"{limit:g}", 0.7 * line, ink, anchor)
    elif key:
        step = min(sheet.width / len(key), 6 * line)
        for place, (name, colour) in enumerate(key.items()):
            x = middle + step * (place - len(key) / 2 + 0.1)
            draw.rectangle((x, y - line / 4, x + line / 2, y + line / 4), colour)
            _write(draw, (x + 0.7 * line, y), name, 0.7 * line, ink, "lm")
    else:
        _write(draw, (middle, y), "Not measured", 0.7 * line, ink)
    return longer


def draw_curve(
    times: np.ndarray, values: np.ndarray, used: np.ndarray, reach: float
) -> Image.Image:
    """Plot a curve between -`reach` and `reach`, with frames that were left out shaded red."""
    width, height = 1600, 160
    sheet = Image.new("RGB", (width, height), (244, 246, 249))
    draw = ImageDraw.Draw(sheet)
    x = np.interp(times, (times[0], times[-1]), (0, width))
    y = height / 2 * (1 - 0.95 * np.clip(np.nan_to_num(values) / reach, -1, 1))
    half_step = np.median(np.diff(x)) / 2
    for place in x[~used]:
        draw.rectangle((place - half_step, 0, place + half_step, height), (250, 205, 200))
    for n in np.flatnonzero(used[:-1] & used[1:]):
        draw.line((x[n], y[n], x[n + 1], y[n + 1]), (20, 70, 170), 4)
    return sheet.reduce(2)


def draw_capture(tiles: Sequence[Image.Image], footer: str) -> Image.Image:
    """Set pictures of one slice side by side, above a line of text."""
    width, height = tiles[0].width + GAP_PIXELS, tiles[0].height
    capture = Image.new("RGB", (max(width * len(tiles), 400), height + 26))
    for place, tile in enumerate(tiles):
        capture.paste(tile, ((capture.width - width * len(tiles)) // 2 + place * width, 0))
    _write(ImageDraw.Draw(capture), (capture.width / 2, height + 11), footer, 13, _GREY)
    return capture


def _write(
    draw: ImageDraw.ImageDraw,
    place: tuple[float, float],
    text: str,
    size: float,
    ink: str | tuple[int, ...],
    anchor: str = "mm",
) -> None:
    draw.text(place, text, ink, ImageFont.load_default(size), anchor)


def _round_corners(points: np.ndarray) -> np.ndarray:
    """Smooth a closed outline by cutting its corners (Chaikin's method)."""
    for _ in range(4):
        step = np.roll(points, -1, axis=0) - points
        points = np.stack([points + step / 4, points + 3 * step / 4], axis=1).reshape(-1, 2)
    return points
