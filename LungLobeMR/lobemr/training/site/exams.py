"""Reading one of a site's exams with its labels, turned as the networks will see it."""

import hashlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lobemr.anatomy.flat_pictures import is_coronal_picture, is_head_first, stand_up
from lobemr.anatomy.structures import LOBES_OF
from lobemr.datasets.cases import Case
from lobemr.errors import InputError
from lobemr.exams.exam import Exam
from lobemr.exams.reading import read_exam
from lobemr.images.masks import centre_and_spread
from lobemr.images.orientation import reorient
from lobemr.images.resample import resample
from lobemr.images.volume import Volume
from lobemr.labels.label_maps import LabelMap, read_labels, read_lung_mask
from lobemr.labels.sidecar import find_record
from lobemr.segmentation.image_checks import check_image
from lobemr.segmentation.masks_given import given_sides
from lobemr.segmentation.upright import upright_grid
from lobemr.synthesis.pusterla.preparation import mirror_lobes, mirror_volume

_LEAST_ON_ITS_SIDE = 0.8
_MISNUMBERED = (
    "Its lobes do not lie where their numbers say. Number them 1 left upper, 2 left lower, "
    "3 right upper, 4 right middle, 5 right lower, and check the image's orientation."
)


class NoLobes(InputError):
    """The segmentation holds whole lungs only."""


class AbsentLobe(InputError):
    """A lobe was removed, which would teach a lobe network that it may not be there."""


class Labelled(NamedTuple):
    """An exam, upright and in coronal order. `labels` are lobes if asked for, else sides."""

    image: Volume
    labels: np.ndarray


@dataclass(frozen=True)
class SiteExam:
    """A checked exam. `digest` stands for the voxels of the image and of its labels."""

    case: Case
    digest: str
    with_lobes: bool

    def read(self) -> Labelled:
        return attach_labels(read_image(self.case), self.case, with_lobes=self.with_lobes)


def read_image(case: Case) -> Volume:
    """Read a case's image, in coronal order."""
    return check_image(reorient(read_site_exam(case).stack))


def read_site_exam(case: Case) -> Exam:
    """Read a case's exam: of a time series, the frames that were segmented."""
    if case.problem:
        raise InputError(case.problem)
    exam = read_exam(case.path, frames=case.frames, series=case.series, files=case.files)
    recorded = case.labels and (find_record(case.labels) or {}).get("frames")
    if exam.is_time_series and not case.frames and recorded and tuple(recorded) != exam.frames:
        exam = read_exam(case.path, frames=recorded, series=case.series, files=case.files)
    return exam


def attach_labels(image: Volume, case: Case, *, with_lobes: bool) -> Labelled:
    assert case.labels
    sides = image.with_voxels(given_sides(read_lung_mask(case.labels), image))
    labels = sides
    if with_lobes:
        labels, anatomy = _lobes_on(sides, case)
        if anatomy.situs == "inversus":
            # The networks learn the usual five lobes, and are shown this person's mirror image.
            image, labels = reorient(mirror_volume(image)), reorient(mirror_lobes(labels))
            sides = anatomy.sides(labels)
    if is_coronal_picture(image):
        head_first = is_head_first(sides)
        image, labels = (stand_up(volume, head_first=head_first) for volume in (image, labels))
    elif grid := upright_grid(image.grid):
        image = resample(image, grid, linear=True, outside=image.voxels.min())
        labels = resample(labels, grid, linear=False)
    if with_lobes:
        _check_order(labels.voxels)
    return Labelled(image, labels.voxels)


def digest_of(*volumes: Volume) -> str:
    digest = hashlib.sha256()
    for volume in volumes:
        digest.update(volume.voxels.tobytes())
        digest.update(np.rint(volume.grid.spacing * 100).tobytes())
    return digest.hexdigest()[:16]


def _lobes_on(sides: Volume, case: Case) -> LabelMap:
    assert case.labels
    lobes, anatomy = read_labels(case.labels, declared=case.declared)
    if not anatomy.has_lobes:
        raise NoLobes("Its segmentation holds whole lungs, not lobes.")
    if anatomy.absent:
        raise AbsentLobe(anatomy.describe())
    lobes = resample(lobes, sides.grid, linear=False)
    inside = lobes.voxels > 0
    agrees = anatomy.sides(lobes).voxels[inside] == sides.voxels[inside]
    if not inside.any() or agrees.mean() < _LEAST_ON_ITS_SIDE:
        raise InputError(_MISNUMBERED)
    return LabelMap(lobes, anatomy)


def _check_order(lobes: np.ndarray) -> None:
    for upper, *_, lower in LOBES_OF.values():
        masks = [lobes == lobe.label for lobe in (upper, lower)]
        if all(mask.any() for mask in masks):
            upper_row, lower_row = (centre_and_spread(mask, np.ones(3))[0][1] for mask in masks)
            if upper_row > lower_row:
                raise InputError(_MISNUMBERED)
