import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from job_functions import beat, evaluate
from lobemr.errors import InputError
from lobemr.jobs.background import BackgroundJob, map_in_background


def wait_until(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.02)
    pytest.fail("It never happened.")


def is_still(path):
    size = path.stat().st_size
    time.sleep(0.3)
    return path.stat().st_size == size


def result_of(expression):
    with closing(BackgroundJob("Working", evaluate, expression)) as job:
        return job.result()


def test_a_job_reports_progress_and_ends_when_cancelled(tmp_path):
    job = BackgroundJob("Beating", beat, tmp_path / "beats")
    wait_until(lambda: job.progress == (0.25, "Still beating"))
    assert job.running
    job.close()
    assert is_still(tmp_path / "beats") and not job.folder.exists()
    assert job.log == "Begun"
    with pytest.raises(InputError, match="Beating was cancelled"):
        job.result()


def test_a_child_ends_and_cleans_up_when_its_parent_is_killed(tmp_path):
    script = (
        "import sys; from job_functions import beat; from lobemr.jobs.background import *\n"
        "job = BackgroundJob('', beat, sys.argv[1]); print(job.folder, flush=True); job.result()"
    )
    command, testing = [sys.executable, "-c", script, tmp_path / "beats"], Path(__file__).parents[1]
    with subprocess.Popen(command, cwd=testing, stdout=subprocess.PIPE, text=True) as parent:
        folder = Path(parent.stdout.readline().strip())
        wait_until((tmp_path / "beats").exists)
        parent.kill()
    wait_until(lambda: not (folder / ".lock").exists())
    assert is_still(tmp_path / "beats")


def test_relative_paths_mean_what_they_do_in_the_parent(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert result_of("Path.cwd()") == tmp_path.resolve()


def test_running_out_of_memory_is_a_message():
    with pytest.raises(InputError, match="not enough memory"):
        result_of("bytearray(2**60)")


def test_a_bug_is_logged_without_the_text_that_may_name_a_patient(caplog):
    with pytest.raises(InputError, match=r"unexpectedly \(ValueError.*Weber"):
        result_of("int('Weber')")
    assert "ValueError" in caplog.text and "in evaluate" in caplog.text
    assert "Weber" not in caplog.text


def test_a_child_that_dies_fails_only_its_own_item():
    items = ["1 + 1", "os._exit(9)", "2 + 2", "3 + 3"]
    answers = dict(map_in_background("Adding", evaluate, items, 2))
    assert "status 9" in str(answers.pop("os._exit(9)"))
    assert answers == {"1 + 1": 2, "2 + 2": 4, "3 + 3": 6}


def test_children_are_reused_and_each_has_one_blas_thread(monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    items = ["os.getpid(), os.environ['OPENBLAS_NUM_THREADS']"] * 6
    answers = {answer for _, answer in map_in_background("Asking", evaluate, items, 2)}
    assert [threads for _, threads in answers] == ["1", "1"]
