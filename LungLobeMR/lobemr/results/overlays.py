"""Pictures of labels on their image, as a radiologist hangs them."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from lobemr.anatomy.flat_pictures import is_head_first, stand_up
from lobemr.anatomy.structures import Structure
from lobemr.images.masks import bounding_box
from lobemr.images.orientation import reorient
from lobemr.images.resample import resample
from lobemr.images.volume import Volume
from lobemr.results.result import Result

_TILE_PIXELS = 280
_TILES_IN_A_ROW = 4
_MOST_TILES = 12
_MARGIN_MM = 30
_FILL_OPACITY = 0.22
# For slices across each CORONAL axis: the axes down and across the picture, and the letters at
# its left and right edges.
_VIEWS = {0: (1, 2, "RL"), 1: (0, 2, "RL"), 2: (1, 0, "AP")}


def overlay_of(result: Result) -> Image.Image | None:
    """Draw a result on its image, if it has one. An overruled slice is hung as it was read."""
    if result.image is None:
        return None
    image, labels = reorient(result.image), reorient(result.labels)
    if result.plane_overruled and labels.grid.shape[1] == 1 and labels.voxels.any():
        head_first = is_head_first(labels)
        image, labels = (stand_up(flat, head_first=head_first) for flat in (image, labels))
    return overlay(image, labels, result.structures)


def overlay(image: Volume, labels: Volume, structures: Sequence[Structure]) -> Image.Image:
    """Draw up to twelve slices through the lung, in the plane they were acquired in.

    A volume of thin slices is shown in the coronal plane.
    """
    image = reorient(image)
    labels = resample(labels, image.grid, linear=False)
    across = image.grid.slice_axis if image.grid.has_thick_slices else 0
    down, sideways, letters = _VIEWS[across]
    box, spacing = _region(labels, across), image.grid.spacing
    greys, marks = (v.voxels[box].transpose(across, down, sideways) for v in (image, labels))
    chosen = _spread_over(len(greys))
    extent = np.array([greys.shape[2] * spacing[sideways], greys.shape[1] * spacing[down]])
    columns = min(len(chosen), _TILES_IN_A_ROW)
    scale = _TILE_PIXELS * (2 if columns < 3 else 1) / extent.max()
    width, height = (max(round(mm * scale), 1) for mm in extent)

    sheet = Image.new("RGB", (columns * width, -(-len(chosen) // columns) * height))
    for place, (grey, index) in enumerate(zip(_window(greys[chosen]), chosen, strict=True)):
        tile = _draw_tile(grey, marks[index], structures, (width, height))
        _draw_letters(tile, letters)
        sheet.paste(tile, (place % columns * width, place // columns * height))
    return sheet


def _region(labels: Volume, across: int) -> tuple[slice, ...]:
    """The lung and its surroundings. A short stack is kept whole, to show any lung left out."""
    box = [slice(None)] * 3
    if labels.voxels.any():
        for axis, part in enumerate(bounding_box(labels.voxels > 0)):
            margin = 0 if axis == across else round(_MARGIN_MM / labels.grid.spacing[axis])
            if axis != across or labels.grid.shape[axis] > _MOST_TILES:
                box[axis] = slice(max(part.start - margin, 0), part.stop + margin)
    return tuple(box)


def _spread_over(count: int) -> np.ndarray:
    shown = min(count, _MOST_TILES)
    return ((np.arange(shown) + 0.5) * count / shown).astype(int)


def _window(values: np.ndarray) -> np.ndarray:
    finite = np.isfinite(values)
    low, high = np.percentile(values[finite], [0.5, 99]) if finite.any() else (0, 1)
    scaled = np.clip((np.where(finite, values, low) - low) / ((high - low) or 1), 0, 1)
    # Lung is dark on MR; this brightens its vessels and fissures.
    return (255 * scaled**0.7).astype(np.uint8)


def _draw_tile(
    grey: np.ndarray, marks: np.ndarray, structures: Sequence[Structure], size: tuple[int, int]
) -> Image.Image:
    pixels = np.array(Image.fromarray(grey).resize(size, Image.Resampling.BICUBIC).convert("RGB"))
    marks = np.array(Image.fromarray(marks.astype(np.uint8)).resize(size, Image.Resampling.NEAREST))
    for structure in structures:
        inside, colour = marks == structure.label, np.array(structure.colour)
        pixels[inside] = (1 - _FILL_OPACITY) * pixels[inside] + _FILL_OPACITY * colour
        pixels[inside & ~ndimage.binary_erosion(inside)] = colour
    return Image.fromarray(pixels)


def _draw_letters(tile: Image.Image, letters: str) -> None:
    draw, font = ImageDraw.Draw(tile), ImageFont.load_default(16)
    for letter, x in zip(letters, (5, tile.width - 16), strict=True):
        draw.text((x, 3), letter, "white", font, stroke_width=2, stroke_fill="black")
