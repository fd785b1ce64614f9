"""From a stack in any orientation to lungs or lobes on its grid."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from lobemr.anatomy.anatomy import Anatomy, Declared
from lobemr.anatomy.flat_pictures import is_coronal_picture, is_head_first
from lobemr.anatomy.sides import check_found_sides
from lobemr.fissures.kinds import mark_undivided
from lobemr.images.orientation import reorient
from lobemr.images.resample import resample
from lobemr.images.volume import Volume
from lobemr.results.opacities import encode_opacities, flag_opacities, list_opacities
from lobemr.results.result import Result
from lobemr.segmentation.chest import Chest, examine_chest
from lobemr.segmentation.chest_frame import FLUID
from lobemr.segmentation.findings import choose_situs, list_findings
from lobemr.segmentation.image_checks import check_image, find_unmeasured
from lobemr.segmentation.masks_given import check_on_the_lungs, given_sides
from lobemr.segmentation.model_folder import SLICES
from lobemr.segmentation.model_kinds import lungs_by
from lobemr.segmentation.models import Models, load_models
from lobemr.segmentation.own_lobes import find_own_lobes
from lobemr.segmentation.upright import UprightView

# A few black voxels at the image's edge are no reason for a flag.
_CUT_OFF_SHARE = 0.002


def segment_volume(
    image: Volume,
    *,
    lung_mask: Volume | None = None,
    lung_only: bool = False,
    situs: str | None = "auto",
    absent: str | Iterable[str] = (),
    models: Models | None = None,
    progress: Callable[[float, str], None] | None = None,
) -> Result:
    """Segment `image`, with the options of `lobemr.segment`."""
    report = progress or (lambda share, step: None)
    declared = Declared.parse(situs, absent)
    coronal = check_image(reorient(image))
    given = None if lung_mask is None else given_sides(lung_mask, coronal)
    report(0.0, "Loading the models")
    models = models or load_models()
    hashes = models.hashes
    flat = is_coronal_picture(coronal)

    if given is None:
        report(0.2, "Finding the lungs")
        view, chest, certainty = _find_chest(coronal, flat, models)
        sides = view.leave(chest.sides)
        unmeasured = find_unmeasured(coronal.voxels, sides > 0)
        cut_off = unmeasured.sum() > _CUT_OFF_SHARE * np.count_nonzero(sides)
        sides = sides * ~unmeasured
    else:
        del hashes["lung"]
        view, chest = _examine_outline(coronal, given, flat, models)
        sides, certainty, cut_off = given, None, False

    found = Anatomy(choose_situs(chest), parts="lungs" if lung_only else "lobes")
    anatomy = declared.apply_to(found)
    findings = tuple(list_findings(chest, anatomy, declared, cut_off=bool(cut_off)))
    sides = sides * np.isin(np.arange(3), [lung.label for lung in anatomy.lungs])[sides]

    def on_input(voxels: np.ndarray) -> Volume:
        turned = resample(coronal.with_voxels(voxels), image.grid, linear=False)
        return turned.with_voxels(np.ascontiguousarray(turned.voxels))

    confidence, doubt = {}, None
    if lung_only:
        del hashes["lobes"]
        labels, in_space = on_input(sides), mark_undivided(chest.space)
    else:
        report(0.8, "Placing the fissures")
        lobes = find_own_lobes(view.image, chest, anatomy, models.lobes)
        labels, in_space = on_input(view.leave_lobes(lobes.labels, sides, anatomy)), lobes.labels
        # An unsure outline costs every lobe alike.
        confidence = {key: dice * (certainty or 1) for key, dice in lobes.confidence.items()}
        doubt = on_input(view.leave(lobes.doubt) * (sides > 0))
    opacities = None
    if chest.numbers is not None:
        codes = _code_opacities(view, chest, in_space, sides, mask_given=given is not None)
        opacities = on_input(codes)
        findings += tuple(flag_opacities(list_opacities(opacities, labels, anatomy), labels))
    return Result(
        labels,
        anatomy,
        image,
        hashes,
        lung_certainty=certainty,
        confidence=confidence,
        doubt=doubt,
        opacities=opacities,
        plane_overruled=flat,
        findings=findings,
        lung_mask_given=given is not None,
    )


def _find_chest(coronal: Volume, flat: bool, models: Models) -> tuple[UprightView, Chest, float]:
    """Outline the lungs with the lung model, and let the chest model amend that."""
    view = UprightView(coronal, head_first=True if flat else None)
    sides, certainty = lungs_by(view.image, models.lung)
    # The network finds lungs either way up, and is a little better with the head on top.
    if flat and not is_head_first(coronal.with_voxels(view.leave(sides))):
        view = UprightView(coronal, head_first=False)
        sides, certainty = lungs_by(view.image, models.lung)
    chest = examine_chest(view.image, sides, models.chest)
    if models.lung.preprocessing != SLICES:
        # The papers' methods are run to be compared, so their outlines stay as they drew them.
        return (
            view,
            replace(chest, sides=sides, space=sides, airless=None, solid={}, numbers=None),
            certainty,
        )
    check_found_sides(view.image.with_voxels(chest.sides))
    return view, chest, certainty


def _examine_outline(
    coronal: Volume, given: np.ndarray, flat: bool, models: Models
) -> tuple[UprightView, Chest]:
    """Let the chest model look at a user's outline, of which no voxel changes."""
    view = UprightView(coronal, is_head_first(coronal.with_voxels(given)) if flat else None)
    sides = view.enter(given)
    check_on_the_lungs(sides, view.image, lambda: lungs_by(view.image, models.lung))
    chest = examine_chest(view.image, sides, models.chest)
    space = np.where(sides > 0, sides, chest.space)
    return view, replace(chest, sides=sides, space=space, outline=sides)


def _code_opacities(
    view: UprightView, chest: Chest, lobes: np.ndarray, sides: np.ndarray, *, mask_given: bool
) -> np.ndarray:
    """Code the airless regions on the grid of `sides`. `lobes` fills the chest's whole space."""
    codes = np.zeros(sides.shape, np.uint16)
    if chest.numbers is None or chest.airless is None or chest.outline is None:
        return codes
    numbers, kinds, outline, lobes = map(
        view.leave, (chest.numbers, chest.airless, chest.outline, lobes)
    )
    at = np.nonzero((numbers > 0) & (lobes > 0))
    inside = sides[at] > 0
    outlined = inside if mask_given else outline[at] > 0
    codes[at] = encode_opacities(numbers[at], kinds[at] == FLUID, outlined, inside, lobes[at])
    return codes
