"""Pointing a DICOM Segmentation at the images it was made from."""

import copy
from collections import defaultdict

from pydicom import Dataset

from lobemr.images.grid import Grid
from lobemr.results.dicom_sources import SourceImage


def replace_references(seg: Dataset, slices: dict[str, tuple[Grid, list[SourceImage]]]) -> None:
    """`slices` gives, for the UID that `seg` now refers to, the slice's grid and true sources."""
    # Frames may share one reference item, so read them all before changing any.
    derivations = [f.DerivationImageSequence[0] for f in seg.PerFrameFunctionalGroupsSequence]
    templates = [derivation.SourceImageSequence[0] for derivation in derivations]
    for derivation, template in zip(derivations, templates, strict=True):
        plane, images = slices[template.ReferencedSOPInstanceUID]
        derivation.SourceImageSequence = [_for_frame(template, plane, image) for image in images]

    by_series: dict[str, dict[str, Dataset]] = defaultdict(dict)
    for _, images in slices.values():
        for image in images:
            by_series[image.header.SeriesInstanceUID][image.header.SOPInstanceUID] = image.header
    seg.SourceImageSequence, seg.ReferencedSeriesSequence = [], []
    for series_uid, headers in by_series.items():
        series = Dataset()
        series.SeriesInstanceUID = series_uid
        series.ReferencedInstanceSequence = [_instance(header) for header in headers.values()]
        seg.ReferencedSeriesSequence.append(series)
        seg.SourceImageSequence.extend(_instance(header) for header in headers.values())


def _for_frame(template: Dataset, plane: Grid, image: SourceImage) -> Dataset:
    reference = copy.deepcopy(template)
    reference.update(_instance(image.header))
    if image.frame_number is not None:
        reference.ReferencedFrameNumber = image.frame_number
    # The two differ in thickness, which says nothing of where their pixels are.
    as_thick = image.grid.affine.copy()
    as_thick[:, 0] = plane.affine[:, 0]
    preserved = plane.matches(Grid(image.grid.shape, as_thick))
    reference.SpatialLocationsPreserved = "YES" if preserved else "NO"
    return reference


def _instance(header: Dataset) -> Dataset:
    reference = Dataset()
    reference.ReferencedSOPClassUID = header.SOPClassUID
    reference.ReferencedSOPInstanceUID = header.SOPInstanceUID
    return reference
