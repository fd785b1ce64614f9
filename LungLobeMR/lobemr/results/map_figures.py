"""A map in colour over its image, with hatched defects and lobe borders."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from lobemr.images.resample import resample
from lobemr.images.volume import Volume
from lobemr.results.overlays import draw_tiles, outline, stand_up_as_read
from lobemr.results.result import Result

Palette = tuple[tuple[int, int, int], ...]
# Each grows brighter throughout, so that it also reads in grey print and without colour vision.
BLUES: Palette = ((10, 10, 60), (20, 70, 170), (30, 160, 210), (140, 225, 225), (240, 255, 250))
REDS: Palette = ((45, 5, 20), (150, 20, 40), (230, 90, 30), (250, 185, 60), (255, 250, 200))
_HATCH = (255, 255, 255)
_BORDER = (60, 220, 90)
_UNMEASURED = (185, 185, 185)
_STRIPES = 60
# The body is bright on these images, and would draw the eye from the lungs.
_BODY_BRIGHTNESS = 0.5
MARGIN_MM = 12
KEY = "Defects are hatched, lobes are outlined in green, and pale grey lung was not measured."


def draw_map_tiles(
    result: Result,
    values: Volume,
    defects: Volume | None,
    palette: Palette,
    limits: tuple[float, float] | None = None,
    slice_of_plane: Sequence[int] = (),
) -> tuple[list[Image.Image], tuple[float, float] | None]:
    """Draw a map within a result's lungs, and return each slice and the range of the colours.

    There is no range if nothing was measured.
    """
    image = result.image or result.labels.with_voxels(np.zeros(result.labels.grid.shape))
    values = values.with_voxels(values.voxels.astype(np.float32))
    values = resample(values, image.grid, linear=False, outside=np.nan)
    labels = resample(result.labels, image.grid, linear=False)
    # What lies beside the lung must not bleed into it when the map is enlarged.
    values = values.with_voxels(np.where(labels.voxels > 0, values.voxels, np.nan))
    defects = defects or labels.with_voxels(np.zeros(labels.grid.shape, np.uint8))
    defects = resample(
        defects.with_voxels((defects.voxels > 0).view("u1")), image.grid, linear=False
    )
    measured = values.voxels[np.isfinite(values.voxels)]
    limits = limits or choose_range(measured)

    def paint(pixels: np.ndarray, marks: np.ndarray, shown: np.ndarray, bad: np.ndarray) -> None:
        known = (marks > 0) & np.isfinite(shown)
        pixels[:] = _BODY_BRIGHTNESS * pixels
        pixels[marks > 0] = _UNMEASURED
        pixels[known] = to_colours(shown[known], palette, limits)
        stripes = np.indices(marks.shape).sum(axis=0) % max(sum(marks.shape) // _STRIPES, 2) == 0
        bad = known & (bad > 0)
        pixels[(bad & stripes) | outline(bad)] = _HATCH
        pixels[outline(marks)] = _BORDER

    image, *layers = stand_up_as_read(result, image, labels, values, defects)
    tiles = draw_tiles(image, layers, paint, MARGIN_MM, slice_of_plane)
    return tiles, limits if measured.size else None


def to_colours(values: np.ndarray, palette: Palette, limits: tuple[float, float]) -> np.ndarray:
    stops = np.linspace(*limits, len(palette))
    channels = [np.interp(values, stops, levels) for levels in zip(*palette, strict=True)]
    return np.stack(channels, axis=-1).astype(np.uint8)


def choose_range(values: np.ndarray) -> tuple[float, float]:
    """Span zero and all but the extremes, such as vessels, in numbers of two digits."""
    low, usual, high = np.percentile(values, [5, 80, 95]) if values.size else (0, 1, 1)
    high = min(high, 1.4 * usual) if usual > 0 else high
    low, high = (float(f"{1.2 * end:.2g}") for end in (min(low, 0), max(high, 0)))
    return low, high if high > low else low + 1
