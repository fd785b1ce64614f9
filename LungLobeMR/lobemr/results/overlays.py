"""Pictures of labels and maps on their image, as a radiologist hangs them."""

import io
from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from lobemr.anatomy.flat_pictures import is_head_first, stand_up
from lobemr.images.masks import bounding_box
from lobemr.images.orientation import reorient
from lobemr.images.resample import resample
from lobemr.images.volume import Volume
from lobemr.results.result import Result
from lobemr.tables.pages import Html, picture

_TILE_PIXELS = 280
_TILES_IN_A_ROW = 4
_MOST_TILES = 12
_FILL_OPACITY = 0.22
# For slices across each CORONAL axis: the axes down and across the picture, and the letters at
# its left and right edges.
_VIEWS = {0: (1, 2, "RL"), 1: (0, 2, "RL"), 2: (1, 0, "AP")}


def draw_overlay(result: Result) -> Image.Image | None:
    """Draw each lobe in its colour on the result's image, if it has one."""
    if result.image is None:
        return None

    def paint(pixels: np.ndarray, marks: np.ndarray) -> None:
        for structure in result.structures:
            inside, colour = marks == structure.label, np.array(structure.colour)
            pixels[inside] = (1 - _FILL_OPACITY) * pixels[inside] + _FILL_OPACITY * colour
            pixels[outline(inside)] = colour

    image, labels = stand_up_as_read(result, result.image, result.labels)
    return draw_slices(image, [labels], paint)


def stand_up_as_read(result: Result, *volumes: Volume) -> list[Volume]:
    """Stand up volumes of a lone slice whose header was overruled, as it was read."""
    labels = reorient(result.labels)
    if result.plane_overruled and labels.grid.shape[1] == 1 and labels.voxels.any():
        return [stand_up(reorient(flat), head_first=is_head_first(labels)) for flat in volumes]
    return list(volumes)


def outline(mask: np.ndarray) -> np.ndarray:
    return mask & ~ndimage.binary_erosion(mask)


def draw_slices(
    image: Volume,
    layers: Sequence[Volume],
    paint: Callable[..., None],
    margin_mm: float = 30,
    slice_of_plane: Sequence[int] = (),
) -> Image.Image:
    """Draw up to twelve slices through the lung, in the plane they were acquired in.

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
    shown = min(len(greys), _MOST_TILES)
    chosen = ((np.arange(shown) + 0.5) * len(greys) / shown).astype(int)
    centres = stored.to_indices(grid.to_ras(np.outer(chosen, np.eye(3)[across])))
    planes = np.rint(centres[:, stored.slice_axis]).astype(int)
    numbers = 1 + (np.take(slice_of_plane, planes) if slice_of_plane else planes)
    extent = (grid.spacing * grid.shape)[[sideways, down]]
    columns = min(shown, _TILES_IN_A_ROW)
    scale = _TILE_PIXELS * (2 if columns < 3 else 1) / extent.max()
    width, height = (max(round(mm * scale), 1) for mm in extent)

    sheet = Image.new("RGB", (columns * width, -(-shown // columns) * height))
    for place, (grey, index) in enumerate(zip(_window(greys[chosen]), chosen, strict=True)):
        smooth = Image.fromarray(grey).resize((width, height), Image.Resampling.BICUBIC)
        pixels = np.array(smooth.convert("RGB"))
        paint(pixels, *(_enlarge(stack[index], pixels.shape[:2]) for stack in stacks))
        tile = Image.fromarray(pixels)
        number = str(numbers[place]) if stored.has_thick_slices and shown > 1 else ""
        _write_corners(tile, letters, number)
        sheet.paste(tile, (place % columns * width, place // columns * height))
    return sheet


def embed_sheet(sheet: Image.Image, description: str) -> Html:
    jpeg = io.BytesIO()
    sheet.save(jpeg, "JPEG", quality=85, subsampling=0)
    return picture(jpeg.getvalue(), description, "image/jpeg")


def _find_region(labels: Volume, across: int, margin_mm: float) -> tuple[slice, ...]:
    """The lung and its surroundings. A short stack is kept whole, to show any lung left out."""
    box = [slice(None)] * 3
    if labels.voxels.any():
        for axis, part in enumerate(bounding_box(labels.voxels > 0)):
            margin = 0 if axis == across else round(margin_mm / labels.grid.spacing[axis])
            if axis != across or labels.grid.shape[axis] > _MOST_TILES:
                box[axis] = slice(max(part.start - margin, 0), part.stop + margin)
    return tuple(box)


def _window(values: np.ndarray) -> np.ndarray:
    finite = np.isfinite(values)
    low, high = np.percentile(values[finite], [0.5, 99]) if finite.any() else (0, 1)
    scaled = np.clip((np.where(finite, values, low) - low) / ((high - low) or 1), 0, 1)
    # Lung is dark on MR; this brightens its vessels and fissures.
    return (255 * scaled**0.7).astype(np.uint8)


def _enlarge(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resize a picture by the nearest pixel."""
    zoom = np.divide(shape, values.shape)
    return ndimage.zoom(values, zoom, order=0, mode="nearest", grid_mode=True)


def _write_corners(tile: Image.Image, letters: str, number: str) -> None:
    draw, font = ImageDraw.Draw(tile), ImageFont.load_default(20)
    places = (5, 3), (tile.width - 18, 3), (tile.width / 2 - 5, tile.height - 26)
    for text, place in zip((*letters, number), places, strict=True):
        draw.text(place, text, "white", font, stroke_width=2, stroke_fill="black")
