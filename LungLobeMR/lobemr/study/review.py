"""Reviewing a study case by case. Several readers may work on one folder at once."""

import itertools
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from lobemr.anatomy.anatomy import Anatomy, Declared
from lobemr.anatomy.structures import LUNG_OF
from lobemr.datasets.batch_folder import (
    IMAGE,
    LABELS,
    MARKER,
    MARKER_FORMAT,
    OUTCOME,
    OUTCOME_FORMAT,
    find_result,
    read_index,
    read_outcome,
)
from lobemr.errors import InputError
from lobemr.functional.defects import DEFAULT_RULE, DefectRule
from lobemr.functional.exam_maps import FunctionMaps
from lobemr.images.image_files import read_volume, write_volume
from lobemr.images.resample import resample, same_voxels_on
from lobemr.images.volume import Volume
from lobemr.jobs.background import ProgressCallback
from lobemr.labels.image_tie import mark_for
from lobemr.labels.sidecar import holds_work, split_ending
from lobemr.results.result import Result
from lobemr.results.stored_results import check_lies_on
from lobemr.segmentation.segment import segment
from lobemr.storage.json_format import Record
from lobemr.storage.locking import locked
from lobemr.study.case_numbers import (
    Measured,
    hash_labels,
    measure_case,
    read_lobes,
    rule_of,
    store_numbers,
)
from lobemr.study.case_work import digest_declared, fingerprint, read_checked_lobes
from lobemr.study.changes import group_visits
from lobemr.study.earlier_fissures import carry_fissures
from lobemr.study.entries import Entry, doubtful_first, make_entry, read_entries
from lobemr.study.study_tables import write_tables


class ChangedMeanwhile(InputError):
    """Someone else changed a case since it was opened, so nothing of theirs was replaced."""


@dataclass(frozen=True, eq=False)
class OpenCase:
    """A case as a reader sees it. Each change returns the `OpenCase` to go on with."""

    entry: Entry
    # The state of its folder when it was read, by which another's change is noticed.
    version: str
    # None if the exam could not be read; such a case can only be excluded.
    image: Volume | None = None
    # None if there are no lobes yet, or none that lie on this exam: see `entry.failure`.
    result: Result | None = None
    maps: FunctionMaps | None = None
    defects: Volume | None = None
    rule: DefectRule = DEFAULT_RULE
    other_maps: Mapping[str, Volume] = field(default_factory=dict)
    # What the reader should be told, as that a table could not be replaced.
    messages: tuple[str, ...] = ()


def list_cases(study: Path) -> list[Entry]:
    """List the cases in a batch's output folder, doubtful first and those dealt with last."""
    if entries := read_entries(study):
        return doubtful_first(entries)
    if (study / MARKER).exists():
        raise InputError("This study has no list of cases yet. Run 'lobemr batch' into it again.")
    raise InputError(f"{study} is not a study. Choose the output folder of 'lobemr batch'.")


def open_case(study: Path, name: str) -> OpenCase:
    """Read a case's image, lobes and maps from its folder. The exam itself is not needed."""
    entry = _find_entry(study, name)
    with locked(entry.folder, wait_seconds=60):
        entry = _find_entry(study, name)
        opened = OpenCase(entry, _digest_state(entry.folder))
        # The folder may hold an earlier exam of this name, which must not be shown as this one.
        if not entry.stored or not (entry.folder / IMAGE).exists():
            return opened
        opened = replace(opened, image=(image := read_volume(entry.folder / IMAGE)))
        if not find_result(entry.folder):
            return opened
        try:
            result = read_checked_lobes(entry.folder, image, entry.stored)
        except InputError as error:
            return replace(opened, entry=replace(entry, failure=str(error)))
        return _show(opened, measure_case(entry.folder, result, entry.stored))


def accept(
    opened: OpenCase, reader: str, labels: Volume | None = None, anatomy: Anatomy | None = None
) -> OpenCase:
    """Save any corrected `labels`, mark the case as reviewed, and update the study's tables."""
    if not reader.strip():
        raise InputError("Enter the reader's name first.")
    result = _correct(opened, labels, anatomy)
    if not result.labels.voxels.any():
        raise InputError("The lobes are empty. Draw them, or exclude the case.")
    return _save(opened, replace(result, reviewed=True, reader=reader.strip()), reader)


def save_draft(
    opened: OpenCase, reader: str, labels: Volume | None = None, anatomy: Anatomy | None = None
) -> OpenCase:
    """Save corrected `labels` that are not accepted yet. Unchanged or empty ones change nothing."""
    if labels is None or not labels.voxels.any():
        return opened
    result = _correct(opened, labels, anatomy)
    if result is opened.result:
        return opened
    return _save(opened, replace(result, reviewed=False, reader=""), reader)


def exclude(opened: OpenCase, reader: str, reason: str) -> OpenCase:
    """Take a case's numbers out of the study, or with an empty `reason` bring them back."""
    entry = opened.entry
    with _changing(opened):
        outcome = read_outcome(entry.folder)
        if outcome and entry.source not in ("", outcome.get("source")):
            raise InputError("This case's folder holds an earlier exam. Take it out of the list.")
        review = outcome.get("review", {}) | {"excluded": reason.strip(), "by": reader.strip()}
        outcome = {"source": entry.source} | outcome | {"review": review}
        OUTCOME_FORMAT.write(entry.folder / OUTCOME, outcome)
        opened = _refresh(opened)
    return _update_tables(opened)


def declare_anatomy(
    opened: OpenCase, reader: str, declared: Declared, progress: ProgressCallback | None = None
) -> OpenCase:
    """Divide the lungs again for this anatomy, which then overrules the list's for this case.

    An outline that was given or corrected is kept, and so is a copy of corrected lobes.
    """
    old, image = opened.result, _get_image(opened)
    outline = None
    if old and (old.edited or old.lung_mask_given):
        gone = [p.label for p in old.structures if LUNG_OF.get(p, p).key in declared.absent]
        outline = old.labels.with_voxels(old.labels.voxels * ~np.isin(old.labels.voxels, gone))
    index = MARKER_FORMAT.read(opened.entry.output / MARKER) or {}
    result = segment(
        image,
        lung_mask=outline,
        lung_only=bool(old and not old.anatomy.has_lobes),
        situs=declared.situs or "auto",
        absent=declared.absent,
        models=index.get("models", ()),
        progress=progress,
    )
    if old:
        result = replace(result, frames=old.frames, notes=old.notes, edited=old.edited)
    return _save(opened, result, reader, declared)


def earlier_fissures(opened: OpenCase) -> tuple[Volume, str] | None:
    """Divide this case's lungs as at the subject's nearest reviewed visit, the earlier first.

    Returns the lobes and that visit, or None if no reviewed visit has like lungs. Nothing is saved.
    """
    result, case = opened.result, opened.entry.case
    if result is None or not result.anatomy.has_lobes:
        return None
    listed = [each for each in read_index(opened.entry.output) if each["subject"] == case.subject]
    visits = group_visits([make_entry(opened.entry.output, each) for each in listed])[case.subject]
    place = [entry.case.name for entry in visits].index(case.name)
    for entry in (*reversed(visits[:place]), *visits[place + 1 :]):
        path = find_result(entry.folder)
        if (
            path
            and entry.reviewed
            and entry.counts
            and _is_whole(entry)
            and _is_whole(opened.entry)
        ):
            earlier = read_lobes(path)
            if earlier.reviewed and earlier.anatomy == result.anatomy:
                labels = carry_fissures(earlier.labels, result.labels, result.anatomy)
                if labels is not None:
                    return labels, entry.case.visit
    return None


def _is_whole(entry: Entry) -> bool:
    return not entry.measured or entry.outcome["rows"][0].get("covered") != "in part"


def _find_entry(study: Path, name: str) -> Entry:
    listed = next((each for each in read_index(study) if each["name"] == name), None)
    if listed is None:
        raise InputError(f"The study no longer has the case {name}. Open the study again.")
    return make_entry(study, listed)


def _get_image(opened: OpenCase) -> Volume:
    if opened.image is None:
        raise InputError(f"This case has no image: {opened.entry.failure}")
    return opened.image


def _show(opened: OpenCase, measured: Measured) -> OpenCase:
    return replace(
        opened,
        result=measured.result,
        maps=measured.maps,
        defects=measured.summary.defects if measured.summary else None,
        rule=rule_of(opened.entry.stored),
        other_maps={each.title: each.values for each in measured.other_maps if each.values},
    )


def _correct(opened: OpenCase, labels: Volume | None, anatomy: Anatomy | None) -> Result:
    """Return the case's result with these labels, or its very result if they are its own."""
    old, image = opened.result, _get_image(opened)
    if labels is None and old is None:
        raise InputError("This case has no lobes. Draw them, or exclude the case.")
    old = old or Result(image.with_voxels(np.zeros(image.grid.shape, np.uint8)), image=image)
    anatomy = anatomy or old.anatomy
    # What the reader drew on the image's own voxels is theirs to judge, however coarse.
    if labels and not same_voxels_on(labels, image.grid):
        check_lies_on(labels, image)
    before, labels = (
        resample(v, image.grid, linear=False) for v in (old.labels, labels or old.labels)
    )
    if opened.result and anatomy == old.anatomy and np.array_equal(labels.voxels, before.voxels):
        return old
    if not {*np.unique(labels.voxels)} <= {0, *(part.label for part in anatomy.structures)}:
        raise InputError("Some of the lung is in no lobe of this anatomy. Give it to one.")
    return replace(old, labels=labels, anatomy=anatomy, edited=True)


def _save(
    opened: OpenCase, result: Result, reader: str, declared: Declared | None = None
) -> OpenCase:
    entry, old = opened.entry, opened.result
    folder, path = entry.folder, find_result(entry.folder) or entry.folder / LABELS
    changed = old is None or result.labels is not old.labels
    with _changing(opened, result.labels if changed and result.edited else None):
        outcome: Record = read_outcome(folder) | {"mended": entry.failure if entry.source else ""}
        measured = measure_case(folder, result, outcome, opened.maps)
        if not changed:
            result.write_record(path)
        else:
            # Work that this reader has not seen, or did not do, is not theirs to replace.
            if holds_work(path) and (old is None or declared or old.reader not in ("", reader)):
                shutil.copyfile(path, _name_copy(path))
            replace(result, inputs=()).save(path, overwrite=True)
        if declared is None and old and result.anatomy != old.anatomy:
            declared = Declared(result.anatomy.situs, result.anatomy.absent)
        if declared:
            outcome["declared"] = digest_declared(declared)
            stated = {"declared": [declared.situs, sorted(declared.absent)]}
            outcome["review"] = outcome.get("review", {}) | stated
        store_numbers(folder, measured, outcome)
        opened = _show(_refresh(opened), measured)
    return _update_tables(opened)


@contextmanager
def _changing(opened: OpenCase, unsaved: Volume | None = None) -> Iterator[None]:
    """Hold a case's lock, provided that nobody has changed the case since it was opened."""
    entry = opened.entry
    with locked(entry.folder, wait_seconds=60):
        if _digest_state(entry.folder) != opened.version:
            now = read_outcome(entry.folder)
            who = now.get("reader") or now.get("review", {}).get("by") or "Someone else"
            kept = ""
            if unsaved is not None:
                path = _name_copy(entry.folder / LABELS)
                write_volume(unsaved, path, mark_for(_get_image(opened)))
                kept = f" Your lobes were kept as {path.name} in the case's folder."
            raise ChangedMeanwhile(
                f"{who} has changed {entry.case.name} since you opened it. Open it again.{kept}"
            )
        yield


def _digest_state(folder: Path) -> str:
    outcome: Record = read_outcome(folder)
    return fingerprint(hash_labels(folder), *map(outcome.get, ("source", "review", "reader")))


def _refresh(opened: OpenCase) -> OpenCase:
    entry = _find_entry(opened.entry.output, opened.entry.case.name)
    return replace(opened, entry=entry, version=_digest_state(entry.folder))


def _update_tables(opened: OpenCase) -> OpenCase:
    said: list[str] = []
    try:
        write_tables(opened.entry.output, said.append)
    except (InputError, OSError) as error:
        said.append(f"The case was saved, but the study's tables were not updated. {error}")
    return replace(opened, messages=tuple(said))


def _name_copy(path: Path) -> Path:
    stem, ending = split_ending(path)
    names = (path.with_name(f"{stem}-kept-{number}{ending}") for number in itertools.count(1))
    return next(name for name in names if not name.exists())
