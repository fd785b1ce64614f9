"""Lung that a person adds to the lung mask, with a line around it or with paint."""

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from lobemr.anatomy.structures import LUNGS
from lobemr.errors import InputError
from lobemr.fissures.kinds import UNDIVIDED, any_of, lobe_labels, lung_labels
from lobemr.fissures.splitting import positions_of
from lobemr.images.masks import bounding_box
from lobemr.images.resample import resample
from lobemr.images.volume import Volume

# A blob with this share outside the mask was meant to add lung; the rest is the brush's overlap.
_OUTSIDE_SHARE = 0.25
# Lung on a slice this near is taken to be joined to the piece that was drawn.
_JOINED_MM = 48.0
# How fast a piece narrows where no lung lies behind it, in mm for each mm of depth.
_TAPER = 1.2


def find_enclosed_lung(
    labels: Volume,
    path: np.ndarray,
    normal: np.ndarray,
    *,
    one_slice: bool = False,
    left_out: Volume | None = None,
) -> Volume:
    """Return the lung that a line on one slice adds, as the UNDIVIDED label of the nearest lung.

    The line is a loop, or runs from the pleura back to it. On other slices the piece goes on until
    it meets that lung, as behind a dent or on another drawn slice. Where it meets none, it tapers.
    `left_out` holds the lobes of regions that were taken for effusion. What is added of them has
    those lobes, and a line around most of one adds it on every slice.
    """
    grid = labels.grid
    cosines = np.abs(normal @ grid.directions)
    axis = int(cosines.argmax())
    indices = grid.to_indices(path)
    number = round(float(indices[:, axis].mean()))
    if cosines[axis] < 0.999 or not 0 <= number < grid.shape[axis]:
        raise InputError("Draw around the missed lung on one of the image's own slices.")
    masks = {lung: any_of(labels.voxels, lung_labels(lung)) for lung in LUNGS}
    lung = min(masks, key=lambda lung: _distance(masks[lung], labels, path.mean(axis=0)))
    own = np.moveaxis(masks[lung], axis, 0)
    picture = Image.new("1", own.shape[:0:-1])
    corners = np.rint(np.delete(indices, axis, axis=1)[:, ::-1])
    ImageDraw.Draw(picture).polygon([*corners.ravel(), *corners[0]], fill=1)
    drawn = np.asarray(picture)
    enclosed = ndimage.binary_fill_holes(drawn | own[number]) & ~own[number]
    piece = ndimage.binary_propagation(drawn & enclosed, mask=enclosed)
    if not piece.any():
        raise InputError("That line encloses nothing outside the lung. Draw around what it missed.")

    added = np.zeros_like(own)
    added[number] = piece
    depth = ndimage.distance_transform_edt(piece | own[number], np.delete(grid.spacing, axis))
    width = depth[piece].max()
    for way in () if one_slice else (-1, 1):
        steps = np.arange(1, max(2, int(_JOINED_MM / grid.spacing[axis])) + 1)
        steps = steps[(number + way * steps >= 0) & (number + way * steps < len(own))]
        ahead = own[number + way * steps] & piece
        until = np.where(ahead.any(axis=0), ahead.argmax(axis=0) if len(steps) else 0, -1)
        for step in steps:
            mm = step * grid.spacing[axis]
            tapered = piece & (until < 0) & (depth > _TAPER * mm) & (mm < width)
            added[number + way * step] = (until >= step) | tapered
    known = resample(left_out, grid, linear=False).voxels if left_out else 0 * labels.voxels
    if known.any() and not one_slice:
        regions = ndimage.label(np.moveaxis(known, axis, 0), np.ones((3, 3, 3)))[0]
        for region in np.setdiff1d(regions[number][piece], 0):
            here = regions[number] == region
            if piece[here].mean() > 0.5:
                # The region's own extent is known, and need not be guessed from the line.
                if here[piece].mean() > 0.5:
                    added[:] = False
                    added[number] = piece
                added |= regions == region
    added = np.moveaxis(added, 0, axis) & (labels.voxels == 0)
    return labels.with_voxels(added * np.where(known > 0, known, np.uint8(UNDIVIDED[lung])))


def _distance(mask: np.ndarray, labels: Volume, ras: np.ndarray) -> float:
    return float(np.linalg.norm(positions_of(mask, labels) - ras, axis=1).min(initial=np.inf))


def with_added_lung_undivided(
    voxels: np.ndarray, painted: np.ndarray, outside: np.ndarray
) -> np.ndarray:
    """Mark the `painted` voxels that lie `outside` the first lung mask as lung in no lobe.

    Paint that touches only the other lung becomes part of that lung.
    """
    voxels = voxels.copy()
    if not (painted & outside).any():
        return voxels
    box = bounding_box(painted, margin=1)
    part, painted, outside = voxels[box], painted[box], outside[box]
    blobs, count = ndimage.label(painted)

    def by_blob(mask: np.ndarray) -> np.ndarray:
        return np.bincount(blobs[mask & painted], minlength=count + 1)

    is_addition = by_blob(outside) >= _OUTSIDE_SHARE * by_blob(painted)
    added = painted & (outside | is_addition[blobs])
    lobes = [any_of(part, lobe_labels(lung)) for lung in LUNGS]
    touches = [by_blob(ndimage.binary_dilation(each & ~painted)) > 0 for each in lobes]
    for own, other in ((0, 1), (1, 0)):
        is_astray = (touches[other] & ~touches[own])[blobs]
        part[added & lobes[own]] = UNDIVIDED[LUNGS[own]]
        part[added & lobes[own] & is_astray] = UNDIVIDED[LUNGS[other]]
    return voxels
