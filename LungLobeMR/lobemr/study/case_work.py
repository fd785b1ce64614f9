"""Segmenting one case of a batch into its folder, and measuring what is there."""

import functools
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from lobemr.datasets.batch_folder import (
    DRAWN_LABELS,
    IMAGE,
    LABELS,
    OUTCOME,
    OUTCOME_FORMAT,
    find_result,
    read_outcome,
)
from lobemr.datasets.cases import Case, digest_files, hide_paths
from lobemr.errors import InputError, user_message
from lobemr.exams.exam import Exam
from lobemr.exams.reading import read_exam
from lobemr.images.image_files import write_volume
from lobemr.images.volume import Volume
from lobemr.jobs.background import ProgressCallback
from lobemr.labels.sidecar import find_record, holds_work, record_path
from lobemr.results.flags import WEIGHTS
from lobemr.results.lobe_table import lobe_rows
from lobemr.results.page import exam_section
from lobemr.results.result import Result
from lobemr.results.stored_results import check_lies_on, read_result
from lobemr.segmentation.models import load_models
from lobemr.segmentation.segment import segment
from lobemr.storage.json_format import Record
from lobemr.storage.locking import locked
from lobemr.storage.staging import remove_scratch_files, sha256_of, staged_file, staged_files
from lobemr.study.entries import Entry
from lobemr.version import VERSION

# The case's part of the study's page.
SECTION = ".section"
_load_models = functools.cache(load_models)


@dataclass(frozen=True)
class Method:
    """What a batch does to each of its exams."""

    lung_only: bool
    model_folders: tuple[Path, ...]
    model_hashes: Mapping[str, str]
    threads: int

    def digest_for(self, case: Case) -> str:
        mask = case.lung_mask and digest_files(case.lung_mask)
        return fingerprint(mask, self.lung_only, sorted(self.model_hashes.items()), VERSION)


def digest_source(case: Case) -> str:
    """Hash the content of a case's exam, and the choice within it. Empty if it is out of reach."""
    content = digest_files(case.path, case.files)
    return content and fingerprint(content, case.frames, case.series)


def is_up_to_date(entry: Entry, method: Method) -> bool:
    outcome = read_outcome(entry.folder)
    now = {"source": entry.source, "method": method.digest_for(entry.case)}
    now_labels = _hash_labels(entry.folder)
    whole = all((entry.folder / name).exists() for name in (IMAGE, SECTION))
    return whole and now.items() <= outcome.items() and outcome.get("labels") == now_labels


def run_case(method: Method, entry: Entry, _progress: ProgressCallback) -> Entry:
    """Bring a case's folder up to date. A failure is returned in the entry, and removes nothing."""
    entry = replace(entry, source=entry.source or digest_source(entry.case), failure="")
    try:
        if entry.case.problem:
            raise InputError(entry.case.problem)
        with locked(entry.folder, wait_seconds=10):
            remove_scratch_files(entry.folder)
            _update_folder(entry, method)
    except Exception as error:  # One exam's surprise must not end the batch.
        cause = user_message(error) or f"Unexpected {type(error).__name__}.\n"
        # Further lines list series by their descriptions, which are free text.
        first, more, _ = cause.partition("\n")
        cause = first.rstrip(":") + " (run 'lobemr segment' on this exam for more)" * bool(more)
        return replace(entry, failure=hide_paths(cause, entry.case))
    return entry


def holds_correction(folder: Path) -> bool:
    """Tell whether a person has drawn, edited or reviewed the lobes in a case's folder."""
    return (folder / DRAWN_LABELS).is_file() or holds_work(folder / LABELS)


def read_corrected_exam(case: Case, folder: Path) -> Exam:
    """Read the exam with the frames that the lobes in `folder` were corrected on."""
    record = find_record(find_result(folder) or folder / LABELS) or {}
    return read_exam(
        case.path, frames=case.frames or record.get("frames"), series=case.series, files=case.files
    )


def _update_folder(entry: Entry, method: Method) -> None:
    case, folder = entry.case, entry.folder
    before = read_outcome(folder)
    corrected = holds_correction(folder)
    exam = (
        read_corrected_exam(case, folder)
        if corrected
        else read_exam(case.path, frames=case.frames, series=case.series, files=case.files)
    )
    origin = {"source": entry.source, "stack": digest_stack(exam.stack)}
    if corrected:
        if before and not origin.items() & before.items():
            raise InputError(
                "The lobes in this case's folder were edited, and not for the exam as it is now. "
                "They were left as they are. Move them away to have the exam segmented again."
            )
        result = _read_correction(folder, exam.stack, before)
        write_volume(exam.stack, folder / IMAGE)
    else:
        if not (folder / LABELS).exists():
            # If segmenting is refused, a reader can still draw lobes on this image.
            write_volume(exam.stack, folder / IMAGE)
            OUTCOME_FORMAT.write(folder / OUTCOME, origin)
        models = _load_models(method.model_folders, method.threads)
        result = segment(exam, lung_mask=case.lung_mask, lung_only=method.lung_only, models=models)
        _save_automatic(result, exam.stack, folder)
    measure_case(folder, result, origin | {"method": method.digest_for(case)})


def _save_automatic(result: Result, stack: Volume, folder: Path) -> None:
    labels, record = folder / LABELS, record_path(folder / LABELS)
    with staged_files([record, labels, folder / IMAGE]) as staged:
        write_volume(stack, staged[folder / IMAGE])
        result.write(staged[labels], staged[record])
        if holds_correction(folder):
            raise InputError("Its lobes were edited during this run. Run the batch again.")


def _read_correction(folder: Path, stack: Volume, before: Record) -> Result:
    """Read lobes that someone has worked on. They are measured as they stand, and never redone."""
    path = find_result(folder) or folder / LABELS
    measured = before.get("labels", {})
    changed = LABELS not in measured or measured[LABELS] != _hash_labels(folder).get(LABELS)
    if path.name == DRAWN_LABELS and changed and holds_work(folder / LABELS):
        raise InputError(f"Both {LABELS} and {DRAWN_LABELS} hold edits. Move one of them away.")
    result = replace(read_result(path), image=stack)
    check_lies_on(result.labels, stack)
    result = result if find_record(path) else replace(result, edited=True)
    result.write_record(path)
    return result


def measure_case(folder: Path, result: Result, origin: Record) -> None:
    """Store a case's rows and picture in its folder, where the study's tables take them from."""
    with staged_file(folder / SECTION) as scratch:
        scratch.write_text(exam_section(result, ""), encoding="utf-8")
    outcome = origin | {
        "labels": _hash_labels(folder),
        "doubt": rate_doubt(result),
        "edited": result.edited,
        "reviewed": result.reviewed,
        "rows": lobe_rows(result, ""),
    }
    OUTCOME_FORMAT.write(folder / OUTCOME, outcome)


def rate_doubt(result: Result) -> float:
    """Add up the flags' weights. Among equals the models' own doubt, at most 1, decides."""
    weight = sum(WEIGHTS[code] for code in {flag.code for flag in result.flags})
    sureness = min(result.standing_confidence.values(), default=result.lung_certainty or 1)
    return weight + 1 - float(sureness)


def digest_stack(stack: Volume) -> str:
    digest = hashlib.sha256(np.ascontiguousarray(stack.voxels).data)
    digest.update(np.rint(stack.grid.affine * 100).astype(np.int64).tobytes())
    return digest.hexdigest()


def fingerprint(*facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()


def _hash_labels(folder: Path) -> dict[str, str]:
    files = (folder / LABELS, folder / DRAWN_LABELS)
    return {file.name: sha256_of(file) for file in files if file.is_file()}
