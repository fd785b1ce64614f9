"""The situs that a chest shows, and flags for what the image shows and its labels do not."""

from collections.abc import Iterator

from lobemr.anatomy.anatomy import Anatomy, Declared, Situs
from lobemr.anatomy.structures import LUNGS
from lobemr.results.flags import Flag
from lobemr.segmentation.chest import Chest, solid_lobes
from lobemr.segmentation.chest_frame import FLUID, LOWER, PATCH

# In log odds of situs inversus. Between the two, the usual situs is assumed and flagged.
_USUAL_BELOW, _MIRRORED_ABOVE = -0.7, 1.0
# In percent of the lungs.
_LARGE_PATCH, _AERATED_LUNG = 1, 10


def choose_situs(chest: Chest) -> Situs:
    return "inversus" if (chest.mirrored or 0) > _MIRRORED_ABOVE else "usual"


def list_findings(
    chest: Chest, anatomy: Anatomy, declared: Declared, *, cut_off: bool
) -> Iterator[Flag]:
    """`cut_off` says that lung was found where the image has no data, and was left out."""
    if anatomy.has_lobes:
        yield from _check_situs(chest, declared)
    if cut_off:
        yield Flag("no-data", "The lung borders on a blank part of the image, and may be cut off.")
    solid = solid_lobes(chest, anatomy)
    for lobe in solid:
        # Fluid lies where a lower lobe does, and can have much the same border.
        rival = ", and that it is no effusion" if solid[lobe][0] == LOWER else ""
        message = f"The {lobe.name.lower()} looks solid or collapsed. Check its outline{rival}."
        yield Flag("solid-lobe", message)
    total = max(int((chest.sides > 0).sum()), 1)
    for lung in LUNGS:
        name, percent = lung.name.lower(), 100 * (chest.sides == lung.label).sum() / total
        if anatomy.is_absent(lung):
            if percent > _AERATED_LUNG:
                yield Flag(
                    "absent-contradicted",
                    f"The {name} is declared absent, yet {percent:.0f}% of the lung lies on that "
                    "side. It was left out. Check the side.",
                )
        elif chest.airless is not None:
            airless = chest.airless[chest.space == lung.label]
            if (airless == FLUID).any():
                yield Flag(
                    "fluid",
                    f"The {name} seems to have fluid beside it. Check that this is no solid lobe, "
                    "and check the outline.",
                )
            is_named = any(lobe in solid for lobe in anatomy.lobes_of(lung))
            percent = 100 * ((airless >= PATCH) & (airless < FLUID)).sum() / total
            if not is_named and percent > _LARGE_PATCH:
                message = f"Part of the {name} looks solid. Check the outline and the fissures."
                yield Flag("solid-lobe", message)


def _check_situs(chest: Chest, declared: Declared) -> Iterator[Flag]:
    is_clear = chest.mirrored is not None and not _USUAL_BELOW <= chest.mirrored <= _MIRRORED_ABOVE
    if declared.situs is None and not is_clear:
        cause = "There are too few slices to" if chest.mirrored is None else "The slices do not"
        yield Flag(
            "situs-unknown",
            f"{cause} tell whether the chest is mirrored, so the usual lobes were assumed. "
            "If it is, set the situs to inversus.",
        )
    elif is_clear and declared.situs not in (None, choose_situs(chest)):
        looks = "mirrored" if declared.situs == "usual" else "usual"
        yield Flag(
            "situs-contradicted",
            f"The situs was given as {declared.situs}, but the chest looks {looks}. Check the "
            "situs, and the header's left and right.",
        )
