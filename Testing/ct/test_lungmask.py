"""The real package, with generated weights that tell the lobes apart by their density."""

import http.server
import sys
import threading
from functools import partial

import numpy as np
import pytest
import SimpleITK as sitk

from ct_files import small_ct, write_ct
from lobemr.evaluation.metrics import dice
from lobemr.images.image_files import read_volume, write_volume
from lobemr.images.orientation import reorient
from lobemr.images.resample import resample, respace
from lobemr.synthesis.labelling import labeller
from lobemr.synthesis.labelling.lungmask_lobes import Lungmask

mask = pytest.importorskip("lungmask.mask", reason="needs the lungmask extra")
torch = pytest.importorskip("torch")

LOBE_HU = (-980, -900, -820, -740, -660)
# For each class, the density it stands for. Only R231 takes a consolidation for lung.
CLASS_HU = {"LTRCLobes": (-540, *LOBE_HU), "R231": (100, -700, -940)}
CONSOLIDATION, CONSOLIDATION_HU = np.s_[7:9, 100:110, 75:85], -450
ONE = ("--thickness", 12, "--sigma", 1)


def save_weights(folder):
    """The picture passes along one channel, a pixel askew, and the nearest density wins."""
    folder.mkdir()
    for name, densities in CLASS_HU.items():
        options = {"padding": True, "up_mode": "upsample", "batch_norm": True}
        with torch.device("meta"):
            shapes = mask.UNet(n_classes=len(densities), **options).state_dict()
        # Batch norms scale by 1 and all else is 0. An expanded number takes no room in the file.
        state = {
            key: torch.tensor(like.ndim == 1 and key.endswith(("var", "weight")))
            .to(like.dtype)
            .expand(like.shape)
            for key, like in shapes.items()
        }
        width = shapes["last.weight"].shape[1]
        for key, place in {
            "down_path.0.block.0.weight": (0, 0, 0, 0),
            "down_path.0.block.3.weight": (0, 0, 1, 1),
            "up_path.3.conv_block.block.0.weight": (0, width, 1, 1),
            "up_path.3.conv_block.block.3.weight": (0, 0, 1, 1),
        }.items():
            state[key] = state[key].contiguous().clone()
            state[key][place] = 1
        centres = (torch.tensor(densities) + 1024) / 1624
        state["last.weight"] = torch.zeros(len(centres), width, 1, 1)
        state["last.weight"][:, 0, 0, 0], state["last.bias"] = 200 * centres, -100 * centres**2
        torch.save(state, folder / mask.MODEL_URLS[name][0].rpartition("/")[2])
    return folder


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    """lungmask's addresses lead to a local server, which sends `answers[name]`."""
    answers, asked = {}, []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            status, body, length = answers.get(self.path[1:], (404, b"", 0))
            self.send_response(status)
            self.send_header("Content-Length", length)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        for name, (url, classes) in list(mask.MODEL_URLS.items()):
            local = f"http://127.0.0.1:{server.server_port}/{url.rpartition('/')[2]}"
            monkeypatch.setitem(mask.MODEL_URLS, name, (local, classes))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("TORCH_HOME", str(tmp_path / "cache"))
        labeller._load_network.cache_clear()
        yield answers, asked
        server.shutdown()


@pytest.fixture
def weights(monkeypatch, tmp_path):
    """For a network one channel wide, since the full one takes seconds a slice."""
    monkeypatch.setattr(mask, "UNet", partial(mask.UNet, wf=0))
    return save_weights(tmp_path / "weights")


@pytest.fixture
def truth():
    """Fine in plane, so that lungmask's resizing mixes few densities."""
    coarse = small_ct().lobes.cropped(np.s_[::3, :, :])
    return respace(coarse, np.array([24, 1.5, 1.5]), linear=False)


@pytest.fixture
def ct(truth):
    hu = np.int16([0, *LOBE_HU])[truth.voxels]
    hu[CONSOLIDATION] = CONSOLIDATION_HU
    return truth.with_voxels(hu)


def test_the_command_labels_with_local_weights(synth, ct, truth, weights, output, offline):
    write_volume(ct, path := weights.with_name("ct.nii"))
    synth(path, "--lungmask-weights", weights, *ONE)
    found = read_volume(output / "fwhm12-sigma1" / "lobes.nii.gz")
    expected = resample(truth, found.grid, linear=False).voxels
    assert min(dice(found.voxels == n, expected == n) for n in range(1, 6)) > 0.7
    assert "lungmask" in (output / "fwhm12-sigma1" / "synthesis.json").read_text()
    assert offline[1] == []


def test_any_storage_order_gives_lungmasks_own_fused_result(ct, weights, tmp_path):
    # The network's skew shows whether it was given the slices the right way round.
    slab = reorient(ct.cropped(np.s_[7:9, :, :]), np.eye(3))
    write_volume(slab, tmp_path / "ct.nrrd")
    lobes, lungs = sorted(weights.iterdir())
    theirs = mask.LMInferer(modelpath=str(lobes), fillmodel_path=str(lungs), tqdm_disable=True)
    ours = Lungmask((lungs, lobes), print).lobes(slab)
    np.testing.assert_array_equal(ours.voxels, theirs.apply(sitk.ReadImage(tmp_path / "ct.nrrd")))
    assert (ours.voxels[slab.voxels == CONSOLIDATION_HU] > 0).mean() > 0.8


def test_weights_of_the_full_size_load_and_run(ct, truth, tmp_path):
    lungmask = Lungmask((save_weights(tmp_path / "weights"),), print)
    found = lungmask.lobes(ct.cropped(np.s_[8:9, :, :]))
    assert dice(found.voxels > 0, truth.voxels[8:9] > 0) > 0.9


def test_weights_are_downloaded_once(weights, offline):
    answers, asked = offline
    answers |= {f.name: (200, f.read_bytes(), f.stat().st_size) for f in weights.iterdir()}
    said = []
    for _ in range(2):
        Lungmask((), said.append)
    assert len(asked) == len(said) == 2


@pytest.mark.parametrize(
    "answer",
    [(404, b"", 0), (200, b"<html>Log in</html>", 19), (200, b"PK\x03\x04", 9999)],
    ids=["not found", "a proxy's page", "cut short"],
)
def test_a_failed_download_says_what_to_do_and_keeps_nothing(refusal, offline, tmp_path, answer):
    answers, asked = offline
    answers |= {url.rpartition("/")[2]: answer for url, _ in mask.MODEL_URLS.values()}
    for person in range(2):
        write_ct(tmp_path / "cts" / f"{person}.nii", person, lobes=False)
    message = refusal(tmp_path / "cts")
    assert "download" in message
    assert "--lungmask-weights" in message
    assert len(asked) == 1
    assert not any(path.is_file() for path in (tmp_path / "cache").rglob("*"))


def test_wrong_weight_files_are_refused(refusal, weights, tmp_path):
    ct = write_ct(tmp_path / "ct.nii")
    lobes, lungs = sorted(weights.iterdir())
    assert "two weight files" in refusal(ct, "--lungmask-weights", lobes)
    assert "Neither weight file is lungmask's R231" in refusal(
        ct, "--lungmask-weights", lobes, lobes
    )
    assert "no lungmask weights" in refusal(ct, "--lungmask-weights", tmp_path / "absent")
    torch.save({"bias": torch.zeros(3)}, lungs)
    assert "do not fit" in refusal(ct, "--lungmask-weights", weights)
    lungs.write_text("version https://git-lfs")
    assert "not a lungmask weight file" in refusal(ct, "--lungmask-weights", weights)


def test_without_the_package_the_other_ways_are_named(refusal, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "lungmask", None)
    message = refusal(write_ct(tmp_path / "ct.nii"))
    assert "pip install lungmask" in message
    assert "--labeller model" in message
