import pytest

from lobemr.cli.main import main
from lobemr.synthesis.pusterla import preparation


@pytest.fixture(autouse=True)
def few_planes(monkeypatch):
    """These tests are about files, for which a tenth of the planes will do."""
    monkeypatch.setattr(preparation, "PLANE_MM", 20.0)


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def synth(capsys, output):
    """Runs the command, which must succeed, and returns all that it printed."""

    def run(*words):
        status = main(["synth", *map(str, words), "-o", str(output)])
        printed = "".join(capsys.readouterr())
        assert status == 0, printed
        return printed

    return run


@pytest.fixture
def refusal(capsys, output):
    """Runs the command, which must fail and change no file, and returns its message."""

    def files():
        return {path: path.stat().st_mtime_ns for path in output.rglob("*") if path.is_file()}

    def run(*words):
        before = files()
        assert main(["synth", *map(str, words), "-o", str(output)]) == 1
        assert files() == before
        return capsys.readouterr().err

    return run
