"""A map in colour over its image, with hatched defects, lobe borders and a colour bar."""

from collections.abc import Sequence

import numpy as np

from lobemr.images.resample import resample
from lobemr.images.volume import Volume
from lobemr.results.overlays import draw_slices, embed_sheet, outline, stand_up_as_read
from lobemr.results.result import Result
from lobemr.tables.pages import Html, element

Palette = tuple[tuple[int, int, int], ...]
# Each grows brighter throughout, so that it also reads in grey print and without colour vision.
BLUES: Palette = ((10, 10, 60), (20, 70, 170), (30, 160, 210), (140, 225, 225), (240, 255, 250))
REDS: Palette = ((45, 5, 20), (150, 20, 40), (230, 90, 30), (250, 185, 60), (255, 250, 200))
_HATCH = (255, 255, 255)
_BORDER = (60, 220, 90)
_HATCH_PIXELS = 7
_BAR = (
    "display: inline-block; width: 12em; height: 0.8em; margin: 0 0.4em; border: 1px solid #888; "
    "print-color-adjust: exact"
)
KEY = "Defects are hatched in white, and lobes outlined in green."


def draw_map(
    result: Result,
    values: Volume,
    defects: Volume | None,
    *,
    title: str = "",
    unit: str = "",
    palette: Palette = REDS,
    limits: tuple[float, float] | None = None,
    slice_of_plane: Sequence[int] = (),
) -> Html:
    """Draw a map within a result's lungs. Lung that has no value shows the image, or black."""
    image = result.image or result.labels.with_voxels(np.zeros(result.labels.grid.shape))
    values = values.with_voxels(values.voxels.astype(np.float32))
    values = resample(values, image.grid, linear=False, outside=np.nan)
    labels = resample(result.labels, image.grid, linear=False)
    defects = defects or labels.with_voxels(np.zeros(labels.grid.shape, np.uint8))
    defects = resample(
        defects.with_voxels((defects.voxels > 0).view("u1")), image.grid, linear=False
    )
    measured = values.voxels[(labels.voxels > 0) & np.isfinite(values.voxels)]
    low, high = limits or choose_range(measured)
    stops = np.linspace(low, high, len(palette))

    def paint(pixels: np.ndarray, marks: np.ndarray, shown: np.ndarray, bad: np.ndarray) -> None:
        known = (marks > 0) & np.isfinite(shown)
        for channel, levels in enumerate(zip(*palette, strict=True)):
            pixels[known, channel] = np.interp(shown[known], stops, levels)
        stripes = np.indices(marks.shape).sum(axis=0) % _HATCH_PIXELS == 0
        bad = known & (bad > 0)
        pixels[(bad & stripes) | outline(bad)] = _HATCH
        for label in np.unique(marks[marks > 0]):
            pixels[outline(marks == label)] = _BORDER

    image, *layers = stand_up_as_read(result, image, labels, values, defects)
    sheet = draw_slices(image, layers, paint, 12, slice_of_plane)
    picture = embed_sheet(sheet, f"{title or 'The map'} on the image")
    colours = ", ".join(f"rgb{colour}" for colour in palette)
    bar = element("i", style=f"{_BAR}; background: linear-gradient(to right, {colours})")
    key = [f"{low:g}", bar, f"{high:g} {unit}"] if measured.size else ["Not measured"]
    caption = element("figcaption", element("b", title), "\u2003" if title else "", *key)
    return element("figure", caption, picture, style="margin: 0")


def choose_range(values: np.ndarray) -> tuple[float, float]:
    """Span zero and all but the extremes, such as vessels, in numbers of two digits."""
    low, usual, high = np.percentile(values, [5, 80, 95]) if values.size else (0, 1, 1)
    high = min(high, 1.4 * usual) if usual > 0 else high
    low, high = (float(f"{1.2 * end:.2g}") for end in (min(low, 0), max(high, 0)))
    return low, high if high > low else low + 1
