"""`analyse`: the one way from an exam to its analysis. It redoes only what has changed."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

import SimpleITK as sitk

from lobemr.analysis.analysis import (
    Analysis,
    agrees,
    check_anatomy,
    describe_declared,
    digest_lung,
    no_lobes,
)
from lobemr.analysis.decisions import Review
from lobemr.analysis.facts import ExamFacts, digest_stack, fingerprint, is_same_image
from lobemr.analysis.lobes_step import divide_again, segment_exam, take_given_lobes
from lobemr.analysis.other_maps import OtherMap, read_other_map
from lobemr.analysis.request import Request
from lobemr.datasets.cases import Case, digest_files, hide_paths
from lobemr.errors import InputError
from lobemr.exams.assembly import with_frames
from lobemr.exams.exam import Exam
from lobemr.exams.reading import read_exam
from lobemr.functional.exam_maps import FunctionMaps, check_film, compute_maps, is_long_film
from lobemr.functional.slice_rhythms import FEWEST_FRAMES
from lobemr.images.volume import Volume
from lobemr.jobs.background import ProgressCallback
from lobemr.results.result import Result
from lobemr.results.stored_results import put_on_exam
from lobemr.segmentation.models import Models, load_models
from lobemr.segmentation.segment import as_exam
from lobemr.version import VERSION

ExamInput: TypeAlias = Path | Exam | Volume | sitk.Image
Digest = Callable[..., str]


class NotSegmented(InputError):
    """The exam was read, but gave no lobes. A reader can still draw them on `analysis`."""

    analysis: Analysis


class OtherExam(InputError):
    """The previous analysis holds a reader's work, and is of another exam."""

    def __init__(self) -> None:
        super().__init__(
            "The lobes in this case's folder were edited or reviewed, and not for the exam as it "
            "is now. They were left as they are. Move the folder away to have it analysed again."
        )


def analyse(
    exam: ExamInput | None,
    request: Request | None = None,
    previous: Analysis | None = None,
    progress: ProgressCallback | None = None,
    *,
    source: str = "",
) -> Analysis:
    """Take an exam to its lobes and maps. Nothing is written.

    What still holds of `previous` is taken over, and a reader's work in it always is. With no
    `exam`, all that needs no frames is done from `previous`; with no `request`, that is its own.
    `source` is what `digest_source` gives for the exam's files, if that is known already.
    """
    request = request or (previous.request if previous else Request())
    if isinstance(exam, Path):
        source = source or digest_source(exam, request)
    return _Steps(exam, request, source, progress or (lambda share, step: None)).run(previous)


def digest_source(path: Path, request: Request, digest: Digest = digest_files) -> str:
    """Hash the content of an exam, and the choice within it. Empty if it is out of reach."""
    content = digest(path, request.files)
    return content and fingerprint(content, request.frames, request.series)


def describe_inputs(
    request: Request, review: Review, source: str, digest: Digest = digest_files
) -> dict[str, str]:
    """Return `Analysis.made_from` as it will be, for each step that the request speaks of."""

    def content(given: object) -> object:
        if isinstance(given, Volume):
            return digest_stack(given)
        return digest(given) if isinstance(given, Path) else given

    inputs = {"declared": describe_declared(review.declared or request.declared)}
    if source:
        inputs["exam"] = fingerprint(source, VERSION)
    if request.lobes is not None:
        lobes = request.lobes.labels if isinstance(request.lobes, Result) else request.lobes
        inputs["lobes"] = f"given {content(lobes)}"
    elif not request.keep_lobes:
        hashes = sorted(_load(request.models).hashes.items())
        inputs["lobes"] = fingerprint(
            content(request.lung_mask), request.lung_only, hashes, VERSION
        )
    if request.function:
        inputs["maps"] = fingerprint(replace(request.function, skip_slices=()), VERSION)
    for name, other in (request.other_maps or {}).items():
        inputs[f"map {name}"] = fingerprint(*map(content, vars(other).values()), VERSION)
    return inputs


def _load(models: Models | tuple[Path, ...]) -> Models:
    return models if isinstance(models, Models) else load_models(models)


class _Steps:
    def __init__(
        self, given: ExamInput | None, request: Request, source: str, progress: ProgressCallback
    ) -> None:
        self.given, self.request, self.source, self.progress = given, request, source, progress

    @cached_property
    def exam(self) -> Exam:
        given, request = self.given, self.request
        if given is None:
            raise InputError("This needs the exam's own images. Open the exam, and try again.")
        self.progress(0, "Reading the exam")
        if isinstance(given, Path):
            return read_exam(
                given, frames=request.frames, series=request.series, files=request.files
            )
        exam = as_exam(given, request.frames, request.series)
        return exam if request.frames is None else with_frames(exam, request.frames)

    def run(self, previous: Analysis | None) -> Analysis:
        asked = self.request
        if asked.needs_maps and asked.function and self.given is not None:
            check_film(self.exam, asked.function)
        if asked.lobes is None and not asked.keep_lobes:
            self.request = replace(asked, models=_load(asked.models))
        previous, review = self._recognise(previous)
        before = dict(previous.made_from) if previous else {}
        inputs = describe_inputs(self.request, review, self.source)
        changed = {step for step in inputs if inputs[step] != before.get(step)}
        # Lobes that come with no history were made for the anatomy that they have.
        declared = review.declared or asked.declared
        if (
            previous
            and "declared" not in before
            and agrees(declared, previous.segmentation.anatomy)
        ):
            changed.remove("declared")

        lobes, is_new = self._find_lobes(previous, review, changed)
        # Where the lung mask has changed, the maps must not depend on the order of the edits.
        lung = digest_lung(lobes.labels)
        is_outdated = "exam" in changed or lung != before.get("lung")
        if previous and is_new:
            # New fissures in the same lungs, on the same frames, leave the maps as they are.
            is_new = is_outdated or lobes.frames != previous.segmentation.frames
        renew = self.given is not None and (is_outdated or is_new)
        made_from, kept = before | inputs, asked.fulfilled()
        if asked.function and (renew or (self.given is not None and "maps" in changed)):
            (maps, no_maps), made_from["mapped by"] = self._map(lobes), VERSION
        elif previous and not (is_new or "exam" in changed):
            maps, no_maps = previous.computed_maps, previous.no_maps
            made_from["maps"] = before.get("maps", "")
            kept = self._keep_settings(kept, previous)
        else:
            maps, no_maps, made_from["maps"] = None, "", ""
        if self.given is not None and (asked.function or not maps):
            made_from["lung"] = lung
        others = self._read_other_maps(previous, lobes, changed, renew)

        facts, exam = previous.facts if previous else ExamFacts(), None
        if "exam" in vars(self):
            exam = with_frames(self.exam, lobes.frames) if lobes.frames else self.exam
            facts = ExamFacts.of(exam, self.source or facts.source)
            files = (self.given, asked.lobes, asked.lung_mask)
            paths = tuple(file for file in files if isinstance(file, Path))
            lobes = replace(lobes, sources=exam.sources, inputs=(*lobes.inputs, *paths))
        exam = exam if isinstance(self.given, Path) else None
        return Analysis(lobes, facts, kept, review, maps, no_maps, others, made_from, exam)

    def _recognise(self, previous: Analysis | None) -> tuple[Analysis | None, Review]:
        """Return `previous` if it shows this exam's image, and the review if it is this exam's."""
        if previous is None:
            return None, Review()
        if self.given is None or previous.made_from.get("exam") == fingerprint(
            self.source, VERSION
        ):
            return previous, previous.review
        exam, frames = self.exam, previous.segmentation.frames
        fits = frames and len(frames) == len(exam.films)
        if frames and fits and all(map(int.__lt__, frames, exam.frame_counts)):
            exam = exam if self.request.frames is not None else with_frames(exam, frames)
        if is_same_image(previous.image, exam.stack):
            lobes = put_on_exam(previous.segmentation, exam)
            return replace(previous, segmentation=lobes), previous.review
        is_same = previous.facts.is_same_exam(ExamFacts.of(self.exam, self.source))
        if previous.holds_correction or (previous.review.holds_work and not is_same):
            raise OtherExam
        return None, previous.review if is_same else Review()

    def _find_lobes(
        self, previous: Analysis | None, review: Review, changed: set[str]
    ) -> tuple[Result, bool]:
        """Return the lobes, and whether they may lie on other frames than the previous ones."""
        request, declared = self.request, review.declared or self.request.declared

        def progress(share: float, step: str) -> None:
            self.progress(0.15 + 0.2 * share, step)

        if request.lobes is not None and not (
            previous and previous.is_segmented and "lobes" not in changed
        ):
            return take_given_lobes(self.exam, request, declared), True
        if previous and (request.keep_lobes or self.given is None):
            old = previous.segmentation
            if "declared" in changed or "lobes" in changed or not previous.is_segmented:
                return divide_again(old, previous.facts.flags, request, declared, progress), False
            return old, False
        if previous and (previous.holds_correction or request.lobes is not None):
            # A list does not overrule what a person drew.
            anatomy = declared.apply_to(previous.segmentation.anatomy)
            check_anatomy(previous.segmentation.labels, anatomy)
            return replace(previous.segmentation, anatomy=anatomy), False
        if previous and previous.is_segmented and not changed & {"exam", "lobes", "declared"}:
            return previous.segmentation, False
        exam = self.exam
        try:
            return segment_exam(exam, request, declared, progress), True
        except InputError as error:
            refusal = NotSegmented(str(error))
            facts = ExamFacts.of(exam, self.source)
            refusal.analysis = Analysis(
                no_lobes(exam.stack, facts), facts, request.fulfilled(), review
            )
            raise refusal from error

    def _map(self, lobes: Result) -> tuple[FunctionMaps | None, str]:
        """Register and map a time series. Where that is refused, return the reason."""
        request, exam = self.request, self.exam
        assert request.function is not None
        if not (is_long_film(exam) or request.needs_maps):
            reason = f"No maps: they need at least {FEWEST_FRAMES} frames of each slice."
            return None, reason * exam.is_time_series
        try:
            check_film(exam, request.function)
            maps = compute_maps(
                with_frames(exam, lobes.frames),
                lobes.labels,
                replace(request.function, skip_slices=()),
                lambda share, step: self.progress(0.35 + 0.6 * share, step),
            )
        except InputError as error:
            if request.needs_maps:
                raise
            path = self.given if isinstance(self.given, Path) else Path()
            return None, f"No maps: {hide_paths(str(error), Case('', path))}"
        return maps, ""

    def _keep_settings(self, request: Request, previous: Analysis) -> Request:
        """Return the request with the settings that the kept maps were made with."""
        old, new = previous.request.function, request.function
        if not (previous.computed_maps and old and new):
            return replace(request, function=old if previous.computed_maps else new)
        if replace(old, skip_slices=new.skip_slices) != new:
            raise InputError("Mapping with other settings needs the exam's own images. Open them.")
        return request

    def _read_other_maps(
        self, previous: Analysis | None, lobes: Result, changed: set[str], renew: bool
    ) -> Mapping[str, OtherMap]:
        old = previous.other_maps if previous else {}
        if self.request.other_maps is None:
            return old
        maps = {}
        for name, source in self.request.other_maps.items():
            if name in old and not (renew or f"map {name}" in changed):
                maps[name] = old[name]
                continue
            self.progress(0.95, f"Aligning the map {name}")
            try:
                maps[name] = read_other_map(source, lobes, name)
            except (InputError, OSError) as error:
                paths = {key: path for key, path in vars(source).items() if isinstance(path, Path)}
                cause = str(error).partition("\n")[0]
                maps[name] = OtherMap(problem=hide_paths(cause, Case("", Path(), maps=paths)))
        return maps
