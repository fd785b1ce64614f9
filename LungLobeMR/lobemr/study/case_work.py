"""Segmenting one case of a batch into its folder, unless that was done already."""

import functools
import hashlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from lobemr.datasets.cases import Case
from lobemr.datasets.first_headers import files_under
from lobemr.datasets.privacy import without_paths
from lobemr.errors import InputError
from lobemr.exams.dicom.walking import is_dicom, is_stump
from lobemr.exams.reading import read_exam
from lobemr.images.volume import Volume
from lobemr.labels.label_files import read_labels
from lobemr.results.destination import holds_work, remove_older_result
from lobemr.results.flags import WEIGHTS, flag_codes
from lobemr.results.lobe_table import lobe_rows
from lobemr.results.page import exam_section
from lobemr.results.record import (
    describes,
    read_record,
    result_from_record,
    sha256_of,
    write_record,
)
from lobemr.results.result import Result
from lobemr.segmentation.models import load_models
from lobemr.segmentation.segment import segment
from lobemr.storage.json_format import Record
from lobemr.study.layout import LABELS, OUTCOME, OUTCOME_FORMAT
from lobemr.version import VERSION

_models = functools.cache(load_models)


@dataclass(frozen=True)
class Job:
    case: Case
    folder: Path
    lung_only: bool
    model_folders: tuple[Path, ...]
    model_hashes: Mapping[str, str]
    threads: int


@dataclass(frozen=True)
class Report:
    """How a job went. Its rows and picture stay on disk, so that memory does not grow."""

    failure: str = ""
    flags: str = ""
    # Of the least sure lobe.
    confidence: float | None = None
    doubt: float = 0.0
    resumed: bool = False


def run_job(job: Job) -> Report:
    try:
        return _run(job)
    except (InputError, OSError) as error:
        cause = str(error)
    except Exception as error:  # One exam's surprise must not end the batch.
        cause = f"Unexpected {type(error).__name__}. Run 'lobemr segment' on this exam for more."
    with suppress(OSError):
        remove_older_result(job.folder / LABELS)
    return Report(failure=without_paths(cause, job.case))


def read_outcome(folder: Path) -> Record:
    """The `rows` and the HTML `section` of a finished case; empty for any other."""
    return OUTCOME_FORMAT.read(folder / OUTCOME) or {}


def source_of(case: Case) -> str:
    """As a finished case's outcome has it under `source`. The case's name plays no part."""
    return _fingerprint(_stamp(case.path), case.frames, case.series)


def _run(job: Job) -> Report:
    case, labels = job.case, job.folder / LABELS
    if case.problem:
        raise InputError(case.problem)
    before = read_outcome(job.folder)
    stamp = _stamp(case.path)
    method = _fingerprint(
        _stamp(case.lung_mask), job.lung_only, sorted(job.model_hashes.items()), VERSION
    )
    made_from = {"exam": _fingerprint(case.name, stamp, case.frames, case.series), "method": method}
    if (
        labels.is_file()
        and before.get("made_from") == made_from
        and before["labels"] == sha256_of(labels)
    ):
        return replace(Report(**before["report"]), resumed=True)
    for leftover in job.folder.glob(".partial-*"):
        leftover.unlink(missing_ok=True)

    corrected = holds_work(labels)
    if not corrected:
        remove_older_result(labels)
    exam = read_exam(case.path, frames=case.frames, series=case.series)
    stack = _digest(exam.stack)
    if not corrected:
        models = _models(job.model_folders, job.threads)
        result = segment(exam, lung_mask=case.lung_mask, lung_only=job.lung_only, models=models)
        result.save(labels)
    # Copying a study changes its files' times, but not the images that were corrected.
    elif (
        before.get("stack") == stack or before.get("made_from", {}).get("exam") == made_from["exam"]
    ):
        result = _corrected(exam.stack, labels)
    else:
        raise InputError(
            f"{LABELS} in this case's output folder was edited, and not for the exam as it is "
            "now. It was left as it is. Move it away to have the exam segmented again."
        )
    report = report_of(result)
    outcome: Record = {
        "made_from": made_from,
        "source": _fingerprint(stamp, case.frames, case.series),
        "stack": stack,
        "labels": sha256_of(labels),
        "report": asdict(report),
    }
    outcome |= {"rows": lobe_rows(result, case.name), "section": exam_section(result, case.name)}
    OUTCOME_FORMAT.write(job.folder / OUTCOME, outcome)
    return report


def _corrected(stack: Volume, path: Path) -> Result:
    """A label map that someone has worked on is measured as it stands, and never redone."""
    record = read_record(path) or {}
    result = replace(result_from_record(*read_labels(path), record), image=stack, edited=True)
    if describes(record, path):
        result = replace(result, edited=record["edited"], reviewed=record["reviewed"])
    write_record(result, path, sha256_of(path))
    return result


def report_of(result: Result) -> Report:
    """Doubt is the flags' weights. Among equals the models' own, which is at most 1, decides."""
    weight = sum(WEIGHTS[code] for code in {flag.code for flag in result.flags})
    confidence = min(result.standing_confidence.values(), default=None)
    sureness = float(result.lung_certainty or 1) if confidence is None else confidence
    return Report(
        flags=flag_codes(result.flags), confidence=confidence, doubt=weight + 1 - sureness
    )


def _digest(stack: Volume) -> str:
    digest = hashlib.sha256(np.ascontiguousarray(stack.voxels).data)
    digest.update(np.rint(stack.grid.affine * 100).astype(np.int64).tobytes())
    return digest.hexdigest()


def _stamp(path: Path | None) -> str | None:
    """Changes when a file of the exam does, but not when the study is moved."""
    if path is None:
        return None
    files = list(files_under(path))
    if path.is_dir():
        # Stray files, and results that are written into the exam's folder, are no part of it.
        files = [file for file in files if is_dicom(file) or is_stump(file)]
    if path.suffix.lower() in (".mhd", ".nhdr"):
        files += sorted(
            file for file in path.parent.glob("*.*raw*") if file.name.startswith(path.stem)
        )
    return _fingerprint([(f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in files])


def _fingerprint(*facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()
