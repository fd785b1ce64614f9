import numpy as np
import pytest

from lobemr.errors import InputError
from lobemr.evaluation.metrics import dice
from lobemr.exams.reading import read_exam
from lobemr.images.image_files import read_volume
from lobemr.images.orientation import reorient
from lobemr.segmentation.pipeline import segment_volume


@pytest.mark.parametrize("case", ["uva2d-0000", "uva2d-0051", "uva3d-0004"])
def test_each_lung_of_a_real_mr_is_found(shared_data, models, case):
    image, truth = (
        read_volume(shared_data / "mr" / case / f"{n}.nii.gz") for n in ("image", "lung")
    )
    found = segment_volume(image, lung_only=True, models=models).labels
    assert min(dice(found.voxels == side, truth.voxels == side) for side in (1, 2)) > 0.9


def test_a_real_2d_file_gives_the_lungs_of_its_properly_oriented_twin(shared_data, models):
    folder = shared_data / "mr" / "uva2d-0000"
    result = segment_volume(read_volume(folder / "original.nii.gz"), lung_only=True, models=models)
    truth = reorient(read_volume(folder / "lung.nii.gz")).voxels[0]
    found = reorient(result.labels).voxels[:, 0]
    assert result.plane_overruled
    assert max(dice(rows == 1, truth == 1) for rows in (found, found[::-1])) > 0.9


@pytest.mark.parametrize(
    "head",
    ["ge-epi-4d", "philips-multiphase", "siemens-mosaic-coronal", "siemens-xa10-enhanced-4d"],
)
def test_a_real_head_is_refused(shared_data, models, head):
    image = read_exam(shared_data / "dicom" / head / "reference.nii.gz", frames=[0]).stack
    with pytest.raises(InputError, match="No lungs"):
        segment_volume(image, models=models)


@pytest.mark.parametrize("case", ["uva3d-0004", "uva3d-0006", "uva2d-0000", "uva2d-0058"])
def test_a_real_abdomen_is_refused(shared_data, models, case):
    image, lung = (
        reorient(read_volume(shared_data / "mr" / case / f"{name}.nii.gz"))
        for name in ("image", "lung")
    )
    below_the_lungs = slice(np.nonzero(lung.voxels)[1].max() + 1, None)
    with pytest.raises(InputError, match="No lungs"):
        segment_volume(image.cropped((slice(None), below_the_lungs, slice(None))), models=models)


@pytest.mark.parametrize("case", ["uva2d-0024", "uva2d-0032", "uva2d-0051", "uva3d-0004"])
def test_the_air_beside_a_real_neck_is_refused(shared_data, models, case):
    image, lung = (
        reorient(read_volume(shared_data / "mr" / case / f"{name}.nii.gz"))
        for name in ("image", "lung")
    )
    above_the_lungs = slice(np.nonzero(lung.voxels)[1].min())
    with pytest.raises(InputError, match="No lungs"):
        segment_volume(image.cropped((slice(None), above_the_lungs, slice(None))), models=models)
