"""How much air each part of the lung gives up between two breath-holds."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from lobemr.analysis.counting import CountedMap, owners_on
from lobemr.errors import InputError
from lobemr.images.masks import bounding_box
from lobemr.images.volume import Volume
from lobemr.registration.alignment import Alignment, sample
from lobemr.registration.deformable import local_mean, volume_ratio
from lobemr.storage.json_format import Record

INFLATION_COLUMNS = ("inspiration_ml", "expiration_ml", "change_ml", "change_percent")
TRAPPING = "It empties less than half as much as the whole lung, which suggests air trapping."
_LEAST_BREATH_PERCENT = 10


def map_exhaled(
    expiration: Volume, inspiration: Volume, labels: Volume, alignment: Alignment
) -> tuple[Volume, str]:
    """Map the share of its inspired volume that the lung has lost, on the expiration image.

    The deformation gives the total, but blurs it across fissures. The parenchyma's signal rises
    with its density, and so tells more sharply where the air went. Also returns any warning.
    """
    lung = owners_on(alignment.move(labels, expiration.grid), expiration.grid) > 0
    exhaled, box = np.full(lung.shape, np.nan, np.float32), bounding_box(lung, 1)
    lung, empty = lung[box], expiration.cropped(box)
    points, spacing = empty.grid.to_ras(np.argwhere(lung)), empty.grid.spacing
    ratios, note = sample(volume_ratio(alignment), points), ""
    if (total := ratios.mean()) < 0.97:
        raise InputError(
            "The lungs are larger in the expiration image. Give the two the other way round."
        )

    dense, airy = np.nan_to_num(empty.voxels.astype(np.float32)), np.zeros(lung.shape, np.float32)
    full = inspiration.with_voxels(np.nan_to_num(inspiration.voxels.astype(np.float32)))
    airy[lung] = sample(full, alignment.to_exam(points))
    # The scanner may have scaled the two images differently; the body's signal does not change.
    airy *= np.percentile(np.nan_to_num(expiration.voxels), 95) / max(
        np.percentile(full.voxels, 95), 1e-20
    )
    core = ndimage.distance_transform_edt(lung, spacing) > 6
    both = ndimage.gaussian_filter(dense + airy, 2 / spacing)
    parenchyma = core & (both < 1.05 * local_mean(both, 1.0 * core, 15 / spacing))
    sums = dense[parenchyma].sum(), airy[parenchyma].sum()
    # By conservation of mass this is 1. Noise, or another contrast, takes it far from that.
    power = np.log(sums[0] / sums[1]) / np.log(total) if min(sums) > 0 and total > 1.05 else 0
    if 0.5 < power < 2:
        # The noisier the lung, the wider the average, or noise would look like trapped air.
        misfit = dense - airy * sums[0] / sums[1]
        misfit -= local_mean(misfit, 1.0 * parenchyma, 4 / spacing)
        mm = np.clip(25 * misfit[parenchyma].std() / dense[parenchyma].mean(), 4, 12)
        high, low = (local_mean(a, 1.0 * parenchyma, mm / spacing)[lung] for a in (dense, airy))
        rise = np.clip(
            np.divide(high, low, out=np.full(len(low), total**power), where=low > 0), 0.5, 4
        )
        ratios = ratios ** (1 / 3) * rise ** (2 / 3 / power)
        ratios *= total / ratios.mean()
    else:
        note = (
            "The lung's signal does not follow its inflation, so lobes may differ more than shown."
        )
    exhaled[box][lung] = 1 - 1 / ratios
    return expiration.with_voxels(exhaled), note


def add_changes(rows: Sequence[Record], members: Sequence[list[int]], exhaled: CountedMap) -> None:
    """Add INFLATION_COLUMNS to the rows of the regions with these labels; the last is the lung."""
    for row, labels in zip(rows, members, strict=True):
        if row["voxels"]:
            full = row["volume_ml"]
            empty = full / float(np.nanmean(1 / (1 - exhaled.values[exhaled.within(labels)])))
            if row is rows[-1] and all(lobe["voxels"] or not lobe["volume_ml"] for lobe in rows):
                empty = sum(lobe.get("expiration_ml", 0) for lobe in rows[:-1]) or empty
            numbers = (full, empty, full - empty, 100 * (1 - empty / full))
            row |= zip(INFLATION_COLUMNS, numbers, strict=True)
    whole = rows[-1]["change_percent"]
    if whole < _LEAST_BREATH_PERCENT:
        rows[-1]["notes"] = (
            f"{rows[-1]['notes']} The breath is too small to show air trapping.".strip()
        )
        return
    for row in rows:
        if row.get("change_percent", whole) < whole / 2:
            row["notes"] = f"{TRAPPING} {row['notes']}".strip()
