import subprocess
import sys

import pytest

import run_in_slicer

pytestmark = pytest.mark.skipif(
    run_in_slicer.find_slicer() is None,
    reason="needs the 3D Slicer application, on PATH or named by SLICER",
)


def run(*names):
    return subprocess.run(
        [sys.executable, run_in_slicer.__file__, *names],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        timeout=3600,
    )


def test_the_panels_work_in_the_application():
    finished = run()
    assert finished.returncode == 0, finished.stdout
    assert "\nOK" in finished.stdout


@pytest.mark.parametrize(
    ("name", "message"), [("test_that_does_not_exist", "FAILED"), ("driving", "No test ran")]
)
def test_a_failure_or_an_empty_run_gives_a_non_zero_status(name, message):
    finished = run(name)
    assert finished.returncode != 0
    assert message in finished.stdout
