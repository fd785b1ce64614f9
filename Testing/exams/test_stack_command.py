import pytest

from lobemr.cli.main import main
from lobemr.images.files import read_volume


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
    assert "not from this run" in capsys.readouterr().err


def test_the_input_is_never_overwritten(scanner, tmp_path, capsys):
    scanner.exam()
    path = str(tmp_path / "stack.nii")
    main(["stack", str(scanner.folder), "-o", path])
    assert main(["stack", path, "-o", path]) == 1
    assert "overwrite the input" in capsys.readouterr().err
