"""The situs that a chest shows, and flags for what the image shows and its labels do not."""

from collections.abc import Iterator

from lobemr.anatomy.anatomy import SITUS_NAMES, Anatomy, Declared, Situs
from lobemr.anatomy.structures import LUNGS
from lobemr.results.flags import Flag
from lobemr.segmentation.chest import Chest

# In log odds of situs inversus. Between the two, the usual situs is assumed and flagged.
_USUAL_BELOW, _MIRRORED_ABOVE = -0.7, 1.0
# In percent of the lungs.
_AERATED_LUNG = 10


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
    total = max(int((chest.sides > 0).sum()), 1)
    for lung in LUNGS:
        name, percent = lung.name.lower(), 100 * (chest.sides == lung.label).sum() / total
        if anatomy.is_absent(lung) and percent > _AERATED_LUNG:
            yield Flag(
                "absent-contradicted",
                f"The {name} is declared absent, yet {percent:.0f}% of the lung lies on that "
                "side. It was left out. Check the side.",
            )


def _check_situs(chest: Chest, declared: Declared) -> Iterator[Flag]:
    is_clear = chest.mirrored is not None and not _USUAL_BELOW <= chest.mirrored <= _MIRRORED_ABOVE
    if declared.situs is None and not is_clear:
        cause = "There are too few slices to" if chest.mirrored is None else "The slices do not"
        yield Flag(
            "situs-unknown",
            f"{cause} tell whether the chest is mirrored, so situs solitus was assumed. "
            "If it is, set the situs to inversus.",
        )
    elif is_clear and declared.situs and declared.situs != choose_situs(chest):
        given, seen = (SITUS_NAMES[situs] for situs in (declared.situs, choose_situs(chest)))
        yield Flag(
            "situs-contradicted",
            f"Situs {given} was given, but the chest looks like situs {seen}. Check the "
            "situs, and the header's left and right.",
        )
