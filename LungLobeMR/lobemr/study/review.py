"""Reviewing a study case by case. Several readers may work on one folder at once."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from lobemr.analysis.analysis import Analysis
from lobemr.analysis.exam_manifest import Manifest
from lobemr.analysis.facts import ExamFacts, digest_pixels, fingerprint, is_same_image
from lobemr.analysis.folder import has_image, hash_lobes, read_folder, read_manifest, write_folder
from lobemr.analysis.steps import analyse
from lobemr.anatomy.anatomy import Anatomy, Declared
from lobemr.datasets.batch_folder import (
    MANIFEST,
    is_batch_output,
    read_index,
    read_paths,
    read_study,
)
from lobemr.datasets.cases import Case, files_of
from lobemr.errors import InputError
from lobemr.exams.exam import Exam
from lobemr.exams.reading import read_exam
from lobemr.functional.exam_maps import FunctionMaps
from lobemr.images.image_files import write_volume
from lobemr.images.volume import Volume
from lobemr.jobs.background import ProgressCallback
from lobemr.labels.image_tie import mark_for
from lobemr.results.result import Result
from lobemr.storage.folder_change import holding
from lobemr.storage.locking import check_locks
from lobemr.study.changes import sort_visits
from lobemr.study.earlier_fissures import carry_fissures
from lobemr.study.entries import Entry, make_entry, read_entries, uncertain_first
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
    analysis: Analysis | None = None
    # What the reader should be told, as that a table could not be replaced.
    messages: tuple[str, ...] = ()

    @property
    def image(self) -> Volume | None:
        return self.analysis.image if self.analysis else None

    @property
    def result(self) -> Result | None:
        """None if there are no lobes yet, or none that lie on this exam: see `entry.failure`."""
        return self.analysis.segmentation if self.analysis and self.analysis.is_segmented else None

    @property
    def maps(self) -> FunctionMaps | None:
        return self.analysis.maps if self.analysis else None

    @property
    def is_current(self) -> bool:
        """Whether nobody has changed the case since it was read."""
        return _digest_state(self.entry.folder) == self.version


def list_cases(study: Path) -> list[Entry]:
    """List the cases in a batch's output folder, uncertain first and those dealt with last."""
    if entries := read_entries(study):
        return uncertain_first(entries)
    if is_batch_output(study):
        raise InputError("This study has no list of cases yet. Run 'lobemr batch' into it again.")
    raise InputError(f"{study} is not a study. Choose the output folder of 'lobemr batch'.")


def open_case(study: Path, name: str) -> OpenCase:
    """Read a case's image, lobes and maps from its folder. The exam itself is not needed."""
    folder, said = _find_entry(study, name).folder, list[str]()
    with holding(folder, wait_seconds=60):
        check_locks(folder, said.append)
        entry = _find_entry(study, name)
        opened = OpenCase(entry, _digest_state(folder), None, tuple(said))
        # The folder may hold an earlier exam of this name, which must not be shown as this one.
        if not (entry.stored and has_image(folder, entry.stored)):
            return opened
        try:
            return replace(opened, analysis=read_folder(folder))
        except InputError as error:
            entry = replace(entry, failure=str(error))
            return replace(opened, entry=entry, analysis=read_folder(folder, lobes=False))


def accept(
    opened: OpenCase,
    reader: str,
    labels: Volume | Analysis | None = None,
    anatomy: Anatomy | None = None,
) -> OpenCase:
    """Save any correction, mark the case as reviewed, and update the study's tables.

    `labels` are corrected lobes, or the case's analysis with whatever the reader changed in it.
    """
    if not reader.strip():
        raise InputError("Enter the reader's name first.")
    analysis = _correct(opened, labels, anatomy)
    if not analysis.is_segmented:
        raise InputError("This case has no lobes. Draw them, or exclude the case.")
    return _save(opened, _signed(analysis, reader.strip()), reader)


def save_draft(
    opened: OpenCase,
    reader: str,
    labels: Volume | Analysis | None = None,
    anatomy: Anatomy | None = None,
) -> OpenCase:
    """Save a correction that is not accepted yet. Unchanged or empty lobes change nothing."""
    if labels is None:
        return opened
    old, new = _get_analysis(opened), _correct(opened, labels, anatomy)
    if not new.is_segmented or (new.review == old.review and _has_same_lobes(new, old)):
        return opened
    return _save(opened, _signed(new, ""), reader)


def exclude(opened: OpenCase, reader: str, reason: str) -> OpenCase:
    """Take a case's numbers out of the study, or with an empty `reason` bring them back."""
    entry = opened.entry
    if entry.case.excluded and not reason.strip():
        raise InputError("The study's list excludes this case. Change the list, and run the batch.")
    with _changing(opened):
        stored = _find_entry(entry.output, entry.case.name).stored
        if not stored and read_manifest(entry.folder):
            raise InputError("This case's folder holds an earlier exam. Exclude it in the list.")
        stored = stored or Manifest(facts=ExamFacts(entry.source))
        review = replace(stored.review, excluded=reason.strip(), excluded_by=reader.strip())
        replace(stored, review=review).write(entry.folder / MANIFEST)
        opened = _refresh(opened, opened.analysis and replace(opened.analysis, review=review))
    return _update_tables(opened)


def declare_anatomy(
    opened: OpenCase, reader: str, declared: Declared, progress: ProgressCallback | None = None
) -> OpenCase:
    """Divide the lungs again for this anatomy, which then overrules the list's for this case.

    A lung mask that was given or corrected is kept, and so is a copy of corrected lobes.
    """
    old = _get_analysis(opened)
    request = replace(old.request, models=study_models(opened.entry.output))
    review, made_from = replace(old.review, declared=declared), {**old.made_from, "declared": ""}
    new = analyse(None, request, replace(old, review=review, made_from=made_from), progress)
    return _save(opened, new, reader)


def study_models(study: Path) -> tuple[Path, ...]:
    """Return the model folders that the study's last batch was given."""
    return tuple(map(Path, read_study(study).get("models", ())))


def find_last_visit(opened: OpenCase) -> Case | None:
    """Find the subject's visit before this one. None if there is none, or none for sure."""
    earlier, _, is_known = _other_visits(opened.entry)
    return earlier[0].case if earlier and is_known else None


def read_case_exam(opened: OpenCase) -> Exam:
    """Read the exam that a case was made from, at the frames of its lobes."""
    entry = opened.entry
    path, facts = read_paths(entry.output).get(entry.case.name), entry.stored and entry.stored.facts
    if not (path and facts and path.exists()):
        raise InputError("The exam's own files are out of reach. Connect their drive.")
    # Any of its images tells it from the other series and visits in its folder.
    images = facts.find_dicom_images(files_of(path))
    exam = read_exam(path, frames=facts.frames, containing=images[0].path if images else None)
    if {*digest_pixels(exam)}.isdisjoint(facts.pixels):
        raise InputError("The exam's files have changed since the batch. Run the batch again.")
    return exam


def earlier_fissures(opened: OpenCase) -> tuple[Volume, str] | None:
    """Divide this case's lungs as at the subject's nearest reviewed visit, the earlier first.

    Returns the lobes and that visit, or None if no reviewed visit has like lungs. Nothing is saved.
    """
    result, own = opened.result, opened.entry.numbers
    if result is None or not result.anatomy.has_lobes or (own and not own.is_covered_whole):
        return None
    earlier, later, _ = _other_visits(opened.entry)
    for entry in (*earlier, *later):
        if entry.counted and entry.reviewed and entry.counted.is_covered_whole:
            other = open_case(entry.output, entry.case.name).result
            if other and other.reviewed and other.anatomy == result.anatomy:
                labels = carry_fissures(other.labels, result.labels, result.anatomy)
                if labels is not None:
                    return labels, entry.case.visit
    return None


def _other_visits(own: Entry) -> tuple[list[Entry], list[Entry], bool]:
    """List the earlier and the later visits that count, nearest first, and whether that is sure."""
    listed = [each for each in read_index(own.output) if each["subject"] == own.case.subject]
    others = [make_entry(own.output, each) for each in listed if each["name"] != own.case.name]
    visits, is_known = sort_visits([own, *(entry for entry in others if entry.counted)])
    place = [entry.case.name for entry in visits].index(own.case.name)
    return visits[:place][::-1], visits[place + 1 :], is_known


def _find_entry(study: Path, name: str) -> Entry:
    listed = next((each for each in read_index(study) if each["name"] == name), None)
    if listed is None:
        raise InputError(f"The study no longer has the case {name}. Open the study again.")
    return make_entry(study, listed)


def _get_analysis(opened: OpenCase) -> Analysis:
    if opened.analysis is None:
        raise InputError(f"This case has no image: {opened.entry.failure}")
    return opened.analysis


def _correct(
    opened: OpenCase, labels: Volume | Analysis | None, anatomy: Anatomy | None
) -> Analysis:
    """Return the case's analysis with a reader's changes. The study's rule and maps stay."""
    old = _get_analysis(opened)
    if not isinstance(labels, Analysis):
        return old.with_lobes(labels or old.segmentation.labels, anatomy)
    if not is_same_image(labels.image, old.image):
        raise InputError("These lobes are of another exam, so they were not saved in this case.")
    review = replace(
        old.review, declared=labels.review.declared, skip_slices=labels.review.skip_slices
    )
    if labels.declared != old.declared:
        review = replace(review, declared=labels.declared)
    made_from = {**old.made_from, "declared": labels.made_from.get("declared", "")}
    return replace(old, segmentation=labels.segmentation, review=review, made_from=made_from)


def _has_same_lobes(one: Analysis, other: Analysis) -> bool:
    a, b = one.segmentation, other.segmentation
    same_opacities = a.standing_findings == b.standing_findings
    return a.anatomy == b.anatomy and same_opacities and is_same_image(a.labels, b.labels)


def _signed(analysis: Analysis, reader: str) -> Analysis:
    lobes = replace(analysis.segmentation, reviewed=bool(reader), reader=reader, inputs=())
    return replace(analysis, segmentation=lobes)


def _save(opened: OpenCase, new: Analysis, reader: str) -> OpenCase:
    entry, old, said = opened.entry, _get_analysis(opened), list[str]()
    is_drawn = new.segmentation.edited and not _has_same_lobes(new, old)
    # Work that this reader has not seen, or did not do, is not theirs to replace.
    is_theirs = old.is_segmented and old.segmentation.reader in ("", reader.strip())
    resolved = (entry.failure or old.review.resolved) if entry.reached else ""
    new = replace(new, review=replace(new.review, resolved=resolved))
    with _changing(opened, new.segmentation.labels if is_drawn else None):
        own_draft = is_theirs and new.review.declared == old.review.declared
        write_folder(new, entry.folder, None, said.append, own_draft=own_draft)
        opened = _refresh(opened, new)
    return _update_tables(opened, *said)


@contextmanager
def _changing(opened: OpenCase, unsaved: Volume | None = None) -> Iterator[None]:
    """Hold a case's folder, provided that nobody has changed the case since it was opened."""
    folder = opened.entry.folder
    with holding(folder, wait_seconds=60):
        if not opened.is_current:
            who, kept = "Someone else", ""
            with suppress(InputError):
                who = _find_entry(opened.entry.output, opened.entry.case.name).reader or who
            if unsaved is not None:
                names = (folder / f"lobes-kept-{number}.nii.gz" for number in itertools.count(1))
                path = next(name for name in names if not name.exists())
                write_volume(unsaved, path, mark_for(_get_analysis(opened).image))
                kept = f" Your lobes were kept as {path.name} in the case's folder."
            raise ChangedMeanwhile(
                f"{who} has changed {opened.entry.case.name} since you opened it. "
                f"Open it again.{kept}"
            )
        yield


def _digest_state(folder: Path) -> str:
    stored = read_manifest(folder) or Manifest()
    reader = stored.numbers and stored.numbers.reader
    about = stored.facts.source, stored.review.to_record(), stored.request.to_record()
    return fingerprint(hash_lobes(folder), *about, stored.made_from, reader)


def _refresh(opened: OpenCase, analysis: Analysis | None) -> OpenCase:
    entry = _find_entry(opened.entry.output, opened.entry.case.name)
    return OpenCase(entry, _digest_state(entry.folder), analysis)


def _update_tables(opened: OpenCase, *messages: str) -> OpenCase:
    said = [*messages]
    try:
        write_tables(opened.entry.output, said.append)
    except (InputError, OSError) as error:
        said.append(f"The case was saved, but the study's tables were not updated. {error}")
    return replace(opened, messages=tuple(said))
