import numpy as np
import pytest

from lobemr.anatomy.anatomy import Anatomy, Declared
from lobemr.errors import InputError
from lobemr.images.image_files import write_volume
from lobemr.labels.label_mapping import LabelMapping
from lobemr.labels.label_maps import holds_labels, read_labels, read_lung_mask
from lobemr.results.result import Result

INVERSUS = [0, 3, 5, 1, 6, 2]


@pytest.fixture
def write(phantom, tmp_path):
    def write(numbers, name="labels.nii.gz", mirror=False):
        voxels = np.array(numbers)[phantom.lobes.voxels[..., :: -1 if mirror else 1]]
        voxels = voxels.astype(np.float32 if voxels.dtype.kind == "f" else np.uint8)
        write_volume(phantom.lobes.with_voxels(voxels), tmp_path / name)
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("numbers", "mapping"),
    [
        (range(6), ""),
        ([0, 1, 2.00002, 3, 4, 5], ""),
        ([52, 10, 11, 12, 13, 14], ""),
        ([6, 1, 2, 3, 4, 5], "lobes,6=ignore"),
        ([0, 4, 5, 1, 2, 3], "1=RU;2=RM;3=RL;4=LU;5=LL"),
    ],
)
def test_every_numbering_gives_the_same_lobes(phantom, write, numbers, mapping):
    labels, anatomy = read_labels(write(numbers), LabelMapping.parse(mapping))
    assert np.array_equal(labels.voxels, phantom.lobes.voxels)
    assert anatomy == Anatomy()


def test_a_folder_of_masks_is_one_segmentation(phantom, write, tmp_path):
    for lobe in Anatomy().structures:
        write(np.arange(6) == lobe.label, f"lung_{lobe.name.replace(' ', '_')}.nii.gz")
    write(np.arange(6) == 0, "liver.nii.gz")
    assert np.array_equal(read_labels(tmp_path).labels.voxels, phantom.lobes.voxels)
    assert np.array_equal(read_lung_mask(tmp_path).voxels > 0, phantom.lobes.voxels > 0)


def test_other_organs_are_no_part_of_a_lung_mask(phantom, write):
    mask = read_lung_mask(write([52, 10, 11, 12, 13, 14]))
    assert np.array_equal(mask.voxels > 0, phantom.lobes.voxels > 0)


@pytest.mark.parametrize(
    ("numbers", "parts"),
    [([0, 1, 1, 2, 2, 2], "lungs"), ([0] + [1] * 5, "lung"), ([0] + [255] * 5, "lung")],
)
def test_lungs_are_told_from_lobes(write, numbers, parts):
    assert read_labels(write(numbers)).anatomy == Anatomy(parts=parts)


@pytest.mark.parametrize(
    ("numbers", "cause"),
    [
        ([0, 4, 5, 1, 2, 3], "lie on the patient's right"),
        ([0, 13, 14, 10, 11, 12], "do not lie as lobes"),
        ([0, 2, 2, 1, 1, 1], "do not lie where"),
        ([0, 1, 2, 0, 0, 0], "declare the right lung absent"),
        ([6, 1, 2, 3, 4, 5], "unknown labels: 6"),
        ([0, 0.5, 1, 1, 1, 1], "probability map"),
    ],
)
def test_a_doubtful_numbering_is_refused(write, numbers, cause):
    with pytest.raises(InputError, match=cause):
        read_labels(write(numbers))


def test_label_6_without_4_is_situs_inversus(write):
    path = write(INVERSUS, mirror=True)
    assert read_labels(path).anatomy == Anatomy("inversus")
    with pytest.raises(InputError, match="left middle lobe, which contradicts"):
        read_labels(path, declared=Declared("usual"))


def test_two_labels_are_the_left_lobes_once_the_right_lung_is_declared_absent(write):
    found = read_labels(write([0, 1, 2, 0, 0, 0]), declared=Declared.parse("", "right"))
    assert [part.key for part in found.anatomy.structures] == ["LU", "LL"]


@pytest.mark.parametrize("name", ["a.nii.gz", "a.seg.nrrd"])
@pytest.mark.parametrize(
    ("numbers", "anatomy"),
    [
        (INVERSUS, Anatomy("inversus")),
        ([0, 3, 5, 1, 1, 2], Anatomy("inversus", frozenset({"LM"}))),
        ([0, 0, 0, 1, 1, 2], Anatomy("usual", frozenset({"right"}))),
        ([0, 0, 0, 1, 1, 2], Anatomy()),
        ([0, 2, 2, 0, 0, 0], Anatomy("usual", frozenset({"left"}), "lungs")),
        ([0, 2, 2, 1, 1, 1], Anatomy("inversus", parts="lungs")),
        ([0, 1, 1, 1, 1, 1], Anatomy(parts="lung")),
        ([0] * 6, Anatomy()),
    ],
)
def test_the_anatomy_travels_with_a_saved_result(phantom, tmp_path, name, numbers, anatomy):
    voxels = np.array(numbers, np.uint8)[phantom.lobes.voxels[..., ::-1]]
    Result(phantom.lobes.with_voxels(voxels), anatomy).save(tmp_path / name)
    found = read_labels(tmp_path / name)
    assert found.anatomy == anatomy
    assert np.array_equal(found.labels.voxels, voxels)


def test_a_lobe_that_is_drawn_later_is_no_longer_absent(write):
    path = write([0, 1, 2, 3, 3, 5], "a.nii.gz")
    without = Anatomy(absent=frozenset({"RM"}))
    Result(read_labels(path).labels, without).save(path, overwrite=True)
    assert read_labels(write([0, 1, 2, 3, 5, 5], "a.nii.gz")).anatomy == without
    assert read_labels(write(range(6), "a.nii.gz")).anatomy == Anatomy()


def test_a_label_file_is_told_from_an_image(phantom, write, tmp_path):
    write_volume(phantom.image, tmp_path / "lung.nii")
    assert holds_labels(write(range(6)))
    assert not holds_labels(tmp_path / "lung.nii")
