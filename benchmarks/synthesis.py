"""From one CT of LUNA16's mean size to pseudo-MR: time and memory. Under 20 s is the aim.

    python benchmarks/synthesis.py [--ct CT --lobes LOBES]

The generated chest, or the given CT, is first resampled to 512 × 512 × 294 voxels. Each run is
`lobemr synth` in a process of its own, on two cores. Needs Linux.
"""

import argparse
import os
import shutil
import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import SimpleITK as sitk
from exam import measured

from lobemr.anatomy.structures import LOBES
from lobemr.evaluation.metrics import dice
from lobemr.images.image_files import read_volume, write_volume
from lobemr.images.orientation import AXIAL, reorient
from lobemr.images.resample import resample, respace
from lobemr.images.volume import Volume
from lobemr.phantom.stack import chest_ct
from lobemr.synthesis.labelling.labeller import MODEL, Labeller
from lobemr.synthesis.pusterla.training_set import TrainingSet

SHAPE = (294, 512, 512)
SAMPLES = 200


def enlarged(volume: Volume, *, linear: bool) -> Volume:
    axial = reorient(volume, AXIAL)
    return respace(axial, axial.grid.spacing * axial.grid.shape / SHAPE, linear=linear)


def write_inputs(ct: Volume, lobes: Volume, folder: Path) -> tuple[Path, Path]:
    """As LUNA16 stores a CT, and with a thin slice's noise."""
    ct = enlarged(ct, linear=True)
    noise = np.random.default_rng(0).integers(-40, 41, SHAPE, np.int16)
    write_volume(ct.with_voxels(ct.voxels.astype(np.int16) + noise), folder / "ct.mha")
    sitk.WriteImage(sitk.ReadImage(folder / "ct.mha"), folder / "ct.mhd")
    (folder / "ct.mha").unlink()
    write_volume(enlarged(lobes, linear=False), folder / "ct_lobes.nii.gz")
    return folder / "ct.mhd", folder / "ct_lobes.nii.gz"


def labelling_dice(ct: Volume, lobes: Volume) -> str:
    found = Labeller(MODEL, say=lambda step: None).lobes(ct)
    labels = resample(found, lobes.grid, linear=False).voxels
    return ", ".join(
        f"{lobe.key} {dice(labels == lobe.label, lobes.voxels == lobe.label):.2f}" for lobe in LOBES
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ct", type=Path)
    parser.add_argument("--lobes", type=Path)
    parser.add_argument("--runs", type=int, default=3, help="the median of so many is shown")
    given = parser.parse_args()
    if bool(given.ct) != bool(given.lobes):
        parser.error("Give both --ct and --lobes, or neither.")
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    if given.ct:
        volumes = read_volume(given.ct), read_volume(given.lobes)
    else:
        chest = chest_ct(voxel_mm=3)
        volumes = chest.image, chest.lobes

    with TemporaryDirectory() as scratch:
        ct, lobes = write_inputs(*volumes, Path(scratch, "cts"))
        output = Path(scratch, "output")
        print("| Step | Wall time, s | CPU time, s | Peak memory, MB | On disk, MB |")
        print("|---|---|---|---|---|")
        for step, words in {
            "Nine variants, lobes given": (ct, "--lobes", lobes),
            "Nine variants, `--labeller model`": (ct, "--labeller", "model"),
            "Three of `--method random-contrast`": (
                ct,
                "--lobes",
                lobes,
                "--method",
                "random-contrast",
            ),
            "Into a training set, lobes given": (ct.parent,),
        }.items():
            results = []
            for _ in range(given.runs):
                shutil.rmtree(output, ignore_errors=True)
                results.append(measured("synth", *words, "-o", output))
            wall, cpu, memory = map(statistics.median, zip(*results, strict=True))
            disk = sum(path.stat().st_size for path in output.rglob("*")) / 1e6
            print(f"| {step} | {wall:.1f} | {cpu:.1f} | {memory:.0f} | {disk:.0f} |", flush=True)

        training, rng = TrainingSet(output, "train"), np.random.default_rng(0)
        training.sample(rng)
        start = time.process_time()
        for _ in range(SAMPLES):
            training.sample(rng)
        rate = SAMPLES / (time.process_time() - start)
    print(f"\nSlices drawn from the set in a second of one core: {rate:.0f}")
    print(f"Dice of `--labeller model` against the given lobes: {labelling_dice(*volumes)}")


if __name__ == "__main__":
    main()
