"""A result as a label map, a .seg.nrrd, DICOM, a CSV table, an HTML page or a whole folder."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import slicer

from lobemr.datasets.batch_folder import IMAGE, LABELS, find_result
from lobemr.errors import InputError
from lobemr.functional.map_files import FUNCTION_FILES, MAPS_FILE, fill_function_files
from lobemr.images.grid import Grid
from lobemr.images.image_files import write_volume
from lobemr.images.resample import resample
from lobemr.images.volume import Volume
from lobemr.labels.sidecar import DICOM_SEG, record_path, split_ending
from lobemr.results.label_exports import check_dicom_export
from lobemr.results.lobe_table import write_lobe_table
from lobemr.results.result import Result
from lobemr.storage.locking import locked
from lobemr.storage.overwriting import check_writable, staged_tables
from lobemr.storage.staging import staged_files
from LungLobeMRLib.bridge.node_frames import count_frames, sequence_of
from LungLobeMRLib.bridge.segment_reading import labels_of
from LungLobeMRLib.bridge.transforms import linear_to_world
from LungLobeMRLib.bridge.volume_nodes import local_grid, move_volume, volume_of, world_grid
from LungLobeMRLib.logic.exam_nodes import (
    INPUTS,
    case_of,
    date_of,
    exam_of,
    referenced_nodes,
    stack_of,
)
from LungLobeMRLib.logic.exam_sources import dicom_images_of, opened_path
from LungLobeMRLib.logic.map_nodes import VENTILATION, has_maps, maps_of, summarize
from LungLobeMRLib.logic.map_numbers import describe_numbers
from LungLobeMRLib.logic.node_results import READ_FROM, result_of
from LungLobeMRLib.logic.opening import adopt_segmentation, loaded_file

_PAGE = "report.html"
_DICOM_MAPS = ("ventilation", "perfusion")


def export(
    node: slicer.vtkMRMLSegmentationNode,
    path: Path,
    *,
    overwrite: bool = False,
    reader: str = "",
    say: Callable[[str], None] = lambda _: None,
) -> None:
    """Write the segments as they are now, in the format that `path` ends in.

    `say` is told if an older table or page is kept under another name.
    """
    adopt_segmentation(node)
    result, ending = _result_to_save(node), split_ending(path)[1]
    if ending not in (".csv", ".html"):
        result = _on_dicom_images(node, result) if ending == DICOM_SEG else result
        # Lobes of unknown origin in the place of a result must not pass for the method's own.
        is_foreign = path.exists() and not result.model_hashes
        replace(result, edited=result.edited or is_foreign).save(path, overwrite=overwrite)
        return
    check_writable(path, result.inputs)
    with staged_tables([path], say) as staged:
        if ending == ".csv":
            write_lobe_table(result, staged[path], case_of(exam_of(node)))
        else:
            _write_page(node, result, staged[path], reader)


def export_folder(
    node: slicer.vtkMRMLSegmentationNode,
    folder: Path,
    *,
    reader: str = "",
    say: Callable[[str], None] = lambda _: None,
) -> None:
    """Write the image, lobes, maps, tables and page as `lobemr function` does, all or none.

    A folder that holds a result is refused, unless this result was opened from it or saved to it.
    """
    adopt_segmentation(node)
    older, result, stack = find_result(folder), _result_to_save(node), stack_of(node)
    is_own = older is not None and str(older.resolve()) == node.GetAttribute(READ_FROM)
    if not is_own and (older or (folder / MAPS_FILE).exists()):
        raise InputError("The folder holds another result. Choose an empty folder.")
    labels = older or folder / LABELS
    names = [_PAGE, *(FUNCTION_FILES if has_maps(node) else ())]
    names += [IMAGE] if stack and not (is_own and (folder / IMAGE).exists()) else []
    for name in names:
        check_writable(folder / name, result.inputs)
    record = record_path(labels)
    with (
        locked(folder),
        staged_files([record, labels]) as lobes,
        staged_tables([folder / name for name in names], say) as staged,
    ):
        paths = {path.name: scratch for path, scratch in staged.items()}
        _write_page(node, result, paths[_PAGE], reader)
        unmove = _to_maps(node)
        if has_maps(node):
            on_maps, summary = summarize(node, result)
            fill_function_files(maps_of(node), summary, on_maps, paths)
        if IMAGE in paths:
            write_volume(move_volume(volume_of(stack), unmove), paths[IMAGE])
        replace(
            result,
            labels=move_volume(result.labels, unmove),
            image=result.image and move_volume(result.image, unmove),
        ).write(lobes[labels], lobes[record])
    node.SetAttribute(READ_FROM, str(labels.resolve()))


def export_dicom(node: slicer.vtkMRMLSegmentationNode, folder: Path) -> None:
    """Write the lobes as a DICOM SEG, and any maps as Parametric Maps, for the exam's study."""
    result = _on_dicom_images(node, _result_to_save(node))
    names = ["lobes", *(_DICOM_MAPS if has_maps(node) else ())]
    paths = {name: folder / f"{name}{DICOM_SEG}" for name in names}
    if any(path.exists() for path in paths.values()):
        raise InputError("The folder holds an earlier DICOM export. Choose an empty folder.")
    record = record_path(paths["lobes"])
    with staged_files([record, *paths.values()]) as staged:
        result.write(staged[paths["lobes"]], staged[record])
        for name in names[1:]:
            # highdicom is slow to import, and older versions of Slicer lack it.
            from lobemr.functional.parametric_maps import write_parametric_map

            values = maps_of(node).within(name, result.labels)
            write_parametric_map(staged[paths[name]], name, values, result.source_frames)


def check_dicom_images(node: slicer.vtkMRMLSegmentationNode) -> None:
    """Refuse a result that no DICOM export can be made of."""
    stack = stack_of(node)
    check_dicom_export(dicom_images_of(stack) if stack else [])


def _result_to_save(node: slicer.vtkMRMLSegmentationNode) -> Result:
    """Return the result with its input files, and with the image that its record is tied to."""
    stack = stack_of(node)
    image = volume_of(stack) if stack and count_frames(stack) == 1 else None
    return replace(result_of(node), inputs=_input_files(node), image=image)


def _write_page(
    node: slicer.vtkMRMLSegmentationNode, result: Result, path: Path, reader: str
) -> None:
    # matplotlib is slow to import, and may have been installed just now.
    from lobemr.functional.function_page import write_function_page
    from lobemr.results.page import write_exam_page

    exam, stack = exam_of(node), stack_of(node)
    numbers = describe_numbers(node, result, _to_maps(node))
    case, date, reader = case_of(exam), date_of(exam), result.reader or reader
    if has_maps(node):
        labels, summary = summarize(node, result)
        write_function_page(
            path,
            replace(result, labels=labels),
            maps_of(node),
            summary,
            case=case,
            date=date,
            reader=reader,
            numbers=numbers,
        )
    else:
        image = stack and resample(volume_of(stack), result.labels.grid, linear=True)
        write_exam_page(
            replace(result, image=image), path, case, date=date, reader=reader, numbers=numbers
        )


def _to_maps(node: slicer.vtkMRMLSegmentationNode) -> np.ndarray:
    """Return the matrix that takes back any move of the exam since its maps were computed."""
    if not has_maps(node):
        return np.eye(4)
    return maps_of(node).grid.affine @ np.linalg.inv(
        world_grid(node.GetNodeReference(VENTILATION)).affine
    )


def _on_dicom_images(node: slicer.vtkMRMLSegmentationNode, result: Result) -> Result:
    """Put the result in its DICOM images' coordinates, without a transform that moves both."""
    check_dicom_images(node)
    stack = stack_of(node)
    voxels = labels_of(node, world_grid(stack)).voxels
    grid = world_grid(stack) if linear_to_world(stack) is None else local_grid(stack)
    image = result.image and Volume(result.image.voxels, grid)
    result = replace(
        result, labels=Volume(voxels, grid), image=image, sources=tuple(dicom_images_of(stack))
    )

    from lobemr.results.derived_dicom import _read_sources

    if not _lies_on(grid, [image.grid for image in _read_sources(result.source_frames)]):
        raise InputError(
            "The volume was moved or resampled after loading, so a DICOM export would not lie on "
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
    """List the files that the result was made from, which no export may replace."""
    files: list[Path | None] = []
    for given in filter(None, [*referenced_nodes(node, INPUTS), stack_of(node)]):
        read_from = given.GetAttribute(READ_FROM)
        files += [
            loaded_file(sequence_of(given) or given),
            opened_path(given),
            Path(read_from) if read_from else None,
        ]
    return tuple(filter(None, files))
