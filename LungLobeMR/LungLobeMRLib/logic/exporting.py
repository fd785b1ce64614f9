"""A result as a label map, a .seg.nrrd, a DICOM SEG, a CSV table or an HTML page."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import slicer

from lobemr.errors import InputError
from lobemr.images.grid import Grid
from lobemr.images.resample import resample
from lobemr.images.volume import Volume
from lobemr.labels.sidecar import DICOM_SEG, split_ending
from lobemr.results.label_exports import check_dicom_export
from lobemr.results.lobe_table import write_lobe_table
from lobemr.results.page import write_exam_page
from lobemr.results.result import Result
from lobemr.storage.overwriting import staged_tables
from LungLobeMRLib.bridge.dicom_database import file_of, instances_of
from LungLobeMRLib.bridge.node_frames import sequence_of
from LungLobeMRLib.bridge.segment_reading import labels_of
from LungLobeMRLib.bridge.transforms import linear_to_world
from LungLobeMRLib.bridge.volume_nodes import local_grid, volume_of, world_grid
from LungLobeMRLib.logic.node_results import INPUTS, referenced_nodes, result_of, stack_of


def export(node: slicer.vtkMRMLSegmentationNode, path: Path, *, overwrite: bool = False) -> None:
    """Write the segments as they are now, in the format that `path` ends in."""
    result, stack = replace(result_of(node), inputs=_input_files(node)), stack_of(node)
    ending = split_ending(path)[1]
    if ending == ".csv":
        with staged_tables([path]) as staged:
            write_lobe_table(result, staged[path])
    elif ending == ".html":
        image = stack and resample(volume_of(stack), result.labels.grid, linear=True)
        with staged_tables([path]) as staged:
            write_exam_page(replace(result, image=image), staged[path])
    elif ending == DICOM_SEG:
        _on_dicom_images(node, result).save(path, overwrite=overwrite)
    else:
        result.save(path, overwrite=overwrite)


def dicom_files(node: slicer.vtkMRMLSegmentationNode) -> tuple[Path, ...]:
    """Return the images that a DICOM SEG would refer to, or raise InputError."""
    stack = stack_of(node)
    files = [file_of(instance) for instance in instances_of(stack)] if stack else []
    check_dicom_export(files)
    if None in files:
        raise InputError(
            "The exam's images are not in Slicer's DICOM database. Import them again, or export "
            "as .seg.nrrd."
        )
    return tuple(file for file in files if file)


def _on_dicom_images(node: slicer.vtkMRMLSegmentationNode, result: Result) -> Result:
    """Put the result in its DICOM images' coordinates, without a transform that moves both."""
    files, stack = dicom_files(node), stack_of(node)
    voxels = labels_of(node, world_grid(stack)).voxels
    grid = world_grid(stack) if linear_to_world(stack) is None else local_grid(stack)
    result = replace(result, labels=Volume(voxels, grid), sources=files)

    from lobemr.results.dicom_sources import read_sources

    if not _lies_on(grid, [image.grid for image in read_sources(result.source_frames)]):
        raise InputError(
            "The volume was moved or resampled after loading, so a DICOM SEG would not lie on "
            "its DICOM images. Export as .seg.nrrd instead."
        )
    return result


def _lies_on(grid: Grid, images: list[Grid]) -> bool:
    cosines = np.abs(grid.directions.T @ images[0].directions)
    corners = grid.to_indices(np.concatenate([image.corners() for image in images]))
    off_centre = (corners.min(axis=0) + corners.max(axis=0) + 1 - grid.shape) / 2
    # Evening out the spacing of slices may add part of a voxel at one end.
    slack = 0.05 if len(images) == grid.shape[0] else 1
    return bool(cosines.max(axis=0).min() > 0.9999 and (np.abs(off_centre) < [slack, 1, 1]).all())


def _input_files(node: slicer.vtkMRMLSegmentationNode) -> tuple[Path, ...]:
    nodes = [*referenced_nodes(node, INPUTS), *filter(None, [stack_of(node)])]
    stores = [(sequence_of(given) or given).GetStorageNode() for given in nodes]
    return tuple(Path(store.GetFileName()) for store in stores if store and store.GetFileName())
