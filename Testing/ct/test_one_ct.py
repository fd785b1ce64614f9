import json

import numpy as np
import pytest

from ct_files import small_ct, write_ct, write_dicom_ct
from lobemr.anatomy.structures import LUNG_LABEL_OF_LOBE
from lobemr.evaluation.metrics import dice
from lobemr.images.grid import Grid
from lobemr.images.image_files import read_volume, write_volume
from lobemr.images.resample import resample
from lobemr.images.volume import Volume
from lobemr.phantom import chest
from lobemr.phantom.stack import chest_ct
from lobemr.results.result import Result
from lobemr.synthesis.labelling.checks import check_ct, check_lobes
from lobemr.synthesis.pusterla import preparation

ONE = ("--thickness", 12, "--sigma", 1)
NAME = "fwhm12-sigma1"


@pytest.fixture
def ct(tmp_path):
    return write_ct(tmp_path / "ct.nii.gz")


@pytest.fixture
def lobes(ct):
    return ct.with_name("ct_lobes.nii.gz")


def stack_in(folder):
    return [read_volume(folder / name).voxels for name in ("image.nii.gz", "lobes.nii.gz")]


def test_the_default_is_the_papers_nine_variants(synth, ct, lobes, output, monkeypatch):
    monkeypatch.setattr(preparation, "PLANE_MM", 6.0)
    synth(ct, "--lobes", lobes, "--step", 60)
    names = {f"fwhm{mm}-sigma{sigma}" for mm in (12, 18, 24) for sigma in (0.75, 1, 1.25)}
    assert {folder.name for folder in output.iterdir()} == names
    pictures = {name: stack_in(output / name)[0] for name in names}
    assert len({picture.tobytes() for picture in pictures.values()}) == 9
    assert {picture.shape[1:] for picture in pictures.values()} == {(256, 256)}


def test_dicom_and_luna16s_format_give_the_voxels_of_nifti(synth, ct, lobes, output, tmp_path):
    synth(ct, "--lobes", lobes, *ONE)
    expected = stack_in(output / NAME)
    for other in (write_dicom_ct(tmp_path / "dicom"), write_ct(tmp_path / "1.2.3.mhd")):
        (output / NAME / "image.nii.gz").unlink()
        synth(other, "--lobes", lobes, *ONE)
        np.testing.assert_array_equal(stack_in(output / NAME), expected)


def test_named_segments_and_totalsegmentators_numbers_are_lobes(synth, ct, lobes, output):
    synth(ct, "--lobes", lobes, *ONE)
    expected, labels = stack_in(output / NAME), small_ct().lobes
    Result(labels).save(named := ct.with_name("named.seg.nrrd"))
    organs = np.where(labels.voxels > 0, labels.voxels + 9, 5 * (small_ct().image.voxels > 0))
    write_volume(labels.with_voxels(organs.astype(np.float32)), total := ct.with_name("total.nii"))
    for other in (named, total):
        synth(ct, "--lobes", other, *ONE)
        np.testing.assert_array_equal(stack_in(output / NAME), expected)


def test_our_own_model_labels_a_ct_and_the_record_says_so(synth, output, tmp_path):
    truth = chest_ct(voxel_mm=4, size=0.7)
    write_volume(truth.image, tmp_path / "ct.nii")
    synth(tmp_path / "ct.nii", "--labeller", "model", *ONE)
    found = read_volume(output / NAME / "lobes.nii.gz")
    expected = resample(truth.lobes, found.grid, linear=False).voxels
    assert dice(found.voxels > 0, expected > 0) > 0.9
    assert np.mean([dice(found.voxels == n, expected == n) for n in range(1, 6)]) > 0.7
    record = json.loads((output / NAME / "synthesis.json").read_text())
    assert record["lobes_by"].startswith("model-labelled")


def test_random_contrast_is_written_beside_the_papers(synth, ct, lobes, output):
    synth(ct, "--lobes", lobes, *ONE)
    synth(ct, "--lobes", lobes, "--method", "random-contrast", "--thickness", 12, "--seed", 3)
    image, labels = stack_in(output / "fwhm12-random3")
    np.testing.assert_array_equal(labels, stack_in(output / NAME)[1])
    assert image[labels == 0].any()


NOT_HU = {
    "an MR": lambda hu: chest(pixels=48).image,
    "no intercept": lambda hu: hu.with_voxels(hu.voxels + 1024),
    "a lung window": lambda hu: hu.with_voxels(np.clip((hu.voxels + 1350) / 5.9, 0, 255)),
    "a soft-tissue window": lambda hu: hu.with_voxels(np.clip(hu.voxels, -160, 240)),
    "z-scores": lambda hu: hu.with_voxels((hu.voxels - hu.voxels.mean()) / hu.voxels.std()),
    "the intercept twice": lambda hu: hu.with_voxels(hu.voxels - 1024),
    "labels": lambda hu: small_ct().lobes,
    "blank": lambda hu: hu.with_voxels(hu.voxels * 0),
}


@pytest.mark.parametrize("kind", NOT_HU)
def test_what_is_not_in_hounsfield_units_is_refused(refusal, ct, lobes, kind):
    write_volume(NOT_HU[kind](small_ct().image), ct)
    assert "Hounsfield" in refusal(ct, "--lobes", lobes)
    assert "Hounsfield" in refusal(ct)


def test_mr_dicom_is_refused_whatever_its_values(refusal, tmp_path):
    assert "MR, not CT" in refusal(write_dicom_ct(tmp_path / "exam", modality="MR"))


def test_one_slice_is_no_chest(refusal, ct):
    write_volume(small_ct().image.cropped(np.s_[20:21, :, :]), ct)
    assert "whole chest" in refusal(ct)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ((0, 4, 5, 1, 2, 3), "lie on the patient's right"),
        ((0, 2, 1, 3, 4, 5), "upper lobe lies below"),
        ((0, 1, 2, 3, 5, 4), "middle lobe"),
        ((0, 1, 2, 4, 3, 5), "Number them"),
        ((0, 7, 8, 4, 5, 6), "unknown labels"),
        (LUNG_LABEL_OF_LOBE, "whole lungs"),
        ((0, 255, 255, 255, 255, 255), "whole lungs"),
        ((0,) * 6, "empty"),
    ],
)
def test_lobes_that_are_numbered_otherwise_are_refused(refusal, ct, lobes, table, message):
    write_volume(small_ct().lobes.with_voxels(np.uint8(table)[small_ct().lobes.voxels]), lobes)
    assert message in refusal(ct, "--lobes", lobes)


def test_another_scans_lobes_are_refused(refusal, ct, lobes):
    affine = small_ct().lobes.grid.affine.copy()
    affine[2, 3] -= 120
    write_volume(Volume(small_ct().lobes.voxels, Grid(small_ct().lobes.grid.shape, affine)), lobes)
    assert "do not lie on this CT's lungs" in refusal(ct, "--lobes", lobes)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("--thickness", 0), "thickness is 0"),
        (("--sigma", "nan"), "sigma is nan"),
        (("--step", -2), "step is -2"),
        (("--lung-area", 12000), "lung area is 12000"),
        (("--seed", 1), "no seed"),
        (("--method", "random-contrast", "--sigma", 1), "its own blur"),
        (("--labeller", "model", "--lungmask-weights", "weights"), "one labeller"),
        (("--list", "list.csv"), "selects from a folder"),
    ],
)
def test_bad_options_are_refused(refusal, ct, lobes, words, message):
    assert message in refusal(ct, "--lobes", lobes, *words)


def test_an_edited_output_is_replaced_only_on_request(synth, refusal, ct, lobes, output):
    synth(ct, "--lobes", lobes, *ONE)
    made = read_volume(path := output / NAME / "lobes.nii.gz")
    write_volume(made.with_voxels(made.voxels * 0), path)
    assert "was edited" in refusal(ct, "--lobes", lobes)
    synth(ct, "--lobes", lobes, *ONE, "--overwrite")
    np.testing.assert_array_equal(read_volume(path).voxels, made.voxels)


def test_real_cts_and_lobes_pass_the_checks_and_real_mr_does_not(refusal, shared_data):
    case = shared_data / "ct" / "lidc-0001"
    check_ct(ct := read_volume(case / "image.nii.gz"))
    check_lobes(read_volume(case / "lobes.nii.gz"), ct)
    assert "Hounsfield" in refusal(next(shared_data.glob("mr/uva3d-*/image.nii.gz")))
