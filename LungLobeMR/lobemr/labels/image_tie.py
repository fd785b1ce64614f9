"""What ties a label map to the image that it was made on."""

import gzip
import hashlib
import re
from pathlib import Path

import numpy as np
from scipy import ndimage

from lobemr.images.orientation import reorient
from lobemr.images.resample import resample
from lobemr.images.volume import Volume
from lobemr.storage.json_format import Record

_MARK = "lobemr image "
_OUTLINE_POINTS = 120
# Outlines of two people coincide at a tenth of their points, and seldom stay this near throughout.
_LEAST_KEPT = 0.35
_NEAR_MM, _LEAST_NEAR = 12, 0.9


def digest_image(image: Volume) -> str:
    """Hash where an image is bright, which no file format, axis order or gain changes."""
    voxels = np.nan_to_num(reorient(image).voxels, posinf=0, neginf=0)
    return hashlib.sha256(np.packbits(voxels > voxels.mean(dtype=float)).data).hexdigest()[:16]


def mark_for(image: Volume) -> dict[str, str]:
    """Return the header field that names the image, so that a copied label file still tells."""
    return {"descrip": _MARK + digest_image(image)}


def read_mark(labels: Path) -> str | None:
    """Read the image's digest from a label file's header. Editors mostly drop it."""
    if not labels.is_file():
        return None
    with (gzip.open if labels.suffix.lower() == ".gz" else open)(labels, "rb") as file:
        found = re.search(_MARK + "([0-9a-f]{16})", file.read(1 << 16).decode("latin-1"))
    return found[1] if found else None


def record_tie(labels: Volume, image: Volume) -> Record:
    """Return the record's entries: the image's digest, and some points of the labels' outline."""
    points = np.flatnonzero(_find_outline(_lung_on(labels, image), 0))
    chosen = points[:: len(points) // _OUTLINE_POINTS + 1]
    return {"image_digest": digest_image(image), "outline": " ".join(map(str, chosen))}


def continues_outline(record: Record, labels: Volume, image: Volume) -> bool:
    """Tell whether labels keep much of the outline recorded for this image, or stay near it."""
    points = [int(point) for point in record.get("outline", "").split()]
    lung = _lung_on(labels, image)
    kept, near = (_find_outline(lung, mm).ravel()[points].sum() for mm in (0, _NEAR_MM))
    return bool(kept > _LEAST_KEPT * len(points) or near > _LEAST_NEAR * len(points))


def _lung_on(labels: Volume, image: Volume) -> Volume:
    on_image = resample(labels, reorient(image).grid, linear=False)
    return on_image.with_voxels(on_image.voxels > 0)


def _find_outline(lung: Volume, within_mm: float) -> np.ndarray:
    """Mark the lung's outermost voxels in each slice, or all that lie this near to its edge."""
    size = 2 * np.maximum(np.rint(within_mm / lung.grid.spacing), 1).astype(int) + 1
    size[lung.grid.slice_axis if lung.grid.has_thick_slices else 0] = 1
    outer = ndimage.maximum_filter(lung.voxels, size) if within_mm else lung.voxels
    return outer & ~ndimage.minimum_filter(lung.voxels, size)
