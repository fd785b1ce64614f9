"""The slow steps of the PseudoMRSynth module, which runs each in a child process."""

from functools import partial
from pathlib import Path

from lobemr.errors import InputError
from lobemr.images.volume import Volume
from lobemr.jobs.background import ProgressCallback
from lobemr.storage.locking import locked
from lobemr.synthesis.ct.adding import build_set
from lobemr.synthesis.ct.scans import find_scans
from lobemr.synthesis.ct.set_folder import SetFolder
from lobemr.synthesis.ct.synthesiser import AnyVariant, Synthesiser, check_output
from lobemr.synthesis.labelling.checks import check_ct, check_lobes
from lobemr.synthesis.labelling.labeller import Labeller, LabellerUnavailable
from lobemr.synthesis.pusterla.preparation import PreparedCt, prepare

_MOST_FAILURES_SHOWN = 10


def label(ct: Volume, kind: str, weights: tuple[Path, ...], progress: ProgressCallback) -> Volume:
    return Labeller(kind, weights, partial(progress, 0)).lobes(ct)


def check_and_prepare(
    ct: Volume, lobes: Volume, lung_area_cm2: float, progress: ProgressCallback
) -> PreparedCt:
    progress(0, "Scaling the CT to a child's lungs")
    check_ct(ct)
    check_lobes(lobes, ct)
    return prepare(ct, lobes, lung_area_cm2)


def save_variants(
    prepared: PreparedCt,
    lobes_by: str,
    variants: list[AnyVariant],
    output: Path,
    progress: ProgressCallback,
) -> str:
    with locked(output):
        check_output(output, variants, [])
        synthesiser = Synthesiser(prepared)
        for done, variant in enumerate(variants):
            progress(done / len(variants), variant.name)
            synthesiser.write(variant, output, lobes_by)
    return f"Saved {', '.join(variant.name for variant in variants)}."


def add_many(
    folder: Path,
    cts: Path,
    list_file: Path | None,
    lobes: Path | None,
    kind: str,
    weights: tuple[Path, ...],
    lung_area_cm2: float,
    progress: ProgressCallback,
) -> str | LabellerUnavailable:
    """Add a folder or list of CTs. A missing labeller is returned, for the caller to install."""
    progress(0, "Looking for CTs")
    notes: list[str] = []
    scans = find_scans(cts, list_file, lobes, folder, notes.append)
    labeller = Labeller(kind, weights, lambda step: None)
    try:
        with locked(folder):
            into = SetFolder(folder, lung_area_cm2)
            outcome = build_set(scans, into, labeller, progress, lambda note: None)
    except LabellerUnavailable as error:
        return error
    failures = [f"Left out {failure}" for failure in outcome.failed[:_MOST_FAILURES_SHOWN]]
    report = "\n".join([outcome.summary(into), *notes, *failures])
    if len(outcome.failed) == len(scans):
        raise InputError(report)
    return report
