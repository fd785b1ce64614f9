"""A result's ventilation and perfusion in the scene, and the numbers that follow its lobes."""

import base64
import json
import tempfile
import uuid
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from lobemr.analysis.function_table import FunctionSummary, summarize_function
from lobemr.errors import InputError
from lobemr.functional.defects import DEFAULT_RULE, DefectRule
from lobemr.functional.exam_maps import FunctionMaps, MissingTimesError, Settings
from lobemr.functional.map_files import MAPS_FILE, load_maps, load_rule
from lobemr.functional.slice_rhythms import FEWEST_FRAMES
from lobemr.images.series import TimeSeries
from lobemr.images.volume import Volume
from lobemr.jobs.background import BackgroundJob
from lobemr.results.result import Result
from LungLobeMRLib.bridge.dicom_database import file_beside
from LungLobeMRLib.bridge.node_frames import add_sequence, browser_of, sequence_of
from LungLobeMRLib.bridge.node_records import record_of
from LungLobeMRLib.bridge.segment_reading import label_map_of, labels_of
from LungLobeMRLib.bridge.table_nodes import fill_table
from LungLobeMRLib.bridge.volume_nodes import add_volume_like, set_voxels, world_grid
from LungLobeMRLib.logic.child_work import map_exam, register_film
from LungLobeMRLib.logic.exam_nodes import exam_of, name_node, stack_of
from LungLobeMRLib.logic.exam_sources import count_exam_frames, film_behind
from LungLobeMRLib.logic.node_results import PROBLEM, add_table, result_of
from LungLobeMRLib.logic.scene_job import SceneJob

# Roles by which a result refers to volumes and tables.
VENTILATION, PERFUSION, DEFECTS, FILM, FUNCTION, SLICES = (
    f"LungLobeMR.{name}"
    for name in ("Ventilation", "Perfusion", "Defects", "Film", "Function", "Slices")
)
# A text node holds the maps' file, so that a saved scene can measure corrected lobes anew.
_STORE, _KEY, _RULE = "LungLobeMR.MapStore", "LungLobeMR.Key", "LungLobeMR.DefectRule"
# The maps that were used last, by their store's key.
_unpacked: dict[str, FunctionMaps] = {}
# The last summary, after all that it depends on. Showing a result asks for it three times.
_summarized: list[tuple[object, FunctionSummary]] = []


def can_be_mapped(node: slicer.vtkMRMLSegmentationNode) -> bool:
    """Tell whether the result's exam is a film that is long enough for maps."""
    return count_exam_frames(exam_of(node)) >= FEWEST_FRAMES


def has_maps(node: slicer.vtkMRMLSegmentationNode | None) -> bool:
    return bool(node and all(map(node.GetNodeReference, (_STORE, VENTILATION, PERFUSION, DEFECTS))))


def start_mapping(
    node: slicer.vtkMRMLSegmentationNode, settings: Settings, rule: DefectRule = DEFAULT_RULE
) -> SceneJob:
    """Compute the maps inside the result's lungs. They replace any that it has.

    The job gives the node, or a MissingTimesError.
    """
    frames = (record_of(node) or {}).get("frames")
    job = BackgroundJob(
        "Computing the maps",
        map_exam,
        film_behind(node),
        frames,
        labels_of(node),
        settings,
    )
    stack, placed = stack_of(node) or exam_of(node), world_grid(exam_of(node))

    def add(answer: tuple[FunctionMaps, bytes]) -> slicer.vtkMRMLSegmentationNode:
        if not world_grid(exam_of(node)).matches(placed):
            raise InputError("The exam was moved meanwhile. Compute the maps again.")
        node.SetAttribute(_RULE, json.dumps(rule.to_record()))
        _add_maps(node, *answer)
        return node

    return SceneJob(job, [node, stack, exam_of(node)], add, questions=(MissingTimesError,))


def open_maps(
    node: slicer.vtkMRMLSegmentationNode, folder: Path, maps: FunctionMaps | None = None
) -> None:
    """Add the maps that a result folder holds, if any, under the rule that it was measured by.

    `maps` spares unpacking them again.
    """
    if (folder / MAPS_FILE).is_file():
        node.SetAttribute(_RULE, json.dumps((load_rule(folder) or DEFAULT_RULE).to_record()))
        _add_maps(node, maps or load_maps(folder), (folder / MAPS_FILE).read_bytes())


def copy_maps(source: slicer.vtkMRMLSegmentationNode, node: slicer.vtkMRMLSegmentationNode) -> None:
    """Give a result the maps of another on the same stack, as they do not depend on the lobes."""
    node.SetAttribute(_RULE, source.GetAttribute(_RULE))
    _add_maps(node, maps_of(source), base64.b64decode(source.GetNodeReference(_STORE).GetText()))


def maps_of(node: slicer.vtkMRMLSegmentationNode) -> FunctionMaps:
    """Return the maps as they were computed. Raises InputError if the result has none."""
    if not has_maps(node):
        raise InputError("This result has no maps. They need a free-breathing film.")
    store = node.GetNodeReference(_STORE)
    if (key := store.GetAttribute(_KEY)) not in _unpacked:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, MAPS_FILE).write_bytes(base64.b64decode(store.GetText()))
            _unpacked.clear()
            _unpacked[key] = load_maps(Path(folder))
    return _unpacked[key]


def rule_of(node: slicer.vtkMRMLSegmentationNode) -> DefectRule:
    return DefectRule.from_record(json.loads(node.GetAttribute(_RULE) or "{}"))


def set_rule(node: slicer.vtkMRMLSegmentationNode, rule: DefectRule) -> None:
    node.SetAttribute(_RULE, json.dumps(rule.to_record()))
    refresh_function(node)


def summarize(
    node: slicer.vtkMRMLSegmentationNode, result: Result
) -> tuple[Volume, FunctionSummary]:
    """Measure the maps in the lobes as they are now. The lobes are returned on the maps' grid."""
    maps = maps_of(node)
    # The volumes move with the exam, and the stored maps do not.
    labels, anatomy = label_map_of(node, world_grid(node.GetNodeReference(VENTILATION)))
    labels = maps.ventilation.with_voxels(labels.voxels)
    key, rule = node.GetNodeReference(_STORE).GetAttribute(_KEY), rule_of(node)
    given = key, labels.voxels.tobytes(), anatomy, rule, result.flags, result.edited
    if not _summarized or _summarized[0][0] != given:
        summary = summarize_function(
            maps, labels, anatomy, rule, flags=result.flags, edited=result.edited
        )
        _summarized[:] = [(given, summary)]
    return labels, _summarized[0][1]


def refresh_function(node: slicer.vtkMRMLSegmentationNode, result: Result | None = None) -> None:
    """Bring the tables, the defects and the maps' outline up to date with the lobes."""
    if not has_maps(node):
        return
    tables = [node.GetNodeReference(role) for role in (FUNCTION, SLICES)]
    try:
        labels, summary = summarize(node, result or result_of(node))
    except InputError as error:
        for table in filter(None, tables):
            fill_table(table, [{PROBLEM: str(error)}])
        return
    for role, name in ((VENTILATION, "ventilation"), (PERFUSION, "perfusion")):
        set_voxels(node.GetNodeReference(role), maps_of(node).within(name, labels).voxels)
    set_voxels(node.GetNodeReference(DEFECTS), summary.defects.voxels)
    fill_table(tables[0] or add_table(node, FUNCTION, "function"), summary.rows)
    fill_table(tables[1] or add_table(node, SLICES, "slices"), summary.slice_rows)


def start_registering_film(node: slicer.vtkMRMLSegmentationNode) -> SceneJob:
    """Warp the film with the motion that the maps found, and give it as a sequence's proxy."""

    def add(film: TimeSeries) -> slicer.vtkMRMLScalarVolumeNode:
        remove_film(node)
        proxy = add_sequence(node.GetScene(), film, name_node(node, "registered film"))
        browser: Any = browser_of(proxy)
        for each in (proxy, proxy.GetDisplayNode(), browser.GetSequenceNode(proxy), browser):
            each.SaveWithSceneOff()
        seconds = 0.3 if film.times is None else float(np.diff(film.times).mean())
        browser.SetPlaybackRateFps(1 / seconds)
        node.SetNodeReferenceID(FILM, proxy.GetID())
        return proxy

    job = BackgroundJob("Preparing the film", register_film, film_behind(node), maps_of(node))
    return SceneJob(job, [node], add)


def remove_film(node: slicer.vtkMRMLSegmentationNode) -> None:
    """Free the memory of the registered film, which is quickly made again."""
    if proxy := node.GetNodeReference(FILM):
        for each in filter(None, (browser_of(proxy), sequence_of(proxy), proxy)):
            node.GetScene().RemoveNode(each)


def _add_maps(node: slicer.vtkMRMLSegmentationNode, maps: FunctionMaps, file: bytes) -> None:
    scene, image = node.GetScene(), stack_of(node) or exam_of(node)
    remove_film(node)
    for older in filter(
        None, [*map(node.GetNodeReference, (_STORE, VENTILATION, PERFUSION, DEFECTS))]
    ):
        scene.RemoveNode(older)
    store = scene.AddNewNodeByClass("vtkMRMLTextNode", name_node(image, "map data"))
    store.SetForceCreateStorageNode(store.CreateStorageNodeAlways)
    store.SetText(base64.b64encode(file).decode())
    store.SetAttribute(_KEY, uuid.uuid4().hex)
    _unpacked.clear()
    _unpacked[store.GetAttribute(_KEY)] = maps
    no_defects = maps.ventilation.with_voxels(np.zeros(maps.ventilation.grid.shape, np.uint8))
    added = {
        _STORE: store,
        VENTILATION: add_volume_like(image, maps.ventilation, name_node(image, "ventilation")),
        PERFUSION: add_volume_like(image, maps.perfusion, name_node(image, "perfusion")),
        DEFECTS: add_volume_like(
            image, no_defects, name_node(image, "defects"), "vtkMRMLLabelMapVolumeNode"
        ),
    }
    for role, each in added.items():
        node.SetNodeReferenceID(role, each.GetID())
        file_beside(each, node)
    refresh_function(node)
