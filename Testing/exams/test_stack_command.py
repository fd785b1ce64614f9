import numpy as np
import pytest

from lobemr.cli.main import main
from lobemr.images.image_files import read_volume, write_volume
from lobemr.images.orientation import coronal_grid
from lobemr.images.volume import Volume
from lobemr.results.result import Result


@pytest.mark.parametrize(("text", "expected"), [("1", [101, 201, 301]), ("2,0,1", [102, 200, 301])])
def test_the_frames_asked_for_are_written_and_named(scanner, tmp_path, capsys, text, expected):
    scanner.exam()
    output = tmp_path / "Müller 肺, 1.nii.gz"
    assert main(["stack", "--frame", text, str(scanner.folder), "-o", str(output)]) == 0
    assert read_volume(output).voxels[:, 0, 0].tolist() == expected
    assert f"counted from 0: {text}\n" in capsys.readouterr().out


def test_several_exams_are_listed_and_nothing_is_written(scanner, tmp_path, capsys):
    scanner.exam()
    scanner.exam(first_series=4)
    command = ["stack", str(scanner.folder), "-o", str(tmp_path / "stack.nrrd")]
    assert main(command) == 1
    assert "--series 2" in capsys.readouterr().err
    assert not (tmp_path / "stack.nrrd").exists()
    assert main([*command, "--series", "2"]) == 0
    assert main(command) == 1
    assert "Not from this run" in capsys.readouterr().err


def test_the_input_is_never_overwritten(scanner, tmp_path, capsys):
    scanner.exam()
    path = str(tmp_path / "stack.nii")
    main(["stack", str(scanner.folder), "-o", path])
    assert main(["stack", path, "-o", path]) == 1
    assert "is an input" in capsys.readouterr().err


@pytest.mark.parametrize("recorded", [False, True])
def test_a_label_map_is_replaced_only_when_asked(scanner, tmp_path, capsys, recorded):
    scanner.exam()
    path = tmp_path / "x.nii.gz"
    labels = Volume(
        np.arange(24, dtype="u1").reshape(2, 3, 4) % 6, coronal_grid((2, 3, 4), (9, 2, 2))
    )
    if recorded:
        Result(labels).save(path)
    write_volume(labels.with_voxels(labels.voxels // 2), path)
    before = path.read_bytes()
    command = ["stack", str(scanner.folder), "-o", str(path)]
    assert main(command) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert path.read_bytes() == before
    assert main([*command, "--overwrite"]) == 0
    assert read_volume(path).voxels.max() > 300
    assert not (tmp_path / "x.json").exists()
    assert main(command) == 0
