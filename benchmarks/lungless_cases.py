"""Real MR that holds no lung, which must be refused."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from cases import in_slabs, labelled_cases

from lobemr.exams.reading import read_exam
from lobemr.images.orientation import coronal_grid, reorient
from lobemr.images.volume import Volume


def lungless_images(data: Path) -> Iterator[tuple[str, Volume]]:
    """Yield heads, also as if they were coronal, and what lies above and below real lungs."""
    for path in sorted(data.glob("dicom/*/reference.nii.gz")):
        head = reorient(read_exam(path, frames=[0]).stack)
        yield "heads", head
        order = np.argsort(head.grid.shape)[[0, 2, 1]]
        for scale in (1, 1.5):
            voxels, spacing = head.voxels.transpose(order), scale * head.grid.spacing[order]
            for part in (voxels, voxels[len(voxels) // 2][None]):
                yield "heads", Volume(part, coronal_grid(part.shape, spacing))
    volumes = labelled_cases(data, "mr/uva3d-*")
    for case in (*labelled_cases(data, "mr/uva*"), *map(in_slabs, volumes)):
        rows = np.nonzero(case.lungs.voxels)[1]
        for name, part in (("necks", slice(rows.min())), ("bellies", slice(rows.max() + 1, None))):
            image = case.image.cropped((slice(None), part, slice(None)))
            if image.grid.shape[1] * image.grid.spacing[1] > 80:
                yield name, image
