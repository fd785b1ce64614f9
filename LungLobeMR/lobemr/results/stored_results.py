"""Reading a result from disk, and checking that it belongs to an exam."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from lobemr.anatomy.anatomy import NOTHING_DECLARED, Declared
from lobemr.anatomy.sides import has_two_lungs
from lobemr.errors import InputError
from lobemr.exams.exam import Exam
from lobemr.images.resample import resample
from lobemr.images.volume import Volume
from lobemr.labels.image_tie import continues_outline, digest_image, read_mark
from lobemr.labels.label_mapping import UNSTATED, LabelMapping
from lobemr.labels.label_maps import read_labels
from lobemr.labels.sidecar import describes, find_record
from lobemr.results.result import Result

# The share of an outline that must be brighter outside than inside, by the reach in mm each way.
# A longer reach forgives a coarse outline, but a stranger's too, so it must fit better.
_LEAST_FIT = {4: 0.78, 8: 0.85, 12: 0.88}
# Added for labels from another grid, and for those that are unlike the result they replace.
_STRICTER = 0.04
_WAY_OUT = (
    "Give the labels that were made for this exam and these frames. If they do belong to it, move "
    "the file away, and put it back with 'lobemr segment EXAM --lobes MOVED -o FILE'."
)


def read_result(
    path: Path, mapping: LabelMapping = UNSTATED, declared: Declared = NOTHING_DECLARED
) -> Result:
    """Read any segmentation with its record. If it has changed since, it is edited, not reviewed.

    Without a record nothing is known of it, and `edited` is False: see `sidecar.is_edited`.
    """
    labels, anatomy = read_labels(path, mapping, declared)
    record = find_record(path)
    result = replace(Result.from_record(labels, anatomy, record or {}), inputs=(path,))
    if record and not describes(record, path):
        return replace(result, edited=True, reviewed=False, reader="")
    return result


def check_lies_on(
    labels: Volume, stack: Volume, file: Path | None = None, *, other_images: bool = False
) -> None:
    """Refuse labels that were made for another exam. `file` is where they were read from.

    Its record and header may tell which image they were made on. With `other_images`, another
    image than `stack` will do if they fit. Where nothing tells, they must follow the image's edges.
    """
    check_in_view(labels, stack)
    record, digest = (file and find_record(file)) or {}, digest_image(stack)
    recorded_here = record.get("image_digest") == digest
    if file and recorded_here and describes(record, file):
        return
    to_stack = np.linalg.inv(stack.grid.affine) @ labels.grid.affine
    same_voxels = np.allclose(to_stack, np.rint(to_stack), atol=0.05)
    named = {record.get("image_digest"), file and read_mark(file)} - {None, digest}
    if not _shows_edges(stack):
        fits, cause = same_voxels, "it has another grid"
    elif named and not other_images:
        fits, cause = False, "it was made on another image"
    else:
        extra = _STRICTER if recorded_here or not same_voxels else 0
        lung = resample(labels, stack.grid, linear=False).voxels > 0
        fits = (recorded_here and continues_outline(record, labels, stack)) or any(
            _fit_outline(lung, stack, mm) >= least + extra for mm, least in _LEAST_FIT.items()
        )
        cause = "its border is not that of the lungs in the image"
    if not fits:
        raise InputError(f"The label map does not lie on this exam: {cause}. {_WAY_OUT}")


def check_in_view(labels: Volume, stack: Volume) -> None:
    """Refuse labels of which over a tenth lies outside the image's field of view."""
    inside = np.count_nonzero(resample(labels, stack.grid, linear=False).voxels)
    if inside * stack.grid.voxel_ml < 0.9 * np.count_nonzero(labels.voxels) * labels.grid.voxel_ml:
        raise InputError(
            "The label map does not lie on this exam: it reaches beyond the field of view. "
            "Give the labels that were made for this exam."
        )


def put_on_exam(result: Result, exam: Exam) -> Result:
    """Return lobes that are known to belong to an exam, on its grid and with its frames."""
    return replace(
        result,
        labels=resample(result.labels, exam.stack.grid, linear=False),
        opacities=result.opacities and resample(result.opacities, exam.stack.grid, linear=False),
        image=exam.stack,
        frames=exam.frames if exam.is_time_series else None,
        sources=exam.sources,
    )


def _shows_edges(stack: Volume) -> bool:
    """Tell whether an image is more than blank or noise, in which neighbours are unrelated."""
    rows = np.nan_to_num(stack.voxels).swapaxes(int(np.argmax(stack.grid.shape)), 2)
    return bool(np.diff(rows.astype(np.float32)).var() < rows.var())


def _fit_outline(lung: np.ndarray, stack: Volume, reach_mm: int) -> float:
    """Measure the share of the outline, within slices, that is brighter outside than inside.

    The better side of the chest counts, as a consolidated lung has no such edge.
    """
    rises, places = [], []
    for axis in {0, 1, 2} - {stack.grid.slice_axis}:
        step = np.eye(3, dtype=int)[axis]
        reach = max(reach_mm // 4, round(reach_mm / stack.grid.spacing[axis]))
        at = np.argwhere(np.diff(lung, axis=axis))
        before, after = (
            stack.voxels[*np.clip(at + n * step, 0, np.subtract(lung.shape, 1)).T].astype(float)
            for n in (1 - reach, reach)
        )
        rises.append(np.where(lung[*at.T], after - before, before - after))
        places.append(stack.grid.to_ras(at)[:, 0])
    rise, rightward = np.concatenate(rises), np.concatenate(places)
    sides = [rise]
    if rise.size and has_two_lungs(stack.with_voxels(lung)):
        on_right = rightward > (rightward.min() + rightward.max()) / 2
        sides = [rise[on_right], rise[~on_right]]
    return max(float(np.sum(side > 0) + 1) / float(np.sum(np.abs(side) > 0) + 1) for side in sides)
