"""The ways in which an analysis gets its lobes: by segmenting, as given, or by dividing again."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from lobemr.analysis.request import Request
from lobemr.anatomy.anatomy import Anatomy, Declared
from lobemr.anatomy.flat_pictures import is_coronal_picture
from lobemr.anatomy.sides import has_two_lungs
from lobemr.anatomy.structures import LUNG_OF
from lobemr.errors import InputError
from lobemr.exams.assembly import with_frames
from lobemr.exams.exam import Exam
from lobemr.functional.stack_planes import with_frames_that_fit
from lobemr.images.orientation import reorient
from lobemr.images.resample import resample
from lobemr.images.volume import Volume
from lobemr.jobs.background import ProgressCallback
from lobemr.labels.image_tie import digest_image
from lobemr.labels.label_maps import read_lung_mask
from lobemr.labels.sidecar import find_record
from lobemr.results.flags import Flag, find_exam_flags
from lobemr.results.result import Result
from lobemr.results.stored_results import check_lies_on, put_on_exam, read_result
from lobemr.segmentation.masks_given import check_mask, given_sides
from lobemr.segmentation.segment import segment


def segment_exam(
    exam: Exam, request: Request, declared: Declared, progress: ProgressCallback
) -> Result:
    """Segment an exam. With a lung mask, that is at the frames which the mask fits."""
    mask = request.lung_mask
    if isinstance(mask, Path):
        mask = read_lung_mask(mask)
    if mask and request.frames is None:
        exam = with_frames_that_fit(exam, check_mask(mask))
    if mask and not _can_show_lobes(exam):
        return _lungs_of_mask(mask, exam, declared)
    return _segment(exam, mask, request, declared, progress)


def take_given_lobes(exam: Exam, request: Request, declared: Declared) -> Result:
    """Put the request's lobes on the exam, at the frames that they were made on."""
    lobes, file = request.lobes, None
    if isinstance(lobes, Path):
        lobes = read_lobes(file := lobes, declared)
    assert lobes is not None
    if request.frames is None and lobes.frames is None:
        exam = with_frames_that_fit(exam, lobes.labels)
    elif request.frames is None:
        exam = with_frames(exam, lobes.frames)
    elif lobes.frames not in (None, exam.frames):
        raise InputError(
            "The lobes were made on other frames than those asked for. Leave out --frame."
        )
    if not (lobes.image and digest_image(lobes.image) == digest_image(exam.stack)):
        check_lies_on(lobes.labels, exam.stack, file, other_images=True)
    notes = tuple(dict.fromkeys((*lobes.notes, *exam.notes)))
    return _with_flags(replace(put_on_exam(lobes, exam), notes=notes), find_exam_flags(exam))


def read_lobes(path: Path, declared: Declared) -> Result:
    """Read lobes with their record. Without one, a person or another program drew them."""
    result = read_result(path, declared=declared)
    return result if find_record(path) else replace(result, edited=True)


def divide_again(
    old: Result,
    exam_flags: tuple[Flag, ...],
    request: Request,
    declared: Declared,
    progress: ProgressCallback,
) -> Result:
    """Segment the same image for another anatomy, keeping a given or corrected lung mask."""
    assert old.image is not None
    mask = None
    if (old.edited or old.lung_mask_given) and old.labels.voxels.any():
        lungs = [p.label for p in old.structures if LUNG_OF.get(p, p).key in declared.absent]
        mask = old.labels.with_voxels(old.labels.voxels * ~np.isin(old.labels.voxels, lungs))
    request = replace(request, lung_only=not old.anatomy.has_lobes)
    new = _segment(old.image, mask, request, declared, progress)
    of_exam = {key: getattr(old, key) for key in ("frames", "sources", "notes", "edited")}
    return _with_flags(replace(new, **of_exam), exam_flags)


def _segment(
    exam: Exam | Volume,
    mask: Volume | None,
    request: Request,
    declared: Declared,
    progress: ProgressCallback,
) -> Result:
    return segment(
        exam,
        lung_mask=mask,
        lung_only=request.lung_only,
        situs=declared.situs or "auto",
        absent=declared.absent,
        models=request.models,
        progress=progress,
    )


def _with_flags(result: Result, exam_flags: tuple[Flag, ...]) -> Result:
    return replace(result, findings=tuple(dict.fromkeys((*result.findings, *exam_flags))))


def _can_show_lobes(exam: Exam) -> bool:
    """Tell whether the exam is a stack, or one coronal slice."""
    if len(exam.films) > 1:
        return True
    coronal = reorient(exam.stack)
    return coronal.grid.shape[0] == 1 or is_coronal_picture(coronal)


def _lungs_of_mask(mask: Volume, exam: Exam, declared: Declared) -> Result:
    inside = resample(mask, exam.stack.grid, linear=False)
    if not inside.voxels.any():
        raise InputError("The lung mask misses the image. Choose the mask that was made for it.")
    coronal = reorient(exam.stack)
    if coronal.grid.shape[2] > 1 and has_two_lungs(inside):
        labels, anatomy = coronal.with_voxels(given_sides(mask, coronal)), Anatomy(parts="lungs")
    else:
        labels = inside.with_voxels((inside.voxels != 0).view(np.uint8))
        anatomy = Anatomy(parts="lung")
    lungs = Result(labels, declared.apply_to(anatomy), notes=exam.notes, lung_mask_given=True)
    return put_on_exam(lungs, exam)
