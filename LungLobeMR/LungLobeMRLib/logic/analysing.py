"""Calling `analyse` in a child process, and putting what it gives into the scene."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from lobemr.analysis.analysis import Analysis, digest_lung
from lobemr.analysis.facts import is_same_image
from lobemr.analysis.other_maps import MapSource
from lobemr.analysis.request import Request
from lobemr.anatomy.anatomy import Declared
from lobemr.errors import InputError
from lobemr.functional.exam_maps import MissingTimesError, Settings
from lobemr.images.series import TimeSeries
from lobemr.jobs.background import BackgroundJob
from LungLobeMRLib.bridge.dicom_database import file_beside, instances_of
from LungLobeMRLib.bridge.node_frames import add_sequence, browser_of, frame_nodes, sequence_of
from LungLobeMRLib.bridge.segment_reading import lung_mask_of
from LungLobeMRLib.bridge.transforms import linear_to_world
from LungLobeMRLib.bridge.volume_nodes import add_volume_like, move_volume, volume_of, world_grid
from LungLobeMRLib.logic import child_work
from LungLobeMRLib.logic.child_work import ExamInMemory, ExamSource
from LungLobeMRLib.logic.derived_nodes import CINE, to_world
from LungLobeMRLib.logic.exam_nodes import (
    INPUTS,
    MAP,
    check_same_exam,
    declare,
    declared_of,
    name_node,
    referenced_nodes,
    remove_result,
    stack_of,
)
from LungLobeMRLib.logic.exam_sources import (
    dicom_images_of,
    find_slices,
    frames_behind,
    remember_dicom_images,
    source_of,
)
from LungLobeMRLib.logic.node_analysis import add_result, analysis_of, decide, revise
from LungLobeMRLib.logic.opening import read_map_node
from LungLobeMRLib.logic.scene_job import SceneJob


def parse_frames(text: str) -> list[int] | None:
    words = re.findall(r"[^,;\s]+", text)
    if not all(word.isdecimal() for word in words):
        raise InputError(
            "Frames must be whole numbers: one for all slices, such as 40, or one for each, such "
            "as 40, 52, 47. Leave the field empty for mid-breath frames."
        )
    return [int(word) for word in words] or None


def start_analysis(
    volume: slicer.vtkMRMLScalarVolumeNode | Sequence[slicer.vtkMRMLScalarVolumeNode],
    request: Request | None = None,
    lungs: slicer.vtkMRMLSegmentationNode | None = None,
) -> SceneJob:
    """Analyse the exam of a volume, or exactly the listed slices.

    The job gives a new node, so no edit is ever lost. Without a declared anatomy in the request,
    the exam's own is used.
    """
    volumes = list(volume) if isinstance(volume, Sequence) else find_slices(volume)
    image, request = volumes[0], request or Request()
    if request.declared == Declared():
        request = replace(request, declared=declared_of(image))
    if lungs is not None:
        check_same_exam(image, lungs, "The lung mask")
        request = replace(request, lung_mask=lung_mask_of(lungs))
    source, placed = source_of(volumes), _find_place(image)

    def add(answer: tuple[Analysis, set[str]]) -> slicer.vtkMRMLSegmentationNode:
        analysis, instances = answer
        # The user may have moved or edited the volume meanwhile.
        shown = move_volume(analysis.image, _find_place(image) @ np.linalg.inv(placed))
        stack, scene = image, image.GetScene()
        is_plain = not sequence_of(image) and not image.IsA("vtkMRMLMultiVolumeNode")
        is_plain = is_plain and linear_to_world(image) is not None
        if not (is_plain and is_same_image(volume_of(image), shown)):
            stack = add_volume_like(image, shown, name_node(image, "stack"))
            file_beside(stack, image)
        remember_dicom_images(stack, analysis.segmentation.sources)
        declare(image, request.declared)
        what = "lobes" if analysis.segmentation.anatomy.has_lobes else "lungs"
        # Slicer loads one exam's files as many nodes, some of them twice.
        loaded = [
            each
            for each in scene.GetNodesByClass("vtkMRMLScalarVolumeNode")
            if instances.intersection(instances_of(frame_nodes(each)[0]))
        ]
        inputs = [each for each in (*volumes, *loaded, lungs) if each and each.GetScene()]
        return add_result(scene, analysis, stack, name_node(image, what), inputs)

    job = BackgroundJob("Analysing", child_work.analyse_exam, source, request, None)
    return SceneJob(job, volumes, add)


def start_declaring(
    node: slicer.vtkMRMLSegmentationNode, declared: Declared, models: tuple[Path, ...] = ()
) -> SceneJob:
    """Divide a result's lungs for another anatomy.

    The job gives a new node. The old one goes, unless it holds a reader's work.
    """
    before = analysis_of(node)
    review, made_from = (
        replace(before.review, declared=declared),
        {**before.made_from, "declared": ""},
    )
    previous = replace(before, review=review, made_from=made_from)
    request = replace(before.request, models=models or before.request.models)

    def add(answer: tuple[Analysis, set[str]]) -> slicer.vtkMRMLSegmentationNode:
        scene, stack, name = node.GetScene(), stack_of(node), node.GetName()
        new = add_result(scene, answer[0], stack, "", referenced_nodes(node, INPUTS))
        for source in referenced_nodes(node, MAP):
            new.AddNodeReferenceID(MAP, source.GetID())
        declare(stack, declared)
        is_ours = before.segmentation.model_hashes and not before.holds_correction
        if is_ours and analysis_of(node) is before:
            remove_result(node)
            new.SetName(name)
        return new

    if stack_of(node) is None:
        raise InputError("These lobes lie on no image that is open. Open their exam.")
    job = BackgroundJob("Segmenting", child_work.analyse_exam, None, request, previous)
    return SceneJob(job, [node, stack_of(node)], add)


def start_mapping(
    node: slicer.vtkMRMLSegmentationNode, settings: Settings | None = None
) -> SceneJob:
    """Compute a result's maps anew, inside its lungs. The job gives it, or a MissingTimesError."""
    before = analysis_of(node)
    # Maps that only catch up with the reader's own edits leave their mark standing.
    apply = decide if settings else revise
    settings = settings or before.request.function or Settings()
    request = replace(before.request, function=settings, needs_maps=True)
    previous = replace(before, made_from={**before.made_from, "maps": ""})

    def add(answer: tuple[Analysis, set[str]]) -> slicer.vtkMRMLSegmentationNode:
        # The reader may have gone on drawing or deciding.
        mapped = {key: getattr(answer[0], key) for key in ("computed_maps", "no_maps", "made_from")}
        remove_cine(node)
        apply(node, lambda a: replace(a, request=replace(a.request, function=settings), **mapped))
        return node

    source = _source_for(node, before)
    job = BackgroundJob("Computing the maps", child_work.analyse_exam, source, request, previous)
    return SceneJob(job, [node], add, questions=(MissingTimesError,))


def has_new_lung_mask(analysis: Analysis) -> bool:
    lung = digest_lung(analysis.segmentation.labels)
    return analysis.made_from.get("lung", lung) != lung


def needs_mapping_again(node: slicer.vtkMRMLSegmentationNode, analysis: Analysis) -> bool:
    """Tell whether the lung mask has changed since the maps, and the frames are at hand."""
    return bool(analysis.maps and has_new_lung_mask(analysis) and frames_behind(node))


def start_adding_map(
    node: slicer.vtkMRMLSegmentationNode,
    name: str,
    given: Path | slicer.vtkMRMLScalarVolumeNode,
    **options: Any,
) -> SceneJob:
    """Align and measure another scan of the visit. `options` are those of `MapSource`."""
    before, values, volume = analysis_of(node), given, None
    if not isinstance(given, Path):
        check_same_exam(node, volume := given, "The map")
        values = move_volume(read_map_node(volume), np.linalg.inv(to_world(node, before)))
    request = replace(before.request, other_maps={name: MapSource(values, **options)})
    # By the exam's DICOM images, another patient's scan is noticed.
    with suppress(InputError):
        sources = tuple(dicom_images_of(stack_of(node))) if stack_of(node) else ()
        before = replace(before, segmentation=replace(before.segmentation, sources=sources))

    def add(answer: tuple[Analysis, set[str]]) -> str:
        added: Mapping[str, Any] = answer[0].other_maps
        if added[name].problem:
            raise InputError(added[name].problem)
        revise(node, lambda now: replace(now, other_maps={**now.other_maps, **added}))
        if volume is not None and volume.GetScene():
            node.AddNodeReferenceID(MAP, volume.GetID())
        return name

    previous = replace(before, other_maps={})
    job = BackgroundJob("Aligning", child_work.analyse_exam, None, request, previous)
    return SceneJob(job, [node], add)


def start_cine(node: slicer.vtkMRMLSegmentationNode, source: ExamSource | None = None) -> SceneJob:
    """Warp the frames with the motion that the maps found. The job gives a sequence's proxy."""
    analysis = analysis_of(node)

    def add(cine: TimeSeries) -> slicer.vtkMRMLScalarVolumeNode:
        remove_cine(node)
        cine = replace(cine, grid=move_volume(cine.frame(0), to_world(node, analysis)).grid)
        proxy = add_sequence(node.GetScene(), cine, name_node(node, "registered cine"))
        browser: Any = browser_of(proxy)
        for each in (proxy, proxy.GetDisplayNode(), browser.GetSequenceNode(proxy), browser):
            each.SaveWithSceneOff()
        proxy.GetDisplayNode().SetAutoWindowLevel(False)
        proxy.GetDisplayNode().SetWindowLevelMinMax(0, 200)
        seconds = 0.3 if cine.times is None else float(np.diff(cine.times).mean())
        browser.SetPlaybackRateFps(1 / seconds)
        node.SetNodeReferenceID(CINE, proxy.GetID())
        return proxy

    source = source or _source_for(node, analysis)
    job = BackgroundJob("Preparing the cine", child_work.register_frames, source, analysis)
    return SceneJob(job, [node], add)


def remove_cine(node: slicer.vtkMRMLSegmentationNode) -> None:
    """Free the memory of the registered frames, which are quickly made again."""
    if proxy := node.GetNodeReference(CINE):
        for each in filter(None, (browser_of(proxy), sequence_of(proxy), proxy)):
            node.GetScene().RemoveNode(each)


def _source_for(node: slicer.vtkMRMLSegmentationNode, analysis: Analysis) -> ExamSource:
    """Return a result's frames, taking back any move since it was analysed."""
    if not (volumes := frames_behind(node)):
        raise InputError(
            "The exam's frames are not at hand: it is a still image, its files are gone, or it "
            "was moved or changed in Slicer. Open the time series itself."
        )
    if not isinstance(source := source_of(volumes), ExamInMemory):
        return source
    unmove = np.linalg.inv(to_world(node, analysis))
    return ExamInMemory(
        [replace(each, grid=move_volume(each.frame(0), unmove).grid) for each in source.series]
    )


def _find_place(volume: slicer.vtkMRMLScalarVolumeNode) -> np.ndarray:
    return np.eye(4) if linear_to_world(volume) is None else world_grid(volume).affine
