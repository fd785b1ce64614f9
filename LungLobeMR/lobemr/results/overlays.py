"""Pictures of labels and maps on their image, as a radiologist hangs them."""

import io
import math
from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from lobemr.anatomy.flat_pictures import is_head_first, stand_up
from lobemr.images.masks import bounding_box
from lobemr.images.orientation import reorient
from lobemr.images.resample import resample
from lobemr.images.volume import Volume
from lobemr.results.result import Result

_TILE_PIXELS = 300
# A stack of thick slices is shown whole, as far as this allows.
_MOST_TILES, _MOST_THIN_TILES = 20, 12
GAP_PIXELS = 8
_FILL_OPACITY = 0.22
# For slices across each CORONAL axis: the axes down and across the picture, and the letters at
# its left and right edges.
_VIEWS = {0: (1, 2, "RL"), 1: (0, 2, "RL"), 2: (1, 0, "AP")}


def draw_overlay(result: Result) -> Image.Image | None:
    """Draw each lobe in its colour on the result's image, if it has one."""
    return join_tiles(tiles, 4) if (tiles := draw_lobe_tiles(result)) else None


def draw_lobe_tiles(
    result: Result, margin_mm: float = 30, slice_of_plane: Sequence[int] = ()
) -> list[Image.Image]:
    """Draw the lobes on each slice, as `draw_tiles` chooses them."""
    if result.image is None:
        return []

    def paint(pixels: np.ndarray, marks: np.ndarray) -> None:
        for structure in result.structures:
            inside, colour = marks == structure.label, np.array(structure.colour)
            pixels[inside] = (1 - _FILL_OPACITY) * pixels[inside] + _FILL_OPACITY * colour
            pixels[outline(inside)] = colour

    image, labels = stand_up_as_read(result, result.image, result.labels)
    return draw_tiles(image, [labels], paint, margin_mm, slice_of_plane)


def stand_up_as_read(result: Result, *volumes: Volume) -> list[Volume]:
    """Stand up volumes of a lone slice whose header was overruled, as it was read."""
    labels = reorient(result.labels)
    if result.plane_overruled and labels.grid.shape[1] == 1 and labels.voxels.any():
        return [stand_up(reorient(flat), head_first=is_head_first(labels)) for flat in volumes]
    return list(volumes)


def outline(labels: np.ndarray) -> np.ndarray:
    """Find the pixels of each region, other than 0, that touch another."""
    wide = np.pad(labels, 1)
    neighbours = wide[:-2, 1:-1], wide[2:, 1:-1], wide[1:-1, :-2], wide[1:-1, 2:]
    return (labels != 0) & np.any([labels != each for each in neighbours], axis=0)


def draw_tiles(
    image: Volume,
    layers: Sequence[Volume],
    paint: Callable[..., None],
    margin_mm: float,
    slice_of_plane: Sequence[int] = (),
) -> list[Image.Image]:
    """Draw the slices through the lung, in the plane they were acquired in.

    A volume of thin slices is shown in the coronal plane. `layers` begin with the labels.
    `paint` is given each picture's RGB pixels to change, and then each layer at that size.
    Thick slices are numbered from 1, in the image's order. Where uneven slices were interpolated,
    `slice_of_plane` gives the acquired slice, from 0, that each of the image's planes shows.
    """
    stored, image = image.grid, reorient(image)
    layers = [resample(layer, image.grid, linear=False) for layer in layers]
    across = image.grid.slice_axis if image.grid.has_thick_slices else 0
    down, sideways, letters = _VIEWS[across]
    box = _find_region(layers[0], across, margin_mm)
    grid = image.cropped(box).grid
    greys, *stacks = (v.voxels[box].transpose(across, down, sideways) for v in (image, *layers))
    shown = min(len(greys), _MOST_TILES if stored.has_thick_slices else _MOST_THIN_TILES)
    chosen = ((np.arange(shown) + 0.5) * len(greys) / shown).astype(int)
    centres = stored.to_indices(grid.to_ras(np.outer(chosen, np.eye(3)[across])))
    planes = np.rint(centres[:, stored.slice_axis]).astype(int)
    numbers = 1 + (np.take(slice_of_plane, planes) if slice_of_plane else planes)
    extent = (grid.spacing * grid.shape)[[sideways, down]]
    scale = _TILE_PIXELS * (2 if shown < 3 else 1) / extent.max()
    width, height = (max(round(mm * scale), 1) for mm in extent)

    tiles = []
    for place, (grey, index) in enumerate(zip(_window(greys[chosen]), chosen, strict=True)):
        smooth = Image.fromarray(grey).resize((width, height), Image.Resampling.BICUBIC)
        pixels = np.array(smooth.convert("RGB"))
        paint(pixels, *(_enlarge(stack[index], pixels.shape[:2]) for stack in stacks))
        tile = Image.fromarray(pixels)
        number = str(numbers[place]) if stored.has_thick_slices and shown > 1 else ""
        _write_corners(tile, letters, number)
        tiles.append(tile)
    return tiles


def join_tiles(tiles: Sequence[Image.Image], most_in_a_row: int) -> Image.Image:
    """Set pictures of one size in rows, apart, so that each side's letter belongs to one."""
    width, height = (size + GAP_PIXELS for size in tiles[0].size)
    columns = min(len(tiles), most_in_a_row)
    size = columns * width - GAP_PIXELS, math.ceil(len(tiles) / columns) * height - GAP_PIXELS
    sheet = Image.new("RGB", size, "white")
    for place, tile in enumerate(tiles):
        sheet.paste(tile, (place % columns * width, place // columns * height))
    return sheet


def to_jpeg(sheet: Image.Image) -> bytes:
    sheet.save(jpeg := io.BytesIO(), "JPEG", quality=85, subsampling=0)
    return jpeg.getvalue()


def _find_region(labels: Volume, across: int, margin_mm: float) -> tuple[slice, ...]:
    """Find the box around the lung. A short stack is kept whole, to show any lung left out."""
    box = [slice(None)] * 3
    if labels.voxels.any():
        for axis, part in enumerate(bounding_box(labels.voxels > 0)):
            margin = 0 if axis == across else round(margin_mm / labels.grid.spacing[axis])
            if axis != across or labels.grid.shape[axis] > _MOST_THIN_TILES:
                box[axis] = slice(max(part.start - margin, 0), part.stop + margin)
    return tuple(box)


def _window(values: np.ndarray) -> np.ndarray:
    finite = np.isfinite(values)
    low, high = np.percentile(values[finite], [0.5, 99]) if finite.any() else (0, 1)
    scaled = np.clip((np.where(finite, values, low) - low) / ((high - low) or 1), 0, 1)
    # Lung is dark on MR; this brightens its vessels and fissures.
    return (255 * scaled**0.7).astype(np.uint8)


def _enlarge(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resize a map, or a picture of labels, so that its borders are smooth."""

    def resize(plane: np.ndarray) -> np.ndarray:
        picture = Image.fromarray(plane.astype(np.float32))
        return np.asarray(picture.resize((shape[1], shape[0]), Image.Resampling.BILINEAR))

    if values.dtype.kind != "f":
        present = np.unique(values)
        return present[np.argmax([resize(values == each) for each in present], axis=0)]
    known = np.isfinite(values)
    weight = resize(known)
    return resize(np.where(known, values, 0)) / np.where(weight > 0.2, weight, np.nan)


def _write_corners(tile: Image.Image, letters: str, number: str) -> None:
    draw, font = ImageDraw.Draw(tile), ImageFont.load_default(min(max(tile.size) // 12, 40))
    places = {"la": (8, 2), "ra": (tile.width - 8, 2), "md": (tile.width / 2, tile.height - 2)}
    for text, (anchor, place) in zip((*letters, number), places.items(), strict=True):
        draw.text(place, text, "white", font, anchor, stroke_width=2, stroke_fill="black")
