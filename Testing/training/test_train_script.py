"""train.py and background training, as real processes."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from lobemr.cli.main import main
from lobemr.errors import InputError
from lobemr.jobs.background import BackgroundJob
from lobemr.training.recipes import read_recipe
from lobemr.training.running import train_recipe

torch = pytest.importorskip("torch", reason="needs the train extra")

SCRIPT = Path(__file__).parents[2] / "train.py"
SETTINGS = {"widths": [4, 8], "steps": 120, "validate_every": 10, "validation_samples": 2}
SETTINGS |= {"window": [1, 16, 16], "spacing_mm": 20}
needs_slicer = pytest.mark.skipif("SLICER" not in os.environ, reason="needs SLICER, with torch")


def write_config(folder, data, **changes):
    settings = {"recipe": "astley-2d", "small": True, "data": str(data), "output": "run"}
    lines = (f"{k} = {json.dumps(v)}\n" for k, v in (settings | SETTINGS | changes).items())
    folder.mkdir(exist_ok=True)
    (folder / "train.toml").write_text("".join(lines))
    return folder


def run(command, folder):
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600)


def last_weights(run_folder):
    return torch.load(run_folder / "checkpoint.pt")["network"]


def test_without_a_config_it_explains_itself_and_fails(tmp_path):
    ended = run([sys.executable, SCRIPT], tmp_path)
    assert ended.returncode == 1
    assert "fine-tune" in ended.stderr and "Traceback" not in ended.stderr


def test_a_cancelled_run_resumes_under_train_py_to_the_same_model(labelled_mr, tmp_path):
    whole, cut = (write_config(tmp_path / name, labelled_mr) for name in ("whole", "Müller, 2"))
    process = BackgroundJob("Training", train_recipe, read_recipe(cut / "train.toml"))
    while process.running and "Step 20:" not in process.log:
        time.sleep(0.02)
    assert process.progress[1].startswith(("astley: step", "Step"))
    process.close()
    with pytest.raises(InputError, match="cancelled"):
        process.result()

    resumed = run([sys.executable, SCRIPT], cut)
    assert resumed.returncode == 0
    assert "Resuming after step" in resumed.stdout and " left" in resumed.stdout
    assert main(["train", str(whole / "train.toml")]) == 0
    first, second = ((folder / "run/model/model.onnx").read_bytes() for folder in (whole, cut))
    assert first == second
    torch.testing.assert_close(
        last_weights(whole / "run"), last_weights(cut / "run"), atol=0, rtol=0
    )


def test_the_watcher_learns_why_a_run_failed(tmp_path):
    recipe = read_recipe("network-1", {"data": tmp_path, "output": tmp_path / "run"})
    process = BackgroundJob("Training", train_recipe, recipe)
    with pytest.raises(InputError, match=r"^\S+ is not a training set"):
        process.result()
    process.close()


def test_two_processes_learn_what_one_does_from_both_their_batches(
    labelled_mr, tmp_path, monkeypatch
):
    # In full precision on any CPU: bfloat16 rounds two halves of a batch otherwise than the whole.
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False, raising=False)
    script = tmp_path / "in_float32.py"
    script.write_text(
        "import runpy, torch\n"
        "torch.cpu._is_avx512_bf16_supported = lambda: False\n"
        f"runpy.run_path({str(SCRIPT)!r}, run_name='__main__')\n"
    )
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    two = write_config(tmp_path / "two", labelled_mr, steps=4, batch_size=1)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    ended = run([*torchrun, "--master-addr=127.0.0.1", f"--master-port={port}", script], two)
    assert ended.returncode == 0, ended.stderr
    assert ended.stdout.count("in float32, in 2 processes") == 1
    one = write_config(tmp_path / "one", labelled_mr, steps=4, batch_size=2)
    assert main(["train", str(one / "train.toml")]) == 0
    torch.testing.assert_close(
        last_weights(two / "run"), last_weights(one / "run"), atol=1e-3, rtol=0
    )


@needs_slicer
def test_in_slicer_it_trains_and_always_exits(labelled_mr, tmp_path):
    slicer = [os.environ["SLICER"], "--no-splash", "--no-main-window", "--python-script", SCRIPT]
    assert run(slicer, tmp_path).returncode == 1
    assert run([*slicer, "--no-such-option"], tmp_path).returncode == 2
    write_config(tmp_path, labelled_mr, steps=10)
    ended = run([*slicer, "train.toml"], tmp_path)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    assert (tmp_path / "run" / "model" / "model.onnx").is_file()
