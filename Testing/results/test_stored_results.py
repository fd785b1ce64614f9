from dataclasses import replace

import numpy as np
import pytest

from lobemr.errors import InputError
from lobemr.images.grid import Grid
from lobemr.images.image_files import write_volume
from lobemr.images.masks import bounding_box
from lobemr.images.orientation import AXIAL, reorient
from lobemr.images.volume import Volume
from lobemr.results.flags import Flag
from lobemr.results.result import Result
from lobemr.results.stored_results import check_lies_on, read_result


def test_a_result_opens_as_it_was_saved(result, tmp_path):
    saved = replace(
        result,
        frames=(3,) * 8,
        notes=("A note.",),
        lung_certainty=np.float32(0.5),
        confidence={"LU": 0.9},
        findings=(Flag("low-certainty", "Seen in the image."),),
        reviewed=True,
    )
    saved.save(tmp_path / "a.nrrd")
    assert read_result(tmp_path / "a.nrrd").to_record() == saved.to_record()


@pytest.mark.parametrize("name", ["lobes.nii.gz", "lobes.seg.nrrd"])
def test_a_correction_is_edited_not_reviewed_and_keeps_its_frames(result, tmp_path, name):
    replace(result, frames=(3,) * 8, reviewed=True).save(tmp_path / "lobes.nii.gz")
    corrected = result.labels.with_voxels(result.labels.voxels.clip(0, 4))
    Result(corrected).save(tmp_path / "elsewhere" / name)
    (tmp_path / "elsewhere" / name).replace(tmp_path / name)
    found = read_result(tmp_path / name)
    assert (found.edited, found.reviewed, found.frames) == (True, False, (3,) * 8)
    assert np.array_equal(found.labels.voxels, corrected.voxels)


def test_a_correction_may_keep_slicers_numbered_names_where_they_fit(result, tmp_path):
    def correct(numbers):
        fields = {
            f"Segment{index}_{key}": str(value)
            for index, number in enumerate(numbers)
            for key, value in [
                *[("ID", index), ("Name", f"Segment_{number}")],
                *[("Layer", 0), ("LabelValue", index + 1)],
            ]
        }
        write_volume(result.labels, tmp_path / "lobes.seg.nrrd", fields)
        return read_result(tmp_path / "lobes.seg.nrrd")

    with pytest.raises(InputError, match="None of its segments"):
        correct([1, 2, 3, 4, 5])
    result.save(tmp_path / "lobes.nii.gz")
    assert np.array_equal(correct([1, 2, 3, 4, 5]).labels.voxels, result.labels.voxels)
    with pytest.raises(InputError, match="does not lie where the left upper lobe was"):
        correct([2, 1, 3, 4, 5])


def test_a_label_map_without_a_record_is_a_result_too(result, tmp_path):
    write_volume(result.labels, tmp_path / "a.nii")
    assert read_result(tmp_path / "a.nii").volumes == result.volumes


def test_labels_lie_on_their_exam_in_any_crop_and_axis_order(phantom):
    cropped = phantom.lobes.cropped(bounding_box(phantom.lobes.voxels > 0))
    check_lies_on(reorient(cropped, AXIAL), phantom.image)
    check_lies_on(cropped, phantom.image.with_voxels(np.zeros(phantom.image.grid.shape)))


def test_another_exams_labels_are_refused_even_on_the_same_grid(phantom):
    lobes, affine = phantom.lobes, phantom.lobes.grid.affine.copy()
    affine[:3, 3] += 150
    elsewhere = Volume(lobes.voxels, Grid(lobes.grid.shape, affine))
    for other in (elsewhere, lobes.with_voxels(np.roll(lobes.voxels, (1, 7, 5), (0, 1, 2)))):
        with pytest.raises(InputError, match="does not lie on this exam"):
            check_lies_on(other, phantom.image)
