"""Accuracy, repeatability and speed of `lobemr function`.

    python benchmarks/function.py [accuracy] [methods] [real] [speed] [long] [peer]

With no part named, all but `peer` run; that needs itk-elastix and takes minutes. The exams of
`accuracy`, `methods` and `peer` are simulated from the real anatomy in ../shared/data or
LOBEMR_DATA. `speed` and `long` use the generated chest, on two cores, and need Linux.
"""

import argparse
import itertools
import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import SimpleITK as sitk
from exam import pad_like_a_scanner
from function_peer import load_elastix, peer_maps
from lobemr.functional.measure import FunctionResult
from processes import keep_to_two_cores, measured
from simulated_exams import ADULT, CHILD, DATA, Subject, make_subject, scan

import lobemr
from lobemr.analysis.quantify import find_defects
from lobemr.evaluation.metrics import dice
from lobemr.exams.assembly import assemble_exam
from lobemr.exams.reading import read_exam
from lobemr.functional.exam_maps import METHOD_NAMES, compute_maps
from lobemr.images.image_files import read_series, read_volume
from lobemr.images.itk import to_itk
from lobemr.images.series import TimeSeries
from lobemr.phantom import breathing_exam, write_exam
from lobemr.phantom.simulation import FRAME_SECONDS

_SHARES = (0, 0.2, 0.6)
# For each patient: how they breathe, their size, and a chest for each true defect share.
_PATIENTS = {
    "adult": (ADULT, 1.0, ("mr/uva3d-0007", "mr/uva3d-0006", "chests/luna-13996730")),
    "child": (CHILD, 0.7, ("chests/luna-21315800", "chests/luna-37405216", "mr/uva3d-0004")),
}


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def pair(values: object, form: str) -> str:
    return ", ".join("-" if value is None else format(value, form) for value in values)


def subject_of(name: str, share: float, **options: int) -> Subject:
    _, size, cases = _PATIENTS[name]
    number = _SHARES.index(share)
    return make_subject(cases[number], share, round(100 * size) + number, size=size, **options)


def scores(
    subject: Subject,
    maps: tuple[np.ndarray, ...],
    defects: tuple[np.ndarray, ...],
    lung: np.ndarray,
) -> tuple[list[float], list[float]]:
    """Each map's correlation outside the true vessels, and the Dice of its defects in `lung`."""
    lung = lung & (subject.lobes.voxels > 0)
    correlations, overlaps = [], []
    for ours, found, true, diseased in zip(
        maps,
        defects,
        (subject.ventilation, subject.perfusion),
        (subject.unventilated, subject.unperfused),
        strict=True,
    ):
        tissue = lung & ~subject.vessels & np.isfinite(ours)
        correlations.append(np.corrcoef(ours[tissue], true[tissue])[0, 1])
        overlaps.append(dice(diseased & lung, found & lung))
    return correlations, overlaps


def score_result(subject: Subject, result: FunctionResult) -> list[str]:
    lung = (result.segmentation.labels.voxels > 0) & (result.maps.vessels.voxels == 0)
    maps = result.ventilation.voxels, result.perfusion.voxels
    defects = result.defects.voxels & 1 > 0, result.defects.voxels & 2 > 0
    correlations, overlaps = scores(subject, maps, defects, lung)
    true = np.median(subject.ventilation[subject.lobes.voxels > 0])
    return [
        pair(correlations, ".2f"),
        pair(overlaps, ".2f") if subject.unventilated.any() else "-",
        f"{result.rows[-1]['ventilation']:.3f} for {true:.3f}",
        pair(percentages(result), ".1f"),
    ]


def percentages(result: FunctionResult) -> list[float]:
    return [result.rows[-1][key] for key in ("vdp_percent", "qdp_percent")]


_SCORES = ("r: V, Q", "Dice: V, Q", "Median ventilation", "VDP, QDP")


def accuracy() -> None:
    """From the film alone, with the shipped models' lobes. Each subject is scanned twice."""
    header("Patient", "True defect, %", *_SCORES, "Second scan differs by", "Pulse")
    models = lobemr.load_models()
    for name, share in itertools.product(_PATIENTS, _SHARES):
        subject = subject_of(name, share, slices=8)
        first, second = (
            lobemr.measure_function(
                assemble_exam([scan(subject, _PATIENTS[name][0], seed + round(100 * share))]),
                models=models,
            )
            for seed in (1, 2)
        )
        change = np.abs(np.subtract(percentages(first), percentages(second)))
        pulse = np.median([each.pulse_bpm for each in first.maps.slices if each.pulse_bpm])
        cells = *score_result(subject, first), pair(change, ".1f"), f"{pulse:.0f}"
        row(name, f"{100 * share:.0f}", *cells)


def methods() -> None:
    """With the true outline, at a true defect of 20%."""
    header("Patient", "Method", *_SCORES)
    for name, (patient, *_) in _PATIENTS.items():
        subject = subject_of(name, 0.2)
        exam = assemble_exam([scan(subject, patient, 3)])
        for method in METHOD_NAMES:
            result = lobemr.measure_function(exam, lung_mask=subject.lobes, method=method)
            row(name, method, *score_result(subject, result))


def real() -> None:
    header("Film", "Pulse", "r of the halves' perfusion", "VDP", "Why")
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
    """One slice at 256², from frames in memory to maps."""
    header("", "CPU s", "r: V, Q", "Dice: V, Q")
    subject = subject_of("adult", 0.2, slices=1, pixels=256)
    series, lobes = scan(subject, ADULT, 4), subject.lobes
    exam, lung = assemble_exam([series]), lobes.voxels > 0

    def ours() -> tuple[np.ndarray, ...]:
        maps = compute_maps(exam, lobes)
        return maps.ventilation.voxels, maps.perfusion.voxels

    def theirs() -> tuple[np.ndarray, ...]:
        return tuple(each[None] for each in peer_maps(series.frames[:, 0], lung[0], FRAME_SECONDS))

    load_elastix()
    # Both are judged by the same rule, with the true vessels set aside.
    tissue = lobes.with_voxels((lung & ~subject.vessels).view(np.uint8))
    for name, make in (("lobemr", ours), ("elastix and DMD", theirs)):
        start = time.process_time()
        maps = make()
        seconds = time.process_time() - start
        found = (
            find_defects(tissue, lobes.with_voxels(each), lobemr.DefectRule()) for each in maps
        )
        judged = scores(subject, maps, tuple(each.voxels > 0 for each in found), tissue.voxels > 0)
        row(name, f"{seconds:.2f}", *(pair(values, ".2f") for values in judged))


def main() -> None:
    parts = {part.__name__: part for part in (accuracy, methods, real, speed, long, peer)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    names = parser.parse_args().parts or list(parts)[:-1]
    if unknown := set(names) - parts.keys():
        parser.error(f"no such part: {', '.join(unknown)}")
    keep_to_two_cores()
    for name in names:
        parts[name]()


if __name__ == "__main__":
    main()
