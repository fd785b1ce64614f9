"""What each view is to hold in each mode, as volumes that carry their colours and captions."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import slicer
from slicer.i18n import tr as _

from lobemr.analysis.analysis import Analysis
from lobemr.anatomy.structures import LUNG_OF
from lobemr.images.grid import Grid
from lobemr.images.masks import bounding_box
from lobemr.images.resample import resample
from lobemr.images.volume import Volume
from lobemr.results.map_figures import choose_range
from LungLobeMRLib.bridge.node_frames import frame_nodes
from LungLobeMRLib.bridge.volume_nodes import move_volume, world_grid
from LungLobeMRLib.logic import derived_nodes as derived
from LungLobeMRLib.logic.exam_nodes import PICTURE, name_node
from LungLobeMRLib.logic.exam_state import ExamState
from LungLobeMRLib.logic.parameters import LungLobeMRParameterNode
from LungLobeMRLib.logic.slice_match import SliceMatch
from LungLobeMRLib.panel import layouts
from LungLobeMRLib.panel.captions import TITLE, name_slices

LOBES, MAPS, SLICES, LAST_VISIT, OTHER_SCANS = "lobes", "maps", "slices", "lastVisit", "otherScans"
_MAPS = {
    "ventilation": (derived.VENTILATION, _("Ventilation, ml/ml"), "Viridis"),
    "perfusion": (derived.PERFUSION, _("Perfusion, %"), "Inferno"),
}
# By value, a name for the legend and a colour with its opacity.
Colours = Mapping[int, tuple[str, tuple[float, ...]]]
_DEFECT: Colours = {1: (_("Defect"), (1, 0.25, 0.2, 1))}
_DEFECTS: Colours = {
    1: (_("Ventilation"), (0.1, 0.55, 1, 1)),
    2: (_("Perfusion"), (1, 0.25, 0.2, 1)),
    3: (_("Both"), (0.75, 0.3, 0.95, 1)),
}
_OPACITIES: Colours = {
    1: (_("Consolidation"), (1, 1, 0.2, 1)),
    2: (_("Pleural effusion"), (0.2, 1, 1, 1)),
}
# The colour sets in at 10%, and is strongest at an even chance.
_UNCERTAINTY: Colours = {
    percent: (f"{percent} percent", (1, 0.1, 0.1, float(np.interp(percent, [10, 50], [0, 1]))))
    for percent in range(1, 101)
}
_LOBES: Colours = {each.label: (each.name, (*np.divide(each.colour, 255), 1)) for each in LUNG_OF}


class Look(NamedTuple):
    """How an exam is looked at."""

    mode: str = LOBES
    other_map: str = ""
    uncertainty: bool = False
    cine: bool = False
    drawing: bool = False


class Layers(NamedTuple):
    image: slicer.vtkMRMLScalarVolumeNode | None = None
    colours: slicer.vtkMRMLScalarVolumeNode | None = None
    outlines: slicer.vtkMRMLLabelMapVolumeNode | None = None


def choose_mode(state: ExamState, wanted: str) -> str:
    """Return the wanted mode, or the nearest that the result can be shown in."""
    has_maps = state.analysis and state.analysis.maps
    return wanted if state.analysis and (has_maps or wanted not in (MAPS, SLICES)) else LOBES


def choose_look(state: ExamState, settings: LungLobeMRParameterNode) -> Look:
    names = [*state.analysis.other_maps] if state.analysis else []
    name = settings.mapLabel if settings.mapLabel in names else next(reversed(names), "")
    return Look(choose_mode(state, settings.mode), name, settings.showDoubt)


def has_news(state: ExamState, mode: str) -> bool:
    """Tell whether a mode would show anything of its own."""
    content = {LAST_VISIT: state.last, OTHER_SCANS: state.analysis and state.analysis.other_maps}
    return bool(content.get(mode, True))


def is_picture(volume: slicer.vtkMRMLNode) -> bool:
    return volume.GetAttribute(TITLE) is not None


def find_slice_axis(grid: Grid) -> int:
    """Return the axis across the acquired slices, or of a 3D scan that from front to back."""
    return grid.slice_axis if grid.has_thick_slices else int(np.abs(grid.directions[1]).argmax())


def list_slice_numbers(analysis: Analysis) -> list[int]:
    """Return the acquired slice, counted from 1, that each plane of the stack shows."""
    grid, maps = analysis.image.grid, analysis.maps
    planes = range(grid.shape[find_slice_axis(grid)])
    is_mapped = maps and maps.slice_axis == find_slice_axis(grid)
    return [number + 1 for number in (maps.slice_of_plane if maps and is_mapped else planes)]


class Pictures:
    """`by_view` has the layers of the module's own views, and `anatomy` those of all others.

    `layout` is None where any of Slicer's will do. The views are aimed at the `lungs`, across
    `axis` of `image`.
    """

    def __init__(
        self, image: slicer.vtkMRMLScalarVolumeNode | None, state: ExamState, look: Look
    ) -> None:
        self._state, self.image, self.anatomy = state, image, Layers(image)
        self._used: list[slicer.vtkMRMLNode] = []
        self.by_view: dict[str, Layers] = {}
        self.layout: int | None = None
        self.lungs: Volume | None = None
        self.axis = 0
        if image is None or image.GetImageData() is None:
            return
        grid, node, analysis = world_grid(image), state.node, state.analysis
        self.axis, count = find_slice_axis(grid), grid.shape[find_slice_axis(grid)]
        image.RemoveAttribute(TITLE)
        if look.drawing and np.abs(grid.directions[1]).argmax() == self.axis:
            self.layout = layouts.CORONAL if grid.has_thick_slices else layouts.CORONAL_AND_SAGITTAL
        if analysis is None:
            name_slices(image, self.axis, [_name_slice(n + 1, count) for n in range(count)], None)
            return
        lobes = analysis.segmentation
        sides = lobes.anatomy.sides(lobes.labels)
        self.lungs = lungs = move_volume(sides, derived.to_world(node, analysis))
        box = [(part.start + part.stop - 1) / 2 for part in bounding_box(sides.voxels > 0)]
        has_both = (sides.voxels == 1).any() and (sides.voxels == 2).any()
        self._midline = float(lungs.grid.to_ras(box)[0]) if has_both else None
        name_slices(image, self.axis, _name_slices(analysis), self._midline)
        uncertainty = self._uncertainty(analysis) if look.uncertainty else None
        self.anatomy = Layers(image, uncertainty, self._opacities(analysis))
        if look.drawing:
            return
        if look.mode == LAST_VISIT and state.last:
            self._add_visits(
                image, analysis, state.last.analysis, state.last.date or state.last.name
            )
        elif look.mode == OTHER_SCANS:
            self._add_other_map(image, analysis, look.other_map)
        elif look.mode in (MAPS, SLICES, LAST_VISIT) and analysis.maps:
            self._add_maps(image, analysis, cine=look.cine)

    def remove_unused(self) -> None:
        """Leave nothing of an exam in the scene once it is no longer shown."""
        scene = slicer.mrmlScene
        for volume in slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode"):
            if volume.GetAttribute(PICTURE) and volume not in self._used:
                scene.RemoveNode(volume)

    def _uncertainty(self, analysis: Analysis) -> slicer.vtkMRMLLabelMapVolumeNode | None:
        if (percent := analysis.segmentation.doubt) is None:
            return None
        picture = self._draw("uncertainty", percent, derived.LABEL_MAP)
        return _colour_labels(picture, _("Uncertainty"), _UNCERTAINTY)

    def _opacities(self, analysis: Analysis) -> slicer.vtkMRMLLabelMapVolumeNode | None:
        lobes = analysis.segmentation
        if all(each.kind == "dismissed" for each in lobes.listed_opacities):
            return None
        solid, fluid = (
            lobes.draw_opacities(kind).voxels > 0 for kind in ("consolidation", "effusion")
        )
        kinds = lobes.labels.with_voxels(solid + 2 * fluid.astype(np.uint8))
        return _colour_labels(self._draw("opacities", kinds, derived.LABEL_MAP), " ", _OPACITIES)

    def _add_maps(
        self, image: slicer.vtkMRMLScalarVolumeNode, analysis: Analysis, *, cine: bool
    ) -> None:
        node, outlines = self._state.node, self._outline("lobes", analysis.segmentation.labels)
        self.layout = layouts.FOUR_MAPS
        for view, name in zip((layouts.FIRST, layouts.SECOND), _MAPS, strict=True):
            coloured = self._colour_map(node.GetNodeReference(_MAPS[name][0]), name)
            self.by_view[view] = Layers(image, coloured, outlines)
        defects = _colour_labels(node.GetNodeReference(derived.DEFECTS), _("Defects"), _DEFECTS)
        self.by_view[layouts.DEFECTS] = Layers(image, defects, outlines)
        self.by_view[layouts.ANATOMY] = self.anatomy
        if cine and (frames := node.GetNodeReference(derived.CINE)):
            # Playing copies each frame's attributes over those of the volume on show.
            texts = _name_slices(analysis)
            for each in (frames, *frame_nodes(frames)):
                each.SetAttribute(TITLE, _("Registered cine"))
                name_slices(each, self.axis, texts, self._midline)
            self.by_view[layouts.ANATOMY] = Layers(frames)

    def _add_visits(
        self, image: slicer.vtkMRMLScalarVolumeNode, now: Analysis, then: Analysis, title: str
    ) -> None:
        old_labels, node = then.segmentation.labels, self._state.node
        match = SliceMatch(now.segmentation.labels, self.axis, old_labels)
        earlier = self._draw("last visit", match.place(then.image))
        earlier.SetAttribute(TITLE, _("Last visit {title}").format(title=title))
        image.SetAttribute(TITLE, _("This visit {title}").format(title=self._state.context.date))
        names = _name_slices(then) if match.axis == find_slice_axis(old_labels.grid) else None
        texts = [
            _("no slice here") if plane < 0 else names[plane] if names else ""
            for plane in match.planes
        ]
        name_slices(earlier, match.axis, texts, self._midline)
        outlines = self._outline("lobes", now.segmentation.labels)
        old_outlines = self._outline("last lobes", match.place(old_labels))
        pairs = (layouts.EARLIER_FIRST, layouts.FIRST), (layouts.EARLIER_SECOND, layouts.SECOND)
        self.layout = layouts.TWO_VISITS if now.maps or then.maps else layouts.TWO_STILLS
        for (left, right), name in zip(pairs, _MAPS, strict=True):
            old = then.maps and self._draw(
                f"last {name}", match.place(then.maps.within(name, old_labels))
            )
            new = now.maps and node.GetNodeReference(_MAPS[name][0])
            self.by_view[left] = Layers(earlier, old and self._colour_map(old, name), old_outlines)
            self.by_view[right] = Layers(image, new and self._colour_map(new, name), outlines)

    def _add_other_map(
        self, image: slicer.vtkMRMLScalarVolumeNode, analysis: Analysis, name: str
    ) -> None:
        found = next((each for each in analysis.measured_maps if each.title == name), None)
        if found is None or found.values is None:
            return
        lobes = found.lobes or analysis.segmentation
        labels = resample(lobes.labels, found.values.grid, linear=False)
        if lobes.image and lobes.image is not analysis.image:
            # The lobes were moved to the scan, which the exam's own image then does not fit.
            image, axis = self._draw("scan", lobes.image), find_slice_axis(lobes.image.grid)
            image.SetName(name_node(self._state.node, name))
            count = lobes.image.grid.shape[axis]
            name_slices(
                image, axis, [_name_slice(n + 1, count) for n in range(count)], self._midline
            )
        self.lungs = move_volume(labels, derived.to_world(self._state.node, analysis))
        self.image, self.axis = image, find_slice_axis(world_grid(image))
        values = np.where(labels.voxels > 0, found.values.voxels, np.nan).astype(np.float32)
        coloured = self._draw("map", labels.with_voxels(values))
        title = ", ".join(filter(None, [name, analysis.other_maps[name].unit]))
        _colour_values(coloured, title, "Viridis", choose_range(values[np.isfinite(values)]))
        defects = found.defects and self._draw("map defects", found.defects, derived.LABEL_MAP)
        outlines = self._outline("lobes", labels)
        self.layout = layouts.ONE_MAP
        self.by_view = {
            layouts.FIRST: Layers(image, coloured, outlines),
            layouts.DEFECTS: Layers(
                image, defects and _colour_labels(defects, _("Defects"), _DEFECT), outlines
            ),
        }

    def _colour_map(
        self, volume: slicer.vtkMRMLScalarVolumeNode, name: str
    ) -> slicer.vtkMRMLScalarVolumeNode:
        state = self._state
        ranges = {**(state.last.analysis.colour_ranges if state.last else {})}
        _role, title, colours = _MAPS[name]
        span = (ranges | dict(state.context.colour_ranges)).get(name, (0, 1))
        return _colour_values(volume, title, colours, span)

    def _outline(self, name: str, labels: Volume) -> slicer.vtkMRMLLabelMapVolumeNode:
        return _colour_labels(self._draw(name, labels, derived.LABEL_MAP), "", _LOBES)

    def _draw(
        self, name: str, volume: Volume, kind: str = derived.SCALAR
    ) -> slicer.vtkMRMLScalarVolumeNode:
        """Fill the volume of this name, which no scene saves.

        It cannot be hidden: a view drops a hidden volume whenever any other is deleted.
        """
        nodes = slicer.util.getNodesByClass(kind)
        picture = next((each for each in nodes if each.GetAttribute(PICTURE) == name), None)
        if picture is None:
            picture = slicer.mrmlScene.AddNewNodeByClass(kind, name)
            picture.SetAttribute(PICTURE, name)
            picture.SaveWithSceneOff()
            picture.CreateDefaultDisplayNodes()
            picture.GetDisplayNode().SaveWithSceneOff()
        assert self._state.analysis
        derived.place(picture, volume, self._state.node, self._state.analysis)
        self._used.append(picture)
        return picture


def _name_slice(number: int, count: int) -> str:
    return _("slice {number} of {count}").format(number=number, count=count)


def _name_slices(analysis: Analysis) -> list[str]:
    numbers, texts = list_slice_numbers(analysis), []
    for number in numbers:
        quality = describe_slice(analysis, number)
        texts.append(_name_slice(number, max(numbers)) + f": {quality}" * bool(quality))
    return texts


def describe_slice(analysis: Analysis, number: int) -> str:
    """Give a slice's quality in a word or two. A still image's has none."""
    if analysis.maps is None or number > len(analysis.maps.slices):
        return ""
    if number in analysis.maps.settings.skip_slices:
        return _("left out")
    return analysis.maps.slices[number - 1].quality or _("too little lung")


def _colour_values(
    volume: slicer.vtkMRMLScalarVolumeNode, title: str, colours: str, span: tuple[float, float]
) -> slicer.vtkMRMLScalarVolumeNode:
    volume.SetAttribute(TITLE, title)
    with slicer.util.NodeModify(display := volume.GetDisplayNode()):
        display.SetAndObserveColorNodeID(f"vtkMRMLColorTableNodeFile{colours}.txt")
        display.SetAutoWindowLevel(False)
        display.SetWindowLevelMinMax(*span)
        # What was not measured is NaN, which no threshold lets through.
        display.SetThreshold(-1e30, 1e30)
        display.SetApplyThreshold(True)
        display.SetInterpolate(False)
    return volume


def _colour_labels(
    volume: slicer.vtkMRMLLabelMapVolumeNode, title: str, colours: Colours
) -> slicer.vtkMRMLLabelMapVolumeNode:
    tables, key = slicer.util.getNodesByClass("vtkMRMLColorTableNode"), colours[1][0]
    table = next((each for each in tables if each.GetAttribute(PICTURE) == key), None)
    if table is None:
        table = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLColorTableNode", "LungLobeMR colours")
        table.SetAttribute(PICTURE, key)
        table.SetTypeToUser()
        # Slicer's Save dialog leaves hidden nodes out.
        table.HideFromEditorsOff()
        table.SetNumberOfColors(max(colours) + 1)
        for value, (name, colour) in {0: (" ", (0, 0, 0, 0)), **colours}.items():
            table.SetColor(value, name, *colour)
    volume.SetAttribute(TITLE, title)
    volume.GetDisplayNode().SetAndObserveColorNodeID(table.GetID())
    volume.GetDisplayNode().SetSliceIntersectionThickness(2)
    return volume
