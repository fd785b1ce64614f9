"""Saving a result: its whole folder, or its lobes, table or report as one file."""

import itertools
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import slicer

from lobemr.analysis.analysis import Analysis
from lobemr.analysis.folder import read_manifest
from lobemr.analysis.reporting import write_reports
from lobemr.analysis.saving import save_analysis
from lobemr.datasets.batch_folder import LABELS, find_result
from lobemr.datasets.cases import to_folder_name
from lobemr.errors import InputError
from lobemr.labels.sidecar import DICOM_SEG, split_ending
from lobemr.results.label_exports import check_dicom_export
from lobemr.results.lobe_table import write_lobe_table
from lobemr.storage.overwriting import check_writable, staged_tables
from LungLobeMRLib.bridge.node_frames import sequence_of
from LungLobeMRLib.bridge.segment_reading import labels_of
from LungLobeMRLib.bridge.volume_nodes import move_volume
from LungLobeMRLib.logic.analysing import needs_mapping_again, start_mapping
from LungLobeMRLib.logic.derived_nodes import to_world
from LungLobeMRLib.logic.exam_nodes import INPUTS, case_of, exam_of, referenced_nodes, stack_of
from LungLobeMRLib.logic.exam_sources import dicom_images_of, loaded_file, opened_path
from LungLobeMRLib.logic.exam_state import state_of
from LungLobeMRLib.logic.node_analysis import analysis_of
from LungLobeMRLib.logic.opening import READ_FROM, adopt_segmentation

Say = Callable[[str], None]


def export(
    node: slicer.vtkMRMLSegmentationNode,
    path: Path,
    *,
    overwrite: bool = False,
    say: Say = lambda _: None,
) -> None:
    """Write the result as it is now, in the format that `path` ends in.

    `say` is told if an older table or report is kept under another name.
    """
    ending = split_ending(path)[1]
    is_report = ending in (".html", ".pdf")
    analysis = _to_save(node, dicom=ending == DICOM_SEG, mapped=is_report)
    lobes = analysis.segmentation
    if is_report or ending == ".csv":
        check_writable(path, lobes.inputs)
        with staged_tables([path], say) as staged, tempfile.TemporaryDirectory() as scratch:
            if is_report:
                write_reports(analysis, state_of(node).context, Path(scratch), dicom=False)
                shutil.copyfile(Path(scratch, f"report{ending}"), staged[path])
            else:
                write_lobe_table(lobes, staged[path], case_of(exam_of(node)))
        return
    if ending != DICOM_SEG:
        # A label map keeps its own grid, and lies where Slicer shows it.
        image = stack_of(node) and move_volume(analysis.image, to_world(node, analysis))
        lobes = replace(lobes, labels=labels_of(node), image=image)
    # Lobes of unknown origin in the place of a result must not pass for the method's own.
    is_foreign = path.exists() and not lobes.model_hashes
    replace(lobes, edited=lobes.edited or is_foreign).save(path, overwrite=overwrite)


def export_folder(
    node: slicer.vtkMRMLSegmentationNode,
    folder: Path,
    *,
    dicom: bool = False,
    say: Say = lambda _: None,
) -> None:
    """Write the exam's folder as `lobemr function` does, all or none.

    A folder that holds a result is refused, unless this result was opened from it or saved to it.
    """
    analysis, is_own = _to_save(node, dicom=dicom, mapped=True), _is_own(node, folder)
    if stack_of(node) is None:
        raise InputError("These lobes lie on no image that is open. Open their exam.")
    if not is_own and (find_result(folder) or read_manifest(folder)):
        raise InputError("The folder holds another result. Choose an empty folder.")
    # The folder that an exam was opened from may be written again.
    inputs = tuple(p for p in analysis.segmentation.inputs if not (is_own and p.parent == folder))
    analysis = replace(analysis, segmentation=replace(analysis.segmentation, inputs=inputs))
    save_analysis(analysis, folder, state_of(node).context, dicom=dicom, overwrite=is_own, say=say)
    node.SetAttribute(READ_FROM, str((folder / LABELS).resolve()))


def place_folder(node: slicer.vtkMRMLSegmentationNode, chosen: Path) -> Path:
    """Return the chosen folder if it is empty or the result's own, and else one for it inside."""
    name = to_folder_name(case_of(exam_of(node)) or "exam")
    numbered = (chosen / f"{name}-{number}" for number in itertools.count(2))
    folders = itertools.chain([chosen, chosen / name], numbered)
    return next(f for f in folders if _is_own(node, f) or not (f.exists() and any(f.glob("*"))))


def check_dicom_images(node: slicer.vtkMRMLSegmentationNode) -> None:
    """Refuse a result that no DICOM export can be made of."""
    stack = stack_of(node)
    check_dicom_export(dicom_images_of(stack) if stack else [])


def _is_own(node: slicer.vtkMRMLSegmentationNode, folder: Path) -> bool:
    """Tell whether the result came from a folder or went there, and no other exam has since."""
    file = node.GetAttribute(READ_FROM)
    if not (file and Path(file).parent == folder.resolve()):
        return False
    stored, facts = read_manifest(folder), analysis_of(node).facts
    return not (stored and stored.facts.pixels and facts.pixels) or stored.facts.is_same_exam(facts)


def _to_save(node: slicer.vtkMRMLSegmentationNode, *, dicom: bool, mapped: bool) -> Analysis:
    """Return the analysis with its files, which a scene keeps apart from it.

    With `mapped`, lung that was added since the maps were made is mapped first.
    """
    adopt_segmentation(node)
    if dicom:
        check_dicom_images(node)
    if mapped and needs_mapping_again(node, analysis_of(node)):
        # Failing that, the table says how much of the lung was not mapped.
        with suppress(InputError):
            start_mapping(node).result()
    analysis, files = analysis_of(node), []
    for given in filter(None, [*referenced_nodes(node, INPUTS), stack_of(node)]):
        read_from = given.GetAttribute(READ_FROM)
        files += [loaded_file(sequence_of(given) or given), opened_path(given)]
        files += [read_from and Path(read_from)]
    sources = tuple(dicom_images_of(stack_of(node))) if dicom else ()
    lobes = replace(analysis.segmentation, inputs=tuple(filter(None, files)), sources=sources)
    return replace(analysis, segmentation=lobes)
