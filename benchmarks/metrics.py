"""Time of all metrics of one case, beside MONAI: python benchmarks/metrics.py [--repeats N]

The reference is the generated chest; the prediction is the same chest at another breath, 3%
smaller. Both tools get arrays in memory and one thread. MONAI comes with the `peers` extra.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from monai import metrics

from lobemr.anatomy.structures import LOBES
from lobemr.evaluation.comparison import compare
from lobemr.evaluation.lobe_masks import masks_of
from lobemr.images.orientation import coronal_grid
from lobemr.images.volume import Volume
from lobemr.labels.parts import parts_from_labels
from lobemr.phantom import chest

GRIDS = [coronal_grid((8, 256, 256), (18, 1.6, 1.6)), coronal_grid((256,) * 3, (1.4,) * 3)]
Numbers = dict[str, np.ndarray]


def ours(reference: Volume, prediction: Volume) -> Numbers:
    both = (masks_of(parts_from_labels(labels)) for labels in (reference, prediction))
    scores = compare(*both).scores.values()
    columns = ("dice", "hd_mm", "hd95_mm", "assd_mm")
    return {column: np.array([score.metrics[column] for score in scores]) for column in columns}


def monai(pair: list[torch.Tensor], spacing: list[float], *, all_four: bool) -> Numbers:
    hausdorff = partial(metrics.compute_hausdorff_distance, *pair, True, spacing=spacing)
    found = {"dice": metrics.compute_dice(*pair), "hd_mm": hausdorff()}
    if all_four:
        found["hd95_mm"] = hausdorff(percentile=95)
        found["assd_mm"] = metrics.compute_average_surface_distance(
            *pair, include_background=True, symmetric=True, spacing=spacing
        )
    return {column: values.numpy()[0] for column, values in found.items()}


def channels(labels: Volume) -> torch.Tensor:
    masks = [*(labels.voxels == lobe.label for lobe in LOBES), labels.voxels > 0]
    return torch.from_numpy(np.stack(masks))[None]


def timed(work: Callable[[], Numbers], repeats: int) -> tuple[Numbers, float, float]:
    """The result, and the best wall-clock and CPU seconds."""
    times = []
    for _ in range(repeats):
        start = np.array([time.perf_counter(), time.process_time()])
        numbers = work()
        times.append([time.perf_counter(), time.process_time()] - start)
    return numbers, *np.min(times, axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", FutureWarning)
    print("| Case | Tool | Wall (s) | CPU (s) | Largest difference |\n|---|---|---|---|---|")
    for grid in GRIDS:
        reference, prediction = (
            chest(grid=grid).lobes,
            chest(grid=grid, size=0.97, breath=0.5).lobes,
        )
        theirs = partial(monai, [channels(prediction), channels(reference)], grid.spacing.tolist())
        tools = {
            "lobemr, all metrics": partial(ours, reference, prediction),
            "MONAI, Dice and HD": partial(theirs, all_four=False),
            "MONAI, Dice, HD, HD95 and ASSD": partial(theirs, all_four=True),
        }
        first: Numbers = {}
        for name, work in tools.items():
            numbers, wall, cpu = timed(work, repeats)
            first = first or numbers
            difference = max(np.abs(numbers[key] - first[key]).max() for key in numbers)
            size = " × ".join(map(str, grid.shape[::-1]))
            print(f"| {size} | {name} | {wall:.2f} | {cpu:.2f} | {difference:.1g} |", flush=True)


if __name__ == "__main__":
    main()
