"""Speed on two cores, beside the papers' networks at their published sizes under torch.

    python benchmarks/speed.py

The images are generated, and the papers' weights are random: time depends on neither.
Exits 1 if a target is missed. Needs Linux and the `train` extra.
"""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from processes import keep_to_two_cores, measured

from lobemr import phantom
from lobemr.images.image_files import write_volume
from lobemr.images.orientation import coronal_grid
from lobemr.images.resample import respace
from lobemr.images.volume import Volume
from lobemr.segmentation.astley.windows import WindowSettings, window_starts
from lobemr.segmentation.models import Models, load_models
from lobemr.segmentation.pipeline import segment_volume
from lobemr.training.networks.mdgru import MdGru
from lobemr.training.networks.nonewnet import NoNewNet

# A line of the report, and whether its target is met.
Line = tuple[str, bool]

_BARE_IMPORTS = "import numpy, scipy.ndimage, SimpleITK, onnxruntime"
_TIMED_WINDOWS = 2


def seconds(work: Callable[[], object], runs: int) -> float:
    """The median of so many runs."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def beside_md_gru(stack: Volume, models: Models) -> Iterator[Line]:
    ours = seconds(lambda: segment_volume(stack, models=models), 7)
    network = MdGru(2, 2, 6, [16, 25, 32, 45, 64]).eval()
    slices = torch.randn(len(stack.voxels), 2, *stack.grid.shape[1:])
    theirs = 2 * seconds(lambda: [network(part) for part in slices.split(2)], 1)
    text = f"{ours:.2f} s; two MD-GRU passes {theirs:.1f} s, {theirs / ours:.0f} times as long"
    yield f"256 × 256 × 8, lungs and lobes: {text}", theirs >= 30 * ours


def beside_3d_unet(models: Models) -> Iterator[Line]:
    volume = phantom.chest(grid=coronal_grid((60, 128, 96), (3.9, 3.9, 3.9))).image
    ours = seconds(lambda: segment_volume(volume, lung_only=True, models=models), 5)
    published = WindowSettings(1.0, [128] * 3, [10] * 3, [1, 0, 0])
    lattice, _ = published.lattice(volume.grid.shape, volume.grid.spacing)
    windows = len(window_starts(lattice, published))
    network = NoNewNet(3, 1, 2, [30, 60, 120, 240, 480]).eval()
    each = seconds(lambda: network(torch.randn(1, 1, *published.window)), _TIMED_WINDOWS)
    theirs = each * windows
    text = f"3D UNet {windows} windows × {each:.1f} s, {theirs / ours:.0f} times as long"
    yield f"96 × 128 × 60 at 3.9 mm, lungs: {ours:.2f} s; {text}", theirs >= 100 * ours


def whole_commands(stack: Volume, folder: Path) -> Iterator[Line]:
    def command(image: Volume, runs: int) -> tuple[float, float]:
        write_volume(image, folder / "image.nii.gz")
        words = "segment", folder / "image.nii.gz", "-o", folder / "lobes.nii.gz"
        wall, _, memory = np.median([measured(*words) for _ in range(runs)], axis=0)
        return wall, memory

    bare = seconds(lambda: subprocess.run([sys.executable, "-c", _BARE_IMPORTS], check=True), 7)
    wall, memory = command(stack, 7)
    text = f"{wall:.2f} s, {wall / bare:.1f} times the bare imports ({bare:.2f} s); {memory:.0f} MB"
    yield f"lobemr segment, 256 × 256 × 8: {text}", wall <= 3 * bare and memory < 500
    wall, memory = command(_ute(), 3)
    yield f"lobemr segment, 320³: {wall:.1f} s; {memory:.0f} MB", wall < 10 and memory < 2000


def _ute() -> Volume:
    coarse = phantom.chest(grid=coronal_grid((80, 80, 80), (5, 5, 5))).image
    fine = respace(coarse, np.full(3, 1.25), linear=True)
    noise = np.random.default_rng(0).standard_normal(fine.grid.shape, np.float32)
    return fine.with_voxels(np.abs(fine.voxels + 15 * noise).astype(np.uint16))


def main() -> int:
    keep_to_two_cores()
    torch.set_num_threads(2)
    stack, models = phantom.chest(slices=8, pixels=256).image, load_models(threads=2)
    missed = False
    with TemporaryDirectory() as scratch, torch.inference_mode():
        for lines in (
            whole_commands(stack, Path(scratch)),
            beside_md_gru(stack, models),
            beside_3d_unet(models),
        ):
            for text, met in lines:
                print(text, "" if met else "MISSED", flush=True)
                missed |= not met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
