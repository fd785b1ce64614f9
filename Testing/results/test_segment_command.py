import json
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk

import lobemr
from lobemr.cli.main import main
from lobemr.images.image_files import read_volume, write_volume
from lobemr.images.itk import to_itk
from lobemr.phantom import write_exam
from lobemr.results.stored_results import read_result


@pytest.fixture
def image(phantom, tmp_path):
    path = tmp_path / "Müller 肺, 1" / "image.nii.gz"
    write_volume(phantom.image, path)
    return path


def segment(*words):
    return main(["segment", *map(str, words)])


def test_the_command_and_the_call_give_the_same_voxels(phantom, image, tmp_path, capsys):
    assert segment(image, "-o", tmp_path / "lobes.nii.gz") == 0
    confidence = json.loads((tmp_path / "lobes.json").read_text())["confidence"]
    assert list(confidence) == ["LU", "LL", "RU", "RM", "RL"]
    assert f"confidence {confidence['RM']:.2f}" in capsys.readouterr().out.splitlines()[3]
    written = read_volume(tmp_path / "lobes.nii.gz")
    assert written.grid.matches(phantom.image.grid)
    assert set(np.unique(written.voxels)) == set(range(6))
    assert "ller" not in (tmp_path / "lobes.json").read_text()
    steps = []
    for given in (str(image), to_itk(phantom.image), phantom.image):
        result = lobemr.segment(given, progress=lambda done, step: steps.append(done))
        assert np.array_equal(result.labels.voxels, written.voxels)
    assert 0 < max(steps) <= 1


def test_a_given_outline_is_kept_and_doubts_reach_stderr_and_record(
    phantom, image, tmp_path, capsys
):
    mask = phantom.lobes.voxels > 0
    mask[:3] = mask[5:] = False
    write_volume(phantom.lobes.with_voxels(mask), tmp_path / "mask.nrrd")
    segment(image, "-o", tmp_path / "a.mha", "--lung-mask", tmp_path / "mask.nrrd", "--lung-only")
    labels = read_volume(tmp_path / "a.mha").voxels
    assert np.array_equal(labels > 0, mask)
    assert labels.max() == 2
    assert "few-slices" in capsys.readouterr().err
    record = json.loads((tmp_path / "a.json").read_text())
    assert record["lung_mask_given"]
    assert "few-slices" in [flag["code"] for flag in record["flags"]]


def test_dicom_goes_to_dicom_seg_with_the_frames_asked_for(tmp_path):
    highdicom = pytest.importorskip("highdicom")
    write_exam(tmp_path / "exam", slices=6, frames=2, pixels=64)
    assert segment(tmp_path / "exam", "-o", tmp_path / "a.dcm", "--frame", "1") == 0
    assert len(highdicom.seg.segread(tmp_path / "a.dcm").ReferencedSeriesSequence) == 6
    assert json.loads((tmp_path / "a.json").read_text())["frames"] == [1] * 6


def test_a_mistyped_input_leaves_the_older_result_and_says_so(result, tmp_path, capsys):
    result.save(tmp_path / "out" / "a.nii.gz")
    before = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    assert segment(tmp_path / "missing.nii.gz", "-o", tmp_path / "out" / "a.nii.gz") == 1
    assert {path: path.read_bytes() for path in (tmp_path / "out").iterdir()} == before
    assert "Not from this run" in capsys.readouterr().err


@pytest.mark.parametrize("options", [(), ("--overwrite",)])
def test_a_failed_run_leaves_edits_and_says_so(result, tmp_path, capsys, options):
    path = tmp_path / "a.nii.gz"
    result.save(path)
    write_volume(result.labels.with_voxels(result.labels.voxels // 2), path)
    edited = path.read_bytes()
    assert segment(tmp_path / "missing.nii.gz", "-o", path, *options) == 1
    assert path.read_bytes() == edited
    assert "left as it is" in capsys.readouterr().err


def test_an_older_result_that_serves_as_the_mask_is_not_removed(result, image, tmp_path):
    path = tmp_path / "a.nii.gz"
    result.save(path)
    assert segment(image, "--lung-mask", path, "-o", path, "--overwrite") == 1
    assert path.exists()


@pytest.mark.parametrize(
    ("name", "cause"),
    [("a.png", "must end in"), (".", "is a folder"), ("file/a.nii", "Cannot write")],
)
def test_the_output_is_checked_before_the_input_is_read(tmp_path, capsys, name, cause):
    (tmp_path / "file").touch()
    assert segment(tmp_path / "missing.nii.gz", "-o", tmp_path / name) == 1
    assert cause in capsys.readouterr().err


def test_a_bare_array_is_refused(phantom):
    with pytest.raises(TypeError, match="no left and right"):
        lobemr.segment(sitk.GetArrayFromImage(to_itk(phantom.image)))
    with pytest.raises(TypeError, match=r"lung_mask.*no left and right"):
        lobemr.segment(phantom.image, lung_mask=phantom.lobes.voxels)


def test_one_model_needs_no_list():
    assert str(lobemr.load_models("sfcm-4").lung) == "sfcm-4"


def test_segmenting_an_image_file_loads_nothing_it_does_not_need(image, tmp_path):
    script = (
        "import sys, lobemr; assert 'numpy' not in sys.modules;"
        "from lobemr.cli.main import main; assert main(sys.argv[1:]) == 0;"
        "assert not {'pydicom', 'highdicom', 'PIL', 'torch', 'scipy.spatial'} & set(sys.modules)"
    )
    words = ["segment", image, "-o", tmp_path / "a.nii.gz"]
    subprocess.run(
        [sys.executable, "-c", script, *words], check=True, cwd=lobemr.__path__[0] + "/.."
    )


@pytest.mark.parametrize(
    ("fault", "said"), [("wrong-spacing.nii.gz", "6.25 × 6.25 × 31.2 mm"), ("wide-gap", "78 mm")]
)
def test_an_impossible_geometry_is_flagged(shared_data, tmp_path, fault, said):
    assert segment(shared_data / "faults" / fault, "-o", tmp_path / "a.nii", "--lung-only") == 0
    assert any(said in flag.message for flag in read_result(tmp_path / "a.nii").flags)
