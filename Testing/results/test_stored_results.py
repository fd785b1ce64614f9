import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from lobemr.anatomy.anatomy import Anatomy
from lobemr.cli.main import main
from lobemr.errors import InputError
from lobemr.images.grid import Grid
from lobemr.images.image_files import read_volume, write_volume
from lobemr.images.masks import bounding_box
from lobemr.images.orientation import AXIAL, reorient
from lobemr.images.volume import Volume
from lobemr.labels.parts import read_parts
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
    # A batch gives the correction a record of its own.
    correct([1, 2, 3, 4, 5]).write_record(tmp_path / "lobes.seg.nrrd")
    assert read_result(tmp_path / "lobes.seg.nrrd").edited
    assert len(read_parts(tmp_path / "lobes.seg.nrrd").segments) == 5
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


def check_file(path, image):
    check_lies_on(read_result(path).labels, image, path)


@pytest.mark.parametrize("ending", [".nii.gz", ".nii", ".seg.nrrd", ".mha"])
def test_the_same_childs_other_visit_is_known_by_its_header_alone(result, tmp_path, ending):
    image = result.image
    noise = np.random.default_rng(0).normal(0, 0.05 * image.voxels.std(), image.grid.shape)
    later = image.with_voxels(image.voxels + noise)
    result.save(path := tmp_path / f"lobes{ending}").unlink()
    check_file(path, reorient(image.with_voxels(2.0 * image.voxels), AXIAL))
    with pytest.raises(InputError, match="made on another image"):
        check_file(path, later)
    check_lies_on(result.labels, later, path, other_images=True)


def test_a_solid_lung_that_was_drawn_in_is_no_reason_to_refuse(phantom):
    on_left = np.isin(phantom.lobes.voxels, (1, 2))
    bright = np.where(on_left, phantom.image.voxels.max(), phantom.image.voxels)
    check_lies_on(phantom.lobes, phantom.image.with_voxels(bright))


@pytest.mark.parametrize("edit", ["none", "one lung", "wider"])
def test_a_correction_is_known_by_the_result_it_replaces(result, tmp_path, edit):
    # Bright lungs, whose edges vouch for nothing.
    image = result.image.with_voxels(-result.image.voxels.astype(float))
    replace(result, image=image).save(path := tmp_path / "lobes.nii.gz")
    voxels = result.labels.voxels
    edits = {"one lung": voxels * (voxels > 2), "wider": ndimage.maximum_filter(voxels, (1, 3, 3))}
    if edit in edits:
        write_volume(image.with_voxels(edits[edit]), path)
    check_file(path, image)
    write_volume(image.with_voxels(np.roll(voxels, (1, 7, 5), (0, 1, 2))), path)
    with pytest.raises(InputError, match="does not lie on this exam"):
        check_file(path, image)


def test_a_user_can_vouch_for_lobes_that_were_refused(phantom, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    image = phantom.image.with_voxels(-phantom.image.voxels.astype(float))
    write_volume(image, tmp_path / "image.nii")
    write_volume(phantom.lobes.cropped(bounding_box(phantom.lobes.voxels > 0)), tmp_path / "a.nii")
    with pytest.raises(InputError, match="segment EXAM --lobes MOVED"):
        check_file(tmp_path / "a.nii", image)
    assert main(["segment", "image.nii", "--lobes", "a.nii", "-o", "b.nii"]) == 0
    check_file(tmp_path / "b.nii", image)
    assert read_result(tmp_path / "b.nii").edited
    assert np.array_equal(read_volume(tmp_path / "b.nii").voxels, phantom.lobes.voxels)


@pytest.mark.parametrize(
    ("parts", "kept", "filled"),
    [("lobes", (1, 2), ["LU", "LL"]), ("lungs", (1,), ["left"]), ("lungs", (2,), ["right"])],
)
def test_a_result_from_which_a_lung_was_erased_keeps_its_meaning(
    result, tmp_path, parts, kept, filled
):
    labels = result.labels if parts == "lobes" else result.anatomy.sides(result.labels)
    Result(labels, Anatomy(parts=parts)).save(path := tmp_path / "lobes.nii")
    write_volume(labels.with_voxels(labels.voxels * np.isin(labels.voxels, kept)), path)
    assert [entry.structure.key for entry in read_result(path).volumes if entry.ml] == filled


def test_a_record_that_someone_typed_into_is_read_or_refused_in_words(result, tmp_path):
    record = result.save(tmp_path / "a.nii")
    stored = json.loads(record.read_bytes()) | {"notes": None}
    record.write_text(json.dumps(stored | {"anatomy": {"situs": "Solitus"}}))
    assert read_result(tmp_path / "a.nii").anatomy == Anatomy()
    record.write_text(json.dumps(stored | {"anatomy": {"situs": "mirrored"}}))
    with pytest.raises(InputError, match="solitus or inversus"):
        read_result(tmp_path / "a.nii")


def test_split_takes_a_lone_lungs_side_from_what_is_absent(phantom, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    left = phantom.lobes.with_voxels(np.isin(phantom.lobes.voxels, (1, 2)))
    write_volume(left.cropped(bounding_box(left.voxels)), tmp_path / "lung.nii")
    assert main(["split", "lung.nii", "--absent", "right,LL", "-o", "a.nii"]) == 0
    assert [entry.structure.key for entry in read_result(tmp_path / "a.nii").volumes] == ["LU"]
