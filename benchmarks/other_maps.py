"""Measure the alignment of other scans, the xenon measures and two inflations.

python benchmarks/other_maps.py [moved dark bias strangers anatomy peer inflation]

`peer` needs VDP_PIPELINES to name a checkout of rihus/VDP_Analysis_pipelines.
"""

import contextlib
import functools
import io
import itertools
import os
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation
from simulated_cohort import DATA, DESIGN_CTS, REPORT_CTS, ct_body

import lobemr
from lobemr import Grid, InputError, Result, Volume
from lobemr.analysis.counting import owners_on
from lobemr.analysis.gas_scans import BIN_EDGES, XENON_RULE, GasCounts
from lobemr.analysis.other_maps import MapSource, MeasuredMap, measure_map, read_other_map
from lobemr.images.image_files import read_volume
from lobemr.images.masks import nearest_labels
from lobemr.images.orientation import coronal_grid
from lobemr.images.resample import resample, respace
from lobemr.phantom.lung_disease import Disease
from lobemr.phantom.simulated_scan import BreathingChest, Physiology
from lobemr.registration.alignment import sample
from lobemr.registration.deformable import volume_ratio
from lobemr.results.stored_results import read_result

np.set_printoptions(precision=1, suppress=True, linewidth=150)


def read(name: str) -> Volume:
    return read_volume(DATA / "mr" / f"{name}.nii.gz")


@functools.cache
def xenon() -> tuple[Volume, Result]:
    return read("cchmc-gre/ventilation_xe129"), lobemr.segment(read("cchmc-gre/image"))


def measure(values: Volume, lobes: Result, **options: Any) -> MeasuredMap:
    return measure_map("", read_other_map(MapSource(values, **options), lobes), lobes, XENON_RULE)


def column(measured: MeasuredMap, key: str = "defect_percent") -> np.ndarray:
    return np.array([row[key] for row in measured.rows[:5]], float)


def moved() -> None:
    scan, lobes = xenon()
    unmoved, random, errors, seconds = (
        column(measure(scan, lobes)),
        np.random.default_rng(1),
        [],
        [],
    )
    middle = scan.grid.corners().mean(0)
    for number in range(24):
        move, way = np.eye(4), random.normal(size=3)
        turn = Rotation.from_rotvec(random.uniform(-3, 3, 3), degrees=True).as_matrix()
        move[:3, :3] = turn * random.choice([0.9, 1, 1.1], 3)
        move[:3, 3] = middle - move[:3, :3] @ middle + 20 * way / np.linalg.norm(way)
        copy = Volume(scan.voxels, Grid(scan.grid.shape, move @ scan.grid.affine))
        if number % 2:
            wider = scan.grid.affine.copy()
            wider[:3, 3] = scan.grid.to_ras((-3, 0, 0))
            copy = resample(copy, Grid((24, 112, 112), wider), linear=True)
        start = time.process_time()
        errors.append(np.abs(column(measure(copy, lobes, gas=True)) - unmoved).max())
        seconds.append(time.process_time() - start)
    print("Xenon's VDP by lobe:", unmoved, f"in {np.median(seconds):.1f} CPU s")
    print("Worst lobe's change, header moved:", np.sort(errors[::2]))
    print("and interpolated onto its own slices:", np.sort(errors[1::2]))


def darkened(kept: float) -> None:
    """Darken each region, shift the scan by 15 mm, and count the defect where it truly is."""
    scan, lobes = xenon()
    before = measure(scan, lobes)
    own = owners_on(before.lobes.labels, scan.grid)
    near, height = nearest_labels(own, scan.grid.spacing), np.indices(own.shape)[0]
    regions = {part.abbreviation: near == part.label for part in lobes.structures}
    regions |= {"apices": height >= 13, "upper third": height >= 11, "right lung": near >= 3}
    regions |= {"upper lobes": np.isin(near, (1, 3)), "bases": height <= 5}
    noise = np.random.default_rng(0).choice(scan.voxels[0].ravel(), own.shape)
    affine = scan.grid.affine.copy()
    affine[:3, 3] += (5, -10, 10)
    for name, dark in regions.items():
        voxels = np.where(dark, np.hypot(kept * scan.voxels, noise), scan.voxels)
        copy = Volume(voxels, Grid(own.shape, affine))
        other = read_other_map(MapSource(copy), lobes)
        after = measure_map("", other, lobes, XENON_RULE)
        inside = owners_on(after.lobes.labels, copy.grid) > 0
        judged = dark & inside & (other.volumes["-excluded"].voxels == 0)
        spared = [not (dark & (own == label)).any() for label in range(1, 6)]
        rise = max((column(after) - column(before))[spared], default=np.nan)
        print(
            f"{name} at {kept:.0%}: {after.defects.voxels[judged].mean():.0%} defect, "
            f"{inside[dark & (own > 0)].mean():.0%} still in the lobes, others rise by {rise:.1f}",
            column(after),
        )


def dark() -> None:
    darkened(0)


def bias() -> None:
    darkened(0.3)
    scan, lobes = xenon()
    before = column(measure(scan, lobes))
    for axis, name in enumerate(("foot to head", "front to back", "right to left")):
        mm = (np.indices(scan.grid.shape)[axis] - scan.grid.shape[axis] / 2) * scan.grid.spacing[
            axis
        ]
        for sign in (1, -1):
            after = measure(scan.with_voxels(scan.voxels * 2 ** (sign * mm / 250)), lobes)
            print(f"A twofold gradient, {name}:", column(after) - before)


def strangers() -> None:
    scans = {name: read(f"{name}/ventilation") for name in ("uva-gas-667", "uva-gas-669")}
    masks = {name: read_result(DATA / "mr" / name / "mask.nii.gz") for name in scans}
    scans["cchmc"], masks["cchmc"] = xenon()
    masks |= {n: read_result(DATA / "mr" / f"uva3d-000{n}" / "lobes.nii.gz") for n in "467"}
    for (name, scan), (whose, lobes) in itertools.product(scans.items(), masks.items()):
        centres = [
            v.grid.to_ras(np.argwhere(v.voxels > 0).mean(0))
            for v in (lobes.labels, masks[name].labels)
        ]
        centred, said = scan.grid.affine.copy(), []
        centred[:3, 3] += centres[0] - centres[1]
        for affine in (scan.grid.affine, centred):
            try:
                row = measure(Volume(scan.voxels, Grid(scan.grid.shape, affine)), lobes).rows[-1]
                said.append(f"VDP {row['defect_percent']:.1f}, moved {row['moved_mm']:.0f} mm")
            except InputError:
                said.append("refused")
        print(f"{name} in the lungs of {whose}: {said[0]}; centred on them: {said[1]}")


def anatomy() -> None:
    for one, two in ("67", "76"):
        lobes = read_result(DATA / "mr" / f"uva3d-000{one}" / "lobes.nii.gz")
        image, lung = read(f"uva3d-000{two}/image"), read(f"uva3d-000{two}/lung")
        true, random = lung.voxels > 0, np.random.default_rng(0)
        t1 = image.with_voxels(np.where(true, 1200, 600) + random.normal(0, 50, true.shape))
        gas = respace(lung.with_voxels(true), np.array([12, 3.1, 3.1]), linear=True)
        gas = gas.with_voxels(np.hypot(gas.voxels, random.rayleigh(0.06, gas.grid.shape)))
        sources = {"T1 with its image": MapSource(t1, image), "synthetic gas": MapSource(gas)}
        for name, source in (sources | {"T1 alone": MapSource(t1)}).items():
            start = time.process_time()
            try:
                other = read_other_map(source, lobes)
            except InputError:
                print(f"{one} to {two}, {name}: refused")
                continue
            seconds, alignment = time.process_time() - start, other.alignment
            found = owners_on(alignment.move(lobes.labels, lung.grid), lung.grid) > 0
            dice = 2 * (found & true).sum() / (found.sum() + true.sum())
            least = sample(volume_ratio(alignment), lung.grid.to_ras(np.argwhere(found))).min()
            print(
                f"{one} to {two}, {name}: Dice {dice:.3f}, least Jacobian {least:.2f}, "
                f"{seconds:.1f} CPU s, defects",
                column(measure_map("", other, lobes, XENON_RULE)),
            )


def peer() -> None:
    if "VDP_PIPELINES" not in os.environ:
        print("Skipped: VDP_PIPELINES is not set.")
        return
    sys.path.append(str(Path(os.environ["VDP_PIPELINES"], "utils")))
    import mean_lb_analysis as binning
    import thresholding_analysis as thresholding

    for name in ("uva-gas-667", "uva-gas-669"):
        scan, mask = read(f"{name}/ventilation"), read(f"{name}/mask")
        image, lung = (np.moveaxis(v.voxels, 0, 2).astype(float) for v in (scan, mask))
        with contextlib.redirect_stdout(io.StringIO()):
            marked = (thresholding.create_threshold_array(image, lung, 60, 200, f) for f in (0, 1))
            theirs = [thresholding.calc_vdp(each, lung) for each in marked]
            scaled = image * lung / image[image * lung > 0].mean()
            theirs += binning.bin_counts(binning.create_binned_img(scaled, BIN_EDGES), "")
        plain = GasCounts(scan, mask, mask.with_voxels(0 * mask.voxels)).numbers([1])
        full = measure(scan, read_result(DATA / "mr" / name / "mask.nii.gz")).rows[-1]
        print(
            name, "60% rule, with their median filter, and six bins:", np.round(theirs, 2).tolist()
        )
        for title, row in (("the same voxels", plain), ("aligned and corrected", full)):
            print(f"  ours, {title}:", [round(row[key], 2) for key in list(plain)[:8]])


def inflation() -> None:
    cases = zip(
        (*DESIGN_CTS, *REPORT_CTS) * 2, itertools.cycle((2, 3, 1, 5, 4, 0, 3)), strict=False
    )
    for number, (ct, dead) in enumerate(cases):
        size, sequence = (1, 0.7)[number % 3 == 1], ("bssfp", "spgr")[number // 8]
        body = ct_body(ct, sequence).scaled(size)
        disease = Disease(unventilated=(body.lobes == dead) & (dead > 0), kept=0)
        chest = BreathingChest(body, disease, Physiology())
        grid = coronal_grid((80, 112, 112), (3.4 * size,) * 3)
        affine = grid.affine.copy()
        affine[:3, 3] += body.grid.to_ras(np.argwhere(body.lobes).mean(0)) - (0, 0, 15)
        full, empty = (
            chest.still(d, Grid(grid.shape, affine), seed=n) for n, d in enumerate((1.5, -0.5))
        )
        ml = [np.bincount(each.lobes.voxels.ravel(), minlength=6)[1:6] for each in (full, empty)]
        true, found = 100 * (1 - ml[1] / ml[0]), lobemr.segment(full.image)
        # The network's lung mask, divided by the true fissures.
        labels = nearest_labels(full.lobes.voxels, grid.spacing) * (found.labels.voxels > 0)
        divided = replace(found, labels=found.labels.with_voxels(labels))
        start = time.process_time()
        other = read_other_map(MapSource(empty.image, expiration=True), found)
        seconds = time.process_time() - start
        ours = [
            column(measure_map("", other, lobes, None), "change_percent")
            for lobes in (divided, found)
        ]
        print(
            f"{ct} {sequence}: true",
            true,
            "errors",
            ours[0] - true,
            "with our fissures",
            ours[1] - true,
            f"{seconds:.1f} s",
            other.notes[:30],
        )
    full, empty = (read(f"uva3d-000{number}/image") for number in (7, 6))
    rows = measure(empty, lobemr.segment(full), expiration=True).rows
    print(
        "uva3d-0007 to 0006:",
        [(row["lobe"], round(row["change_percent"])) for row in rows],
        rows[-1]["notes"],
    )


if __name__ == "__main__":
    parts = (moved, dark, bias, strangers, anatomy, peer, inflation)
    for part in parts:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
