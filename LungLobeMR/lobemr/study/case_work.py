"""One case's turn in a batch: bringing its folder up to date with its exam."""

import functools
import time
from dataclasses import dataclass, replace

from lobemr.analysis.analysis import Analysis
from lobemr.analysis.context import Context
from lobemr.analysis.exam_manifest import Manifest
from lobemr.analysis.folder import (
    has_image,
    hash_lobes,
    holds_correction,
    is_intact,
    read_folder,
    read_manifest,
    write_folder,
)
from lobemr.analysis.other_maps import MapSource
from lobemr.analysis.request import Request
from lobemr.analysis.steps import (
    Digest,
    NotSegmented,
    OtherExam,
    analyse,
    describe_inputs,
    digest_source,
)
from lobemr.anatomy.anatomy import Declared
from lobemr.datasets.cases import Case, hide_paths
from lobemr.errors import InputError, user_message
from lobemr.exams.reading import read_exam
from lobemr.jobs.background import ProgressCallback
from lobemr.segmentation.models import load_models
from lobemr.storage.folder_change import holding
from lobemr.study.entries import ARRIVING, Entry
from lobemr.study.exam_reports import with_dicom_images
from lobemr.study.file_memory import FileMemory, Survey, survey

# Files that are younger than this are watched for as long, to see whether more are coming.
_WATCH_SECONDS = 1
_AWAIT_SECONDS = 600
_load_models = functools.cache(load_models)


@dataclass(frozen=True)
class Turn:
    """What a batch does to each of its exams."""

    # With the command's options, and the models' folders.
    request: Request
    threads: int
    settle_seconds: float = 0
    dicom: bool = False
    # A share draws its own reports, as no later step of it would.
    draws: bool = False


@dataclass(frozen=True)
class Done:
    entry: Entry
    # What the user should be told.
    said: tuple[str, ...] = ()
    # For the `FileMemory` of the whole run.
    digests: tuple[tuple[str, str], ...] = ()


def request_for(case: Case, options: Request) -> Request:
    """Join a batch's options with a case's own. A row's cell overrules the command."""
    own, given = case.declared, options.declared
    function = options.function and replace(
        options.function,
        frame_seconds=case.frame_seconds or options.function.frame_seconds,
        skip_slices=case.skip_slices or options.function.skip_slices,
        pulse_bpm=case.pulse or options.function.pulse_bpm,
    )
    others = {
        name: MapSource(path, case.map_anatomies.get(name), register=options.register)
        for name, path in case.maps.items()
    }
    if case.expiration:
        others["expiration"] = MapSource(case.expiration, expiration=True)
    return replace(
        options,
        frames=case.frames or options.frames,
        series=case.series or options.series,
        files=case.files,
        lobes=case.corrected_lobes,
        lung_mask=case.lung_mask,
        declared=Declared(own.situs or given.situs, own.absent or given.absent),
        function=function,
        other_maps=others,
    )


def digest_case(case: Case, options: Request, digest: Digest) -> str:
    """Hash a case's exam, and the choice within its files. Empty if it is out of reach."""
    choice = Request(case.frames or options.frames, case.series or options.series, case.files)
    return digest_source(case.path, choice, digest)


def is_up_to_date(entry: Entry, options: Request, digest: Digest) -> bool:
    stored = entry.stored
    if not (entry.source and entry.reached and stored and stored.numbers) or entry.case.problem:
        return False
    try:
        request = request_for(entry.case, options)
    except InputError:
        return False
    inputs = describe_inputs(request, stored.review, entry.source, digest)
    if request.function:
        inputs["lung"] = stored.numbers.lung
    return (
        inputs.items() <= stored.made_from.items()
        and request.rule == stored.request.rule
        and request.function in (None, stored.request.function)
        and {*(request.other_maps or ())} == {*stored.other_maps}
        and is_intact(entry.folder, stored)
    )


def run_case(turn: Turn, entry: Entry, _progress: ProgressCallback) -> Done:
    """Bring a case's folder up to date. A failure is returned in the entry, and removes nothing."""
    case, memory = entry.case, FileMemory(entry.output)
    said: list[str] = []
    before = _survey(entry)
    if case.path.is_dir() and before.age < _WATCH_SECONDS:
        time.sleep(_WATCH_SECONDS)
    try:
        if before.age < turn.settle_seconds or _survey(entry).signature != before.signature:
            raise InputError(ARRIVING)
        if source := digest_case(case, turn.request, memory.digest):
            entry = replace(entry, source=source)
        entry = replace(entry, reached=bool(source), failure="")
        if case.problem:
            raise InputError(case.problem)
        with holding(entry.folder, wait_seconds=60):
            _update_folder(turn, entry, before, said)
    except Exception as error:  # One exam's surprise must not end the batch.
        is_steady = _survey(entry).signature == before.signature
        entry = replace(entry, failure=_describe_error(error, case) if is_steady else ARRIVING)
    return Done(entry, tuple(said), tuple(memory.used.items()))


def _survey(entry: Entry) -> Survey:
    return survey(entry.case.path, entry.case.files, entry.output)


def _update_folder(turn: Turn, entry: Entry, files: Survey, said: list[str]) -> None:
    case, folder = entry.case, entry.folder
    models = _load_models(turn.request.models, turn.threads)
    request = replace(request_for(case, turn.request), models=models)
    lobes = hash_lobes(folder)
    source = entry.source * entry.reached
    try:
        analysis = analyse(case.path, request, _read_previous(entry, request), source=source)
    except NotSegmented as refusal:
        if not lobes:
            write_folder(refusal.analysis, folder, None, said.append)
        raise
    # A scan that was broken off stays incomplete for good, so only a recent one is waited for.
    is_awaited = analysis.exam and analysis.exam.incomplete and files.age < _AWAIT_SECONDS
    if is_awaited or _survey(entry).signature != files.signature:
        raise InputError(ARRIVING)
    if hash_lobes(folder) != lobes:
        raise InputError("Its lobes were edited during this run. Run the batch again.")
    analysis = replace(analysis, review=replace(analysis.review, resolved=""))
    if turn.draws and turn.dicom:
        analysis = with_dicom_images(analysis, case)
    context = Context(case.name, case.subject, case.visit, case.date) if turn.draws else None
    write_folder(analysis, folder, context, said.append, dicom=turn.dicom)
    said += filter(None, [analysis.no_maps])
    said += [
        f"The map '{name}' was not measured: {other.problem}"
        for name, other in analysis.other_maps.items()
        if other.problem
    ]


def _read_previous(entry: Entry, request: Request) -> Analysis | None:
    folder = entry.folder
    stored = read_manifest(folder) or Manifest()
    if has_image(folder, stored):
        return read_folder(folder)
    if not (holds_correction(folder) or stored.review.holds_work):
        return None
    # The first format kept no image, and a case can be excluded before its exam is read.
    frames = request.frames or stored.facts.frames
    exam = read_exam(entry.case.path, frames=frames, series=request.series, files=request.files)
    if stored.facts.pixels and not stored.facts.shows(exam.stack):
        raise OtherExam
    return read_folder(folder, exam.stack)


def _describe_error(error: Exception, case: Case) -> str:
    cause = user_message(error) or f"Unexpected {type(error).__name__}.\n"
    # Further lines list the series of a folder, which is too much for a cell.
    first, more, _ = cause.partition("\n")
    hint = " (run 'lobemr segment' on this exam for more)" if more else ""
    return hide_paths(first.rstrip(":") + hint, case)
