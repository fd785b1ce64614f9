"""An average atlas in the lobe network's place: the score that takes no look at the patient."""

from pathlib import Path

import numpy as np
from scipy import ndimage

from lobemr.anatomy import LOBES, LUNG_LABEL_OF_LOBE
from lobemr.images.files import read_volume
from lobemr.images.orientation import reoriented
from lobemr.images.resample import respaced
from lobemr.images.volume import Volume
from lobemr.segmentation.lobe_frame import OUTPUT_SHAPE, LobeFrame
from lobemr.segmentation.lobes import divided
from lobemr.tables.reading import read_csv

# More shapes only take longer to read.
_EVERY = 4
_SPACING = np.full(3, 4.5)


class Atlas:
    """The mean of the training lobes, placed by the lungs' centroid and spread."""

    def __init__(self, data: Path) -> None:
        rows = read_csv(data / "shapes" / "manifest.csv", required=("id", "use"))
        names = [row["id"] for row in rows if row["use"] == "train"][::_EVERY]
        counts = sum(_in_frame(read_volume(data / "shapes" / n / "lobes.nii.gz")) for n in names)
        # A faint wide blur decides where no training lung reached.
        halo = ndimage.gaussian_filter(counts, (0, 3, 5, 5))
        self._scores = np.log(counts + 0.01 * halo + 1e-9)

    def lobes(self, found: Volume) -> Volume:
        """The outline of the lobes `found`, which are in coronal order, divided afresh."""
        sides = np.array(LUNG_LABEL_OF_LOBE)[found.voxels]
        to_stack = LobeFrame(sides, found.grid.spacing).to_stack()
        return found.with_voxels(divided(sides, self._scores, to_stack).labels)


def _in_frame(lobes: Volume) -> np.ndarray:
    labels = respaced(reoriented(lobes), _SPACING, linear=False).voxels
    cells = np.meshgrid(*LobeFrame(labels, _SPACING).positions(OUTPUT_SHAPE), indexing="ij")
    framed = ndimage.map_coordinates(labels, cells, order=0)
    return np.stack([framed == lobe.label for lobe in LOBES], dtype=np.float32)
