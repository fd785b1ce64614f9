"""From a stack in any orientation to lungs or lobes on its grid."""

from collections.abc import Callable

import numpy as np

from lobemr.anatomy.flat_pictures import is_coronal_picture, is_head_first, lay_down, stand_up
from lobemr.anatomy.structures import LOBES, LUNGS
from lobemr.images.orientation import reorient
from lobemr.images.resample import resample
from lobemr.images.volume import Volume
from lobemr.segmentation.image_checks import check_image
from lobemr.segmentation.lobes import Division
from lobemr.segmentation.masks_given import check_on_the_lungs, given_sides
from lobemr.segmentation.model_kinds import lobes_by, lungs_by
from lobemr.segmentation.models import Models, load_models
from lobemr.segmentation.outcome import Segmentation
from lobemr.segmentation.upright import lobes_carried_over, upright_grid


def segment_volume(
    image: Volume,
    *,
    lung_mask: Volume | None = None,
    lung_only: bool = False,
    models: Models | None = None,
    progress: Callable[[float, str], None] | None = None,
) -> Segmentation:
    """Segment `image`. A `lung_mask` is kept as the outline; `progress` gets a share and a step."""
    report = progress or (lambda share, step: None)
    coronal = check_image(reorient(image))
    sides = None if lung_mask is None else given_sides(lung_mask, coronal)
    report(0.0, "Loading the models")
    models = models or load_models()
    hashes = {}
    flat = is_coronal_picture(coronal)

    certainty = None
    if sides is None:
        report(0.2, "Finding the lungs")
        hashes["lung"] = models.lung.sha256
        sides, certainty = (_lungs_of_picture if flat else _lungs)(coronal, models)
    else:
        check_on_the_lungs(sides, coronal, lambda: _lungs(coronal, models))

    def on_input(voxels: np.ndarray) -> Volume:
        turned = resample(coronal.with_voxels(voxels), image.grid, linear=False)
        return turned.with_voxels(np.ascontiguousarray(turned.voxels))

    if lung_only:
        return Segmentation(on_input(sides), LUNGS, hashes, certainty, plane_overruled=flat)
    report(0.8, "Placing the fissures")
    hashes["lobes"] = models.lobes.sha256
    lobes = (_lobes_of_picture if flat else _lobes)(coronal, sides, models, lung_mask is not None)
    return Segmentation(
        on_input(lobes.labels),
        LOBES,
        hashes,
        certainty,
        plane_overruled=flat,
        # An unsure outline costs every lobe alike.
        confidence={key: dice * (certainty or 1) for key, dice in lobes.confidence.items()},
        doubt=on_input(lobes.doubt),
    )


def _lungs(image: Volume, models: Models) -> tuple[np.ndarray, float]:
    if (grid := upright_grid(image.grid)) is None:
        return lungs_by(image, models.lung)
    straight = resample(image, grid, linear=True, outside=image.voxels.min())
    sides, certainty = lungs_by(straight, models.lung)
    return resample(straight.with_voxels(sides), image.grid, linear=False).voxels, certainty


def _lobes(image: Volume, sides: np.ndarray, models: Models, outline_given: bool) -> Division:
    if (grid := upright_grid(image.grid)) is None:
        return lobes_by(image, sides, models.lobes, outline_given)
    straight = resample(image, grid, linear=True, outside=image.voxels.min())
    straight_sides = resample(image.with_voxels(sides), grid, linear=False).voxels
    lobes = lobes_by(straight, straight_sides, models.lobes, outline_given)
    labels = lobes_carried_over(straight.with_voxels(lobes.labels), image.with_voxels(sides))
    doubt = resample(straight.with_voxels(lobes.doubt), image.grid, linear=False).voxels
    return Division(labels, doubt * (sides > 0), lobes.confidence)


def _lungs_of_picture(flat: Volume, models: Models) -> tuple[np.ndarray, float]:
    # The network finds lungs either way up, and is a little better with the head on top.
    sides, certainty = lungs_by(stand_up(flat, head_first=True), models.lung)
    sides = lay_down(sides, head_first=True)
    if is_head_first(flat.with_voxels(sides)):
        return sides, certainty
    sides, certainty = lungs_by(stand_up(flat, head_first=False), models.lung)
    return lay_down(sides, head_first=False), certainty


def _lobes_of_picture(
    flat: Volume, sides: np.ndarray, models: Models, outline_given: bool
) -> Division:
    head_first = is_head_first(flat.with_voxels(sides))
    image, lungs = (
        stand_up(volume, head_first=head_first) for volume in (flat, flat.with_voxels(sides))
    )
    lobes = lobes_by(image, lungs.voxels, models.lobes, outline_given)
    labels, doubt = (lay_down(part, head_first=head_first) for part in (lobes.labels, lobes.doubt))
    return Division(labels, doubt, lobes.confidence)
