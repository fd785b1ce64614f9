"""Accuracy, repeatability and speed of `lobemr function`.

    python benchmarks/function.py [PART ...]

With no part named, all but `design` and `peer` run; `peer` needs itk-elastix and takes minutes.
The exams of `accuracy`, `design`, `breathing`, `methods` and `peer` are simulated from the CTs in
../shared/data or LOBEMR_DATA, and kept in the folder LOBEMR_CACHE if that is set. `independent`
reads exams that another program simulated. `speed` and `long` use the generated chest, on two
cores, and need Linux.
"""

import argparse
import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import SimpleITK as sitk
from exam import pad_like_a_scanner
from function_peer import load_elastix, peer_maps
from processes import keep_to_two_cores, measured
from simulated_cohort import ADULT, DATA, DESIGN_CTS, DISEASES, REPORT_CTS, Subject, cohort, ct_body

import lobemr
from lobemr.analysis.counting import CountedMap
from lobemr.analysis.measure import FunctionResult
from lobemr.evaluation.metrics import dice
from lobemr.exams.assembly import assemble_exam
from lobemr.exams.reading import read_exam
from lobemr.functional.exam_maps import METHOD_NAMES, compute_maps
from lobemr.images.image_files import read_series, read_volume
from lobemr.images.itk import to_itk
from lobemr.images.series import TimeSeries
from lobemr.images.volume import Volume
from lobemr.phantom import BreathingExam, breathing_exam, write_exam
from lobemr.phantom.lung_disease import Disease
from lobemr.phantom.simulated_scan import BreathingChest, Physiology, Protocol
from lobemr.phantom.simulation import FRAME_SECONDS

_MAPS = ("vdp", "qdp")


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def pair(values: object, form: str) -> str:
    return ", ".join(
        "-" if value is None or np.isnan(value) else format(value, form) for value in values
    )


def column(result: FunctionResult, ending: str) -> np.ndarray:
    """Give a column of the table, indexed [row, ventilation or perfusion], with NaN for none."""
    return np.array([[each[f"{key}_{ending}"] for key in _MAPS] for each in result.rows], float)


def percentages(result: FunctionResult) -> np.ndarray:
    return column(result, "percent")[-1]


def scores(result: FunctionResult, lobes: Volume, defects: Volume) -> np.ndarray:
    """Give the true and the found percentage, the Dice and the worst lobe's, for both maps."""
    lung = lobes.voxels > 0
    judged = lung & (result.segmentation.labels.voxels > 0) & (result.summary.excluded.voxels == 0)
    true, found = ([each.voxels & bit > 0 for bit in (1, 2)] for each in (defects, result.defects))
    return np.array(
        [
            [100 * each[lung].mean() for each in true],
            percentages(result),
            [dice(a & judged, b & judged) for a, b in zip(true, found, strict=True)],
            np.nanmax(column(result, "percent")[:-3], axis=0),
        ]
    )


def measure(known: BreathingExam, **options: object) -> tuple[FunctionResult, np.ndarray]:
    result = lobemr.measure_function(assemble_exam([known.series]), **options)
    return result, scores(result, known.truth.lobes, known.defects)


_SCORES = ("True VDP, QDP", "Found", "Dice", "Worst lobe")


def cells(scored: np.ndarray) -> list[str]:
    return [pair(*each) for each in zip(scored, (".1f", ".1f", ".2f", ".0f"), strict=True)]


def accuracy(cts: tuple[str, ...] = REPORT_CTS) -> None:
    """Scan each subject twice, and measure with default settings and the shipped models' lobes."""
    header("Disease", *_SCORES, "Largest error", "Second scan: mean", "Largest", "Mean ±")
    models, covered = lobemr.load_models(), []
    for disease in DISEASES:
        scored, changes, ranges = [], [], []
        for subject in (each for each in cohort(cts) if each.disease == disease):
            visits = [measure(subject.scan(visit), models=models) for visit in (1, 2)]
            change = np.abs(np.subtract(*(column(result, "percent") for result, _ in visits)))
            changes.append(change[-1])
            for result, score in visits:
                scored.append(score)
                ranges.append(column(result, "scatter")[-1])
                covered.append(
                    np.where(np.isnan(change), np.nan, change <= column(result, "scatter"))
                )
        each = np.array(scored)
        summary = np.vstack([np.nanmean(each[:, :3], axis=0), np.nanmax(each[:, 3], axis=0)])
        errors = np.nanmax(np.abs(each[:, 1] - each[:, 0]), axis=0)
        spreads = errors, np.nanmean(changes, 0), np.nanmax(changes, 0), np.nanmean(ranges, 0)
        row(disease, *cells(summary), *(pair(values, ".1f") for values in spreads))
    header("The ± covers the second scan, %", "VDP, QDP", "Withheld, %")
    for name, rows in (("Whole lung", np.s_[-1:]), ("Lobes", np.s_[:-3])):
        part = np.array(covered)[:, rows].reshape(-1, 2)
        row(name, pair(100 * np.nanmean(part, 0), ".0f"), pair(100 * np.isnan(part).mean(0), ".0f"))


def design() -> None:
    accuracy(DESIGN_CTS)


def breathing() -> None:
    """Try the ways of breathing and falling ill that could pass for one another."""
    header("Case", *_SCORES)
    body, protocol = ct_body(REPORT_CTS[0]), Protocol()
    healthy = BreathingChest(body)
    depths = body.grid.to_ras(np.outer(np.arange(body.grid.shape[0]), (1, 0, 0)))
    slab = np.rint(healthy.slice_grid(protocol).to_indices(depths)[:, :1, None]) == 4
    lower = np.isin(body.lobes, [2, 5])

    def ill(where: np.ndarray, kept: float = 0.2) -> BreathingChest:
        return BreathingChest(body, Disease(where, where, kept))

    for name, chest, tidal in (
        ("Healthy, one slice 1.8 times as deep", healthy, [1, 1, 1, 1, 1.8, 1, 1, 1]),
        ("Healthy, three slices half as deep", healthy, [1, 1, 0.5, 0.5, 0.5, 1, 1, 1]),
        (
            "Healthy, steep perfusion",
            BreathingChest(body, physiology=Physiology(perfusion_gravity=3)),
            1,
        ),
        ("One slice ill throughout", ill(slab), 1),
        ("Both lower lobes", ill(lower), 1),
        ("Both lower lobes, mild", ill(lower, 0.5), 1),
        ("All but the middle lobe", ill(body.lobes != 4, 0.15), 1.5),
    ):
        row(name, *cells(measure(chest.scan(protocol, ADULT, tidal))[1]))


def independent() -> None:
    header("Exam", *_SCORES)
    for folder in sorted((DATA / "breathing").iterdir()):
        truth = (read_volume(folder / f"{name}.nii.gz") for name in ("lobes", "defects"))
        row(folder.name, *cells(scores(lobemr.measure_function(folder / "film.nii.gz"), *truth)))


def methods() -> None:
    """Compare the methods with the true lung mask, in an adult and a child."""
    header("Subject", "Method", *_SCORES, "Median ventilation")
    for child in (False, True):
        subject = Subject(REPORT_CTS[0], "wedges 20", child)
        known = subject.scan()
        true = np.median(known.ventilation.voxels[known.truth.lobes.voxels > 0])
        for method in METHOD_NAMES:
            result, scored = measure(known, lung_mask=known.truth.lobes, method=method)
            median = f"{result.rows[-1]['ventilation']:.3f} for {true:.3f}"
            row(subject.name, method, *cells(scored), median)


def real() -> None:
    header("Series", "Pulse", "r of the halves' perfusion", "VDP", "Why")
    for name in ("ii29", "ps11", "qn76"):
        folder = DATA / "mr" / f"ovgu-sag-{name}"
        film, mask = (
            read_series(folder / "image.nii.gz"),
            read_volume(folder / "inside-lung.nii.gz"),
        )
        # Each half is an exam of its own, with its own reference frame, breath and pulse.
        whole, *halves = (
            lobemr.measure_function(
                assemble_exam([TimeSeries(film.frames[part], film.grid, film.times[part])]),
                lung_mask=mask,
            )
            for part in (np.s_[:], np.s_[:249], np.s_[249:])
        )
        agreement = np.corrcoef([half.perfusion.voxels[mask.voxels > 0] for half in halves])[0, 1]
        quality, vdp = whole.maps.slices[0], pair(percentages(whole)[:1], ".1f")
        row(
            folder.name, f"{quality.pulse_bpm:.0f}", f"{agreement:.2f}", vdp, quality.no_ventilation
        )

    header("udesc-cor-bssfp: mask of frame", "Against frame", "Dice unregistered", "Registered")
    folder = DATA / "mr" / "udesc-cor-bssfp"
    masks = {frame: read_volume(folder / f"lung_t{frame}.nii.gz") for frame in (22, 25, 29)}
    for reference, mask in masks.items():
        exam = read_exam(folder / "image.nii.gz", frames=reference)
        motion = compute_maps(exam, mask).motions[0]
        for frame in sorted(masks.keys() - {reference}):
            drawn = masks[frame].voxels[0] > 0
            carried = motion.register(np.repeat(drawn[None], len(motion.weights), 0))[frame] > 0.5
            overlaps = (dice(mask.voxels[0] > 0, other) for other in (drawn, carried))
            row(reference, frame, *(f"{overlap:.3f}" for overlap in overlaps))


def write_nifti_film(series: TimeSeries, path: Path) -> Path:
    frames = [to_itk(series.frame(number)) for number in range(len(series.frames))]
    sitk.WriteImage(sitk.JoinSeries(frames, 0, FRAME_SECONDS), path, compressionLevel=1)
    return path


def timed(name: str, source: Path, scratch: str, runs: int) -> None:
    """The two commands take turns, so that a busy machine slows both alike."""
    outputs = {"segment": Path(scratch, "lobes.nii.gz"), "function": Path(scratch, "out")}
    results = [[measured(it, source, "-o", to) for it, to in outputs.items()] for _ in range(runs)]
    (wall, cpu, memory), (our_wall, our_cpu, our_memory) = (
        map(statistics.median, zip(*command, strict=True)) for command in zip(*results, strict=True)
    )
    times = (
        f"{ours:.1f} / {base:.1f} = {ours / base:.1f}"
        for ours, base in ((our_wall, wall), (our_cpu, cpu))
    )
    row(name, *times, f"{our_memory:.0f} / {memory:.0f}")


_TIMES = ("Wall s: function / segment", "CPU s", "Peak MB")


def speed() -> None:
    header("8 × 160 frames at 256²", *_TIMES)
    with TemporaryDirectory() as scratch:
        folder = Path(scratch, "exam")
        exam = write_exam(folder, slices=8, frames=160, pixels=256, edit=pad_like_a_scanner)
        timed("DICOM folder", folder, scratch, 3)
        timed(".nii.gz", write_nifti_film(exam.series, Path(scratch, "film.nii.gz")), scratch, 3)


def long() -> None:
    header("8 × 1600 frames at 256²", *_TIMES)
    with TemporaryDirectory() as scratch:
        short = breathing_exam(slices=8, frames=180, pixels=256).series
        # Forwards and backwards in turn, so that breath and pulse have no jumps.
        order = 20 + np.abs((np.arange(1600) + 159) % 318 - 159)
        path = write_nifti_film(
            TimeSeries(short.frames[order], short.grid), Path(scratch, "a.nii.gz")
        )
        timed(".nii.gz", path, scratch, 1)


def peer() -> None:
    """Map one slice at 256², from frames in memory."""
    header("", "CPU s", "Dice: V, Q")
    known = Subject(REPORT_CTS[0], "wedges 20").scan(slices=1, pixels=256, pixel_mm=1.66)
    series, lobes = known.series, known.truth.lobes
    exam, lung = assemble_exam([series]), lobes.voxels > 0

    def ours() -> tuple[np.ndarray, ...]:
        maps = compute_maps(exam, lobes)
        return maps.ventilation.voxels, maps.perfusion.voxels

    def theirs() -> tuple[np.ndarray, ...]:
        return tuple(each[None] for each in peer_maps(series.frames[:, 0], lung[0], FRAME_SECONDS))

    load_elastix()
    for name, make in (("lobemr", ours), ("elastix and DMD", theirs)):
        start = time.process_time()
        maps = make()
        seconds = time.process_time() - start
        # Both are judged by the same rule.
        found = (CountedMap(lobes.with_voxels(each), lung, lobemr.DefectRule()) for each in maps)
        true = (known.defects.voxels[lung] & bit > 0 for bit in (1, 2))
        overlaps = (dice(a, b.verdicts == 1) for a, b in zip(true, found, strict=True))
        row(name, f"{seconds:.2f}", pair(overlaps, ".2f"))


def main() -> None:
    parts = {
        part.__name__: part
        for part in (accuracy, breathing, independent, methods, real, speed, long, design, peer)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    names = parser.parse_args().parts or list(parts)[:-2]
    if unknown := set(names) - parts.keys():
        parser.error(f"no such part: {', '.join(unknown)}")
    keep_to_two_cores()
    for name in names:
        parts[name]()


if __name__ == "__main__":
    main()
