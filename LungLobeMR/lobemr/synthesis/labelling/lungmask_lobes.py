"""Lobes of a CT from lungmask (Hofmanninger et al., 2020): LTRCLobes fused with R231."""

import http.client
import logging
import shutil
import urllib.request
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from lobemr.anatomy.structures import LOBES
from lobemr.errors import InputError
from lobemr.images.orientation import AXIAL, reorient
from lobemr.images.resample import resample
from lobemr.images.volume import Volume
from lobemr.storage.staging import staged_file
from lobemr.synthesis.labelling.torch_support import check_torch_reads_numpy, has_usable_gpu

_MODELS = ("LTRCLobes", "R231")
# Its default of 20 slices at once takes gigabytes.
_BATCH_SIZE = 4
_TIMEOUT_SECONDS = 30
_OTHER_WAYS = "give your own lobes (--lobes), or choose the lobe model (--labeller model)"


class Lungmask:
    """Both networks, loaded. `weights` is a folder with both files, or the two files."""

    def __init__(self, weights: tuple[Path, ...], say: Callable[[str], None]) -> None:
        try:
            # Importing it would silence every UserWarning for good.
            with warnings.catch_warnings():
                from lungmask import mask
        except Exception as error:  # A broken torch fails in many ways.
            raise InputError(
                f"lungmask could not be loaded ({error}). Install it with 'pip install lungmask', "
                f"{_OTHER_WAYS}."
            ) from error
        check_torch_reads_numpy()
        logging.getLogger("lungmask").setLevel(logging.WARNING)
        known = {name: mask.MODEL_URLS[name] for name in _MODELS}
        files = (
            _find_weights(weights, known)
            if weights
            else [_download(known[n][0], say) for n in _MODELS]
        )
        by_classes = {_count_classes(file): str(file) for file in files}
        for name, (_, classes) in known.items():
            if classes not in by_classes:
                raise InputError(f"Neither weight file is lungmask's {name}. Give both models.")
        lobes, lungs = (by_classes[classes] for _, classes in known.values())
        try:
            # `None` shows its progress bars on a terminal only.
            self._inferer = mask.LMInferer(
                modelpath=lobes,
                fillmodel_path=lungs,
                force_cpu=not has_usable_gpu(say),
                batch_size=_BATCH_SIZE,
                tqdm_disable=None,
            )
        except RuntimeError as error:
            raise InputError(
                "The weight files do not fit lungmask's network. Give its LTRCLobes and R231."
            ) from error

    def lobes(self, ct: Volume) -> Volume:
        """Label the lobes, on the CT's grid."""
        # lungmask takes an array as it comes, and learnt from this order.
        axial = reorient(ct, AXIAL)
        hu = np.nan_to_num(axial.voxels, nan=-1024)
        with warnings.catch_warnings(action="ignore"):
            labels = self._inferer.apply(hu)
        # In some versions, fusing can leave its temporary label behind.
        labels[labels > len(LOBES)] = 0
        return resample(axial.with_voxels(labels), ct.grid, linear=False)


def _find_weights(weights: tuple[Path, ...], known: dict[str, Any]) -> list[Path]:
    if absent := [path for path in weights if not path.exists()]:
        raise InputError(f"There are no lungmask weights at {absent[0]}. Check the path.")
    if len(weights) == 1 and weights[0].is_dir():
        usual = [weights[0] / url.rpartition("/")[2] for url, _ in known.values()]
        weights = tuple(usual if all(map(Path.is_file, usual)) else weights[0].glob("*.pth"))
    if len(weights) != len(_MODELS):
        raise InputError(
            "lungmask needs two weight files, LTRCLobes and R231. "
            "Give both .pth files, or a folder that holds just those."
        )
    return list(weights)


def _download(url: str, say: Callable[[str], None]) -> Path:
    """Download weights into lungmask's cache. It would itself keep a proxy's error page there."""
    import torch

    path = Path(torch.hub.get_dir(), "checkpoints", url.rpartition("/")[2])
    if path.is_file():
        return path
    say(f"Downloading lungmask's weights, once: {url}")
    try:
        with staged_file(path) as scratch:
            with (
                urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as answer,
                scratch.open("wb") as file,
            ):
                shutil.copyfileobj(answer, file)
            _count_classes(scratch)
    except (OSError, http.client.HTTPException, InputError) as error:
        cause = "what arrived is not a weight file" if isinstance(error, InputError) else error
        raise InputError(
            f"The download of lungmask's weights from {url} failed ({cause}). Copy both weight "
            f"files from another computer (--lungmask-weights), {_OTHER_WAYS}."
        ) from error
    return path


def _count_classes(file: Path) -> int:
    """Count a weight file's classes, which proves it safe before lungmask unpickles it."""
    import torch

    try:
        return len([*torch.load(file, map_location="cpu", weights_only=True).values()][-1])
    except Exception as error:  # A damaged pickle fails in many ways.
        raise InputError(f"{file} is not a lungmask weight file. Replace it.") from error
