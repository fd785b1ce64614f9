"""What every command does about the machine that it runs on."""

import os
import pickle
import subprocess
import sys

import pytest

from lobemr import phantom
from lobemr.cli import segment_command
from lobemr.cli.main import main
from lobemr.errors import InputError
from lobemr.exams.dicom.image import TILED, UnusableScan
from lobemr.images.image_files import write_volume

_API = "import lobemr; lobemr.segment('image.nii.gz')"


@pytest.fixture
def folder(tmp_path):
    write_volume(phantom.chest(slices=4, pixels=96).image, tmp_path / "image.nii.gz")
    return tmp_path


@pytest.mark.parametrize(
    "words", [["-m", "lobemr", "segment", "image.nii.gz", "-o", "lobes.nii.gz"], ["-c", _API]]
)
def test_segmenting_leaves_no_telemetry_in_the_home_folder(folder, words):
    (home := folder / "home").mkdir()
    # onnxruntime keeps quiet wherever a variable tells of a CI machine, so pass on very few.
    kept = {name: os.environ[name] for name in ("PYTHONPATH", "SYSTEMROOT") if name in os.environ}
    homes = dict.fromkeys(("HOME", "USERPROFILE", "LOCALAPPDATA", "XDG_CACHE_HOME"), str(home))
    subprocess.run([sys.executable, *words], cwd=folder, env=kept | homes, check=True)
    assert list(home.rglob("*")) == []


def test_printing_survives_a_windows_code_page(folder):
    command = [sys.executable, "-m", "lobemr", "stack", "image.nii.gz", "-o", "肺.nii.gz"]
    variables = os.environ | {"PYTHONIOENCODING": "cp1252"}
    ended = subprocess.run(command, cwd=folder, env=variables, capture_output=True)
    assert (ended.returncode, ended.stderr) == (0, b"")
    assert b".nii.gz" in ended.stdout


def blamed_on_the_file():
    error = InputError("image.nii.gz is damaged.")
    error.__cause__ = RuntimeError("itkImportImageContainer: Failed to allocate memory for image.")
    outer = InputError(f"Map 1: {error}")
    outer.__cause__ = error
    return outer


@pytest.mark.parametrize(
    "error", [MemoryError(), RuntimeError("Status Message: std::bad_alloc"), blamed_on_the_file()]
)
def test_running_out_of_memory_is_a_message(error, monkeypatch, capsys):
    def run(arguments):
        raise error

    monkeypatch.setattr(segment_command, "run", run)
    assert main(["segment", "image.nii.gz", "-o", "lobes.nii.gz"]) == 1
    assert "not enough memory" in capsys.readouterr().err


def test_an_error_comes_back_from_a_child_with_its_own_words():
    error = UnusableScan("Image 1", "1.2.3", TILED)
    returned = pickle.loads(pickle.dumps(error))
    assert (type(returned), str(returned), returned.series_uid) == (
        UnusableScan,
        str(error),
        "1.2.3",
    )
