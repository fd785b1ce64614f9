import json

import numpy as np
import pytest

from lobemr.errors import InputError
from lobemr.exams.reading import read_exam
from lobemr.images.image_files import read_series
from lobemr.images.resample import same_voxels_on

WITH_REFERENCE = [
    "ge-epi-4d",
    "philips-enhanced-4d",
    "philips-multiphase",
    "siemens-gre-sagittal",
    "siemens-xa10-enhanced-4d",
]


@pytest.mark.parametrize("name", WITH_REFERENCE)
def test_frames_match_the_converted_reference_voxel_for_voxel(shared_data, name):
    reference = read_series(shared_data / "dicom" / name / "reference.nii.gz")
    for frame in {0, len(reference.frames) // 2, len(reference.frames) - 1}:
        stack = read_exam(shared_data / "dicom" / name, frames=frame).stack
        expected = same_voxels_on(reference.frame(frame), stack.grid).voxels
        # dcm2niix scales Philips images by a private factor as well.
        scale = expected.sum(dtype=float) / stack.voxels.sum(dtype=float)
        assert np.allclose(stack.voxels * scale, expected, rtol=1e-3)


@pytest.mark.parametrize(
    "name", ["philips-chest-gre", "siemens-trufi-realtime", "siemens-xa50-cine-sax"]
)
def test_slices_lie_where_their_tags_say(shared_data, name):
    tags = json.loads((shared_data / "dicom" / name / "geometry_from_tags.json").read_text())
    exam = read_exam(shared_data / "dicom" / name)
    grid, lps = exam.stack.grid, np.array([-1, -1, 1])
    assert grid.shape == (tags["n_positions"], tags["rows"], tags["columns"])
    corners = grid.to_ras([[number, 0, 0] for number in range(grid.shape[0])]) * lps
    assert np.allclose(corners, tags["positions_lps"], atol=0.02)
    assert np.allclose(
        (grid.directions.T * lps)[[2, 1]].ravel(), tags["orientation_lps"], atol=1e-4
    )
    assert set(exam.frame_counts) == set(tags["frames_per_position"])
    assert exam.stack.grid.shape[0] == len(exam.frames)


def test_a_mosaic_is_refused_by_name(shared_data):
    with pytest.raises(InputError, match="mosaic"):
        read_exam(shared_data / "dicom" / "siemens-mosaic-coronal")
