"""Taking one case of a batch from its exam to lobes and maps, redoing only what has changed."""

import functools
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from lobemr.analysis.protocols import describe_protocol
from lobemr.anatomy.anatomy import Declared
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
from lobemr.exams.reading import read_exam, read_map
from lobemr.functional.defects import DefectRule
from lobemr.functional.exam_maps import FunctionMaps, Settings, compute_maps, is_long_film
from lobemr.functional.map_files import FUNCTION_FILES, MAPS_FILE, save_maps
from lobemr.functional.slice_rhythms import FEWEST_FRAMES
from lobemr.images.image_files import read_volume, write_volume
from lobemr.images.volume import Volume
from lobemr.jobs.background import ProgressCallback
from lobemr.labels.label_maps import read_labels
from lobemr.labels.sidecar import find_record, holds_work, record_path
from lobemr.results.result import Result
from lobemr.results.stored_results import check_lies_on
from lobemr.segmentation.models import load_models
from lobemr.segmentation.segment import segment
from lobemr.storage.json_format import Record
from lobemr.storage.locking import locked
from lobemr.storage.staging import remove_scratch_files, staged_files
from lobemr.study.case_numbers import (
    PAGE,
    SECTION,
    draw_case,
    hash_labels,
    is_drawn,
    measure_case,
    other_map_path,
    read_lobes,
    store_numbers,
)
from lobemr.study.entries import Entry
from lobemr.version import VERSION

# What stays true of a folder when its exam is segmented again.
_OF_THE_EXAM = ("source", "protocol", "review")
_load_models = functools.cache(load_models)


@dataclass(frozen=True)
class Method:
    """What a batch does to each of its exams."""

    lung_only: bool
    model_folders: tuple[Path, ...]
    model_hashes: Mapping[str, str]
    threads: int
    # None leaves films without maps, unless they have them already.
    function: Settings | None
    rule: DefectRule

    def settings_for(self, case: Case) -> Settings | None:
        if self.function is None:
            return None
        seconds = case.frame_seconds or self.function.frame_seconds
        return replace(self.function, frame_seconds=seconds, skip_slices=case.skip_slices)


def digest_source(case: Case) -> str:
    """Hash the content of a case's exam, and the choice within it. Empty if it is out of reach."""
    content = digest_files(case.path, case.files)
    return content and fingerprint(content, case.frames, case.series)


def digest_declared(declared: Declared) -> str:
    return fingerprint(declared.situs, sorted(declared.absent))


def is_up_to_date(entry: Entry, method: Method) -> bool:
    folder, before = entry.folder, entry.stored
    needed = [IMAGE, SECTION, PAGE, *(FUNCTION_FILES if before.get("has_maps") else ())]
    return (
        bool(entry.source)
        and not entry.case.problem
        and is_drawn(entry.case, before)
        and _digest_inputs(entry, method, before).items() <= before.items()
        and before["labels"] == hash_labels(folder)
        and not (before.get("outgrown") and _could_map_more(method, before, folder))
        and all((folder / name).exists() for name in needed)
    )


def run_case(method: Method, entry: Entry, _progress: ProgressCallback) -> tuple[Entry, list[str]]:
    """Bring a case's folder up to date, and return it with what the user should be told.

    A failure is returned in the entry, and removes nothing.
    """
    entry = replace(entry, source=entry.source or digest_source(entry.case), failure="")
    said: list[str] = []
    try:
        if entry.case.problem:
            raise InputError(entry.case.problem)
        with locked(entry.folder, wait_seconds=60):
            remove_scratch_files(entry.folder)
            _CaseWork(entry, method, said).run()
    except Exception as error:  # One exam's surprise must not end the batch.
        return replace(entry, failure=_describe_error(error, entry.case)), said
    return entry, said


def holds_correction(folder: Path) -> bool:
    """Tell whether a person has drawn, edited or reviewed the lobes in a case's folder."""
    return (folder / DRAWN_LABELS).is_file() or holds_work(folder / LABELS)


def read_case_exam(case: Case, folder: Path) -> Exam:
    """Read a case's exam. If its lobes were corrected, it is with the frames that they lie on."""
    record = find_record(find_result(folder) or folder) if holds_correction(folder) else None
    frames = case.frames or (record or {}).get("frames")
    return read_exam(case.path, frames=frames, series=case.series, files=case.files)


def _digest_inputs(entry: Entry, method: Method, outcome: Record) -> Record:
    """Hash what each step depends on, so that a step is redone only if that has changed."""
    case = entry.case
    mask = case.lung_mask and digest_files(case.lung_mask)
    maps = {name: digest_files(path) for name, path in case.maps.items()}
    inputs = {
        "source": entry.source,
        "method": fingerprint(mask, method.lung_only, sorted(method.model_hashes.items()), VERSION),
        "declared": digest_declared(_find_declared(case, outcome)),
        "numbers": fingerprint(maps, method.rule),
    }
    if method.function:
        settings = method.function, case.frame_seconds, case.skip_slices
        inputs["settings"] = fingerprint(settings, VERSION)
    return inputs


def _could_map_more(method: Method, outcome: Record, folder: Path) -> bool:
    """Tell whether mapping again would take in other lung than it did the last time."""
    return method.function is not None and outcome.get("mapped_on") != hash_labels(folder)


def _find_declared(case: Case, outcome: Record) -> Declared:
    """Take what a reader declared on seeing the images, or else what the list says."""
    by_reader = outcome.get("review", {}).get("declared")
    return Declared.parse(*by_reader) if by_reader else case.declared


class _CaseWork:
    """One case's turn in a batch. `outcome` grows from the earlier one as the steps are done."""

    def __init__(self, entry: Entry, method: Method, said: list[str]) -> None:
        self.entry, self.case, self.folder = entry, entry.case, entry.folder
        self.method, self.said = method, said
        self.outcome: Record = {}

    @functools.cached_property
    def exam(self) -> Exam:
        return read_case_exam(self.case, self.folder)

    def run(self) -> None:
        self._recognise_exam()
        inputs = _digest_inputs(self.entry, self.method, self.outcome)
        changed = {key for key in inputs if inputs[key] != self.outcome.get(key)}
        untouched = self.outcome.get("labels") == hash_labels(self.folder)
        if holds_correction(self.folder) or (untouched and not changed & {"method", "declared"}):
            result = self._read_lobes()
        else:
            result = self._segment()
        lost = self.outcome.get("has_maps") and not (self.folder / MAPS_FILE).exists()
        maps = None
        if lost or "has_maps" not in self.outcome or "settings" in changed:
            maps = self._map_function(result)
        self.outcome |= inputs | {"rule": self.method.rule.to_record(), "mended": ""}
        self.outcome["other_maps"] = {name: self._copy_map(name) for name in self.case.maps}
        measured = measure_case(self.folder, result, self.outcome, maps)
        outgrown = measured.summary and measured.summary.outgrown
        if outgrown and _could_map_more(self.method, self.outcome, self.folder):
            # Lung that a reader had to add is often the worst, so it must not stay uncounted.
            maps = self._map_function(result)
            self.outcome |= inputs
            measured = measure_case(self.folder, result, self.outcome, maps)
        outcome = store_numbers(self.folder, measured, self.outcome)
        draw_case(self.folder, self.case, measured, outcome, self.said.append)

    def _recognise_exam(self) -> None:
        """Keep what the folder knows if it is of this exam, and see that it holds the image."""
        before = read_outcome(self.folder)
        same_files = bool(self.entry.source) and before.get("source") == self.entry.source
        if same_files and "protocol" in before and (self.folder / IMAGE).exists():
            self.outcome = before
            return
        stack = digest_stack(self.exam.stack)
        same = same_files or before.get("stack") == stack
        corrected = holds_correction(self.folder)
        if corrected and "stack" in before and not same:
            raise InputError(
                "The lobes in this case's folder were edited, and not for the exam as it is now. "
                "They were left as they are. Move them away to have the exam segmented again."
            )
        self.outcome = {"source": self.entry.source, "stack": stack}
        self.outcome["protocol"] = describe_protocol(self.exam)
        if same or "stack" not in before:
            self.outcome["review"] = before.get("review", {})
        if corrected or not (self.folder / LABELS).exists():
            # If segmenting is refused, a reader can still draw lobes on this image.
            write_volume(self.exam.stack, self.folder / IMAGE)
            if same and isinstance(before.get("labels"), dict):
                self.outcome["labels"] = before["labels"]
            OUTCOME_FORMAT.write(self.folder / OUTCOME, self.outcome)

    def _segment(self) -> Result:
        declared, folder = _find_declared(self.case, self.outcome), self.folder
        result = segment(
            self.exam,
            lung_mask=self.case.lung_mask,
            lung_only=self.method.lung_only,
            situs=declared.situs or "auto",
            absent=declared.absent,
            models=_load_models(self.method.model_folders, self.method.threads),
        )
        labels, record = folder / LABELS, record_path(folder / LABELS)
        with staged_files([record, labels, folder / IMAGE]) as staged:
            write_volume(self.exam.stack, staged[folder / IMAGE])
            result.write(staged[labels], staged[record])
            if holds_correction(folder):
                raise InputError("Its lobes were edited during this run. Run the batch again.")
        # Until its rows are stored, the folder must not pass for what it held before.
        self.outcome = {key: self.outcome[key] for key in _OF_THE_EXAM if key in self.outcome}
        self.outcome["stack"] = digest_stack(self.exam.stack)
        OUTCOME_FORMAT.write(folder / OUTCOME, self.outcome)
        return result

    def _read_lobes(self) -> Result:
        """Read the lobes in the folder. A person's work is measured as it stands."""
        image = read_volume(self.folder / IMAGE)
        result = read_checked_lobes(self.folder, image, self.outcome)
        path = find_result(self.folder) or self.folder / LABELS
        anatomy = read_labels(path, declared=_find_declared(self.case, self.outcome)).anatomy
        result = replace(result, anatomy=anatomy)
        if holds_correction(self.folder):
            result.write_record(path)
        return result

    def _map_function(self, result: Result) -> FunctionMaps | None:
        """Register and map a film. Where that is refused, the case keeps its lobes."""
        settings, maps, note = self.method.settings_for(self.case), None, ""
        if settings and is_long_film(self.exam):
            try:
                maps = compute_maps(self.exam, result.labels, settings)
            except InputError as error:
                note = f"No maps: {hide_paths(str(error), self.case)}"
                self.said.append(note)
        elif settings and self.exam.is_time_series:
            note = f"No maps: they need a film of at least {FEWEST_FRAMES} frames a slice."
        self.outcome.pop("settings", None)
        self.outcome |= {"has_maps": maps is not None, "no_maps": note}
        self.outcome["mapped_on"] = hash_labels(self.folder)
        if maps:
            save_maps(maps, self.folder)
        else:
            _shelve_function_files(self.folder)
        return maps

    def _copy_map(self, name: str) -> Record:
        try:
            exam = read_map(self.case.maps[name])
            write_volume(exam.stack, other_map_path(self.folder, name))
        except (InputError, OSError) as error:
            problem = _describe_error(error, self.case)
            self.said.append(f"The map '{name}' was not measured: {problem}")
            return {"problem": problem}
        return {"problem": "", "unit": exam.unit, "notes": " ".join(exam.notes)}


def read_checked_lobes(folder: Path, image: Volume, outcome: Record) -> Result:
    """Read a case's lobes. If their file has changed, check that they are this exam's."""
    path = find_result(folder) or folder / LABELS
    measured, now = outcome.get("labels", {}), hash_labels(folder)
    if (
        path.name != LABELS
        and measured.get(LABELS) != now.get(LABELS)
        and holds_work(folder / LABELS)
    ):
        raise InputError(f"Both {LABELS} and {DRAWN_LABELS} hold edits. Move one of them away.")
    result = read_lobes(path, image)
    if measured != now:
        check_lies_on(result.labels, image, path)
    return result


def _shelve_function_files(folder: Path) -> None:
    """Move maps that no longer belong to the case's lobes out of their way."""
    for path in filter(Path.exists, (folder / name for name in FUNCTION_FILES)):
        (folder / "earlier").mkdir(exist_ok=True)
        path.replace(folder / "earlier" / path.name)


def _describe_error(error: Exception, case: Case) -> str:
    cause = user_message(error) or f"Unexpected {type(error).__name__}.\n"
    # Further lines list the series of a folder, which is too much for a cell.
    first, more, _ = cause.partition("\n")
    hint = " (run 'lobemr segment' on this exam for more)" if more else ""
    return hide_paths(first.rstrip(":") + hint, case)


def digest_stack(stack: Volume) -> str:
    digest = hashlib.sha256(np.ascontiguousarray(stack.voxels).data)
    digest.update(np.rint(stack.grid.affine * 100).astype(np.int64).tobytes())
    return digest.hexdigest()


def fingerprint(*facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()
