"""What is written on a slice view: R and L, the slice and its quality, a title and a legend.

All of it is read from the volumes that the view holds, whenever the view changes, so that it
cannot describe any other picture.
"""

import json
from collections.abc import Callable, Sequence

import numpy as np
import slicer
import vtk

from LungLobeMRLib.bridge.transforms import as_array
from LungLobeMRLib.bridge.volume_nodes import world_grid

# Attributes of volumes: the words for an image's slices, and for a map or a label map its title.
_SLICES, TITLE = "LungLobeMR.SliceCaptions", "LungLobeMR.Title"
_SIDES = (("L", "R"), ("P", "A"), ("I", "S"))
_KEY_LINES, _FONT = 4, 13
_captions: dict[str, "Captions"] = {}
# Called whenever a view has changed.
listeners: list[Callable[[], None]] = []


def name_slices(
    image: slicer.vtkMRMLScalarVolumeNode, axis: int, texts: Sequence[str], midline: float | None
) -> None:
    """Give each plane along `axis` a text. `midline` is where the lungs meet, in RAS."""
    image.SetAttribute(_SLICES, json.dumps([axis, texts, midline]))


def caption_views() -> dict[str, "Captions"]:
    """Bring the captions of every slice view up to date, and return them by the view's name."""
    layouts = slicer.app.layoutManager()
    for name in layouts.sliceViewNames():
        widget = layouts.sliceWidget(name)
        if name not in _captions or _captions[name].logic is not widget.sliceLogic():
            _captions[name] = Captions(widget)
        _captions[name].update()
        widget.sliceView().scheduleRender()
    return _captions


class Captions:
    def __init__(self, widget: slicer.qMRMLSliceWidget) -> None:
        self.logic = widget.sliceLogic()
        self._renderer = widget.sliceView().renderWindow().GetRenderers().GetFirstRenderer()
        # Slicer's own would run into ours.
        self._slicers_texts = widget.sliceView().cornerAnnotation()
        self.heading, self.exam = self._add_text(0, 2), self._add_text(0, 0)
        self.sides = [self._add_text(0, 1), self._add_text(2, 1)]
        self.key = [self._add_text(2, 0, line) for line in range(_KEY_LINES)]
        for text in self.sides:
            text.GetTextProperty().SetFontSize(18)
        self.bar = bar = vtk.vtkScalarBarActor()
        bar.SetOrientationToHorizontal()
        bar.SetPosition(0.55, 0.005)
        bar.SetPosition2(0.39, 0.2)
        bar.SetMaximumHeightInPixels(28)
        bar.SetNumberOfLabels(3)
        bar.UnconstrainedFontSizeOn()
        bar.GetLabelTextProperty().ShallowCopy(self.heading.GetTextProperty())
        self._renderer.AddViewProp(bar)
        self.logic.AddObserver(vtk.vtkCommand.ModifiedEvent, self.update)

    def update(self, *_event: object) -> None:
        logic = self.logic
        layers = logic.GetBackgroundLayer(), logic.GetForegroundLayer(), logic.GetLabelLayer()
        image, *above = (layer and layer.GetVolumeNode() for layer in layers)
        is_ours = bool(image and image.GetAttribute(_SLICES) and image.GetImageData())
        titled = [each for each in above if is_ours and each and each.GetAttribute(TITLE)]
        titled = [each for each in titled if each.GetDisplayNode() and each.GetImageData()]
        lines, sides = [], ["", ""]
        if is_ours:
            plane = as_array(logic.GetSliceNode().GetSliceToRAS())[:3]
            axis = int(np.abs(plane[:, 0]).argmax())
            sides = [*_SIDES[axis]][:: 1 if plane[axis, 0] > 0 else -1]
            titles = [each.GetAttribute(TITLE) for each in (image, *titled[:1])]
            lines = [": ".join(filter(str.strip, filter(None, titles))), _name_slice(image, plane)]
        self.heading.SetInput("\n".join(filter(None, lines)))
        for text, letter in zip(self.sides, sides, strict=True):
            text.SetInput(letter)
        self.exam.SetInput(image.GetName() if is_ours else "")
        self._slicers_texts.SetVisibility(not is_ours)
        self._draw_legends(titled)
        for listener in listeners:
            listener()

    def _draw_legends(self, volumes: list[slicer.vtkMRMLScalarVolumeNode]) -> None:
        self.bar.VisibilityOff()
        entries = []
        for volume in volumes:
            display = volume.GetDisplayNode()
            if (colours := display.GetColorNode()) is None:
                continue
            if not volume.IsA("vtkMRMLLabelMapVolumeNode"):
                table = vtk.vtkLookupTable()
                table.DeepCopy(colours.GetLookupTable())
                table.SetTableRange(display.GetWindowLevelMin(), display.GetWindowLevelMax())
                self.bar.SetLookupTable(table)
                self.bar.SetLabelFormat("%.0f" if table.GetRange()[1] >= 100 else "%.3g")
                self.bar.VisibilityOn()
            elif colours.GetNumberOfColors() <= _KEY_LINES:
                entries += [
                    (colours.GetColorName(value), colours.GetLookupTable().GetTableValue(value)[:3])
                    for value in range(1, colours.GetNumberOfColors())
                ]
        for number, text in enumerate(self.key):
            name, colour = entries[-1 - number] if number < len(entries) else ("", (1, 1, 1))
            text.SetInput(name)
            text.GetTextProperty().SetColor(colour)

    def _add_text(self, across: int, up: int, line: int = 0) -> vtk.vtkTextActor:
        """Add a text at an edge. `across` and `up` are 0, 1 or 2, from the lower left."""
        text, edge = vtk.vtkTextActor(), vtk.vtkCoordinate()
        edge.SetCoordinateSystemToNormalizedViewport()
        edge.SetValue(across / 2, up / 2)
        text.GetPositionCoordinate().SetReferenceCoordinate(edge)
        text.SetPosition(4 * (1 - across), 4 * (1 - up) + line * (_FONT + 3))
        style = text.GetTextProperty()
        style.SetJustification(across)
        style.SetVerticalJustification(up)
        style.SetFontSize(_FONT)
        style.BoldOn()
        style.SetBackgroundOpacity(0.6)
        self._renderer.AddViewProp(text)
        return text


def plane_in_view(
    image: slicer.vtkMRMLScalarVolumeNode, axis: int, plane: np.ndarray
) -> int | None:
    """Return which of the image's planes a view shows. None if it cuts across them or misses."""
    grid = world_grid(image)
    number = round(grid.to_indices(plane[:, 3])[axis])
    is_parallel = abs(grid.directions[:, axis] @ plane[:, 2]) > 0.999
    return number if is_parallel and 0 <= number < grid.shape[axis] else None


def _name_slice(image: slicer.vtkMRMLScalarVolumeNode, plane: np.ndarray) -> str:
    axis, texts, midline = json.loads(image.GetAttribute(_SLICES))
    # A sagittal picture has no right and left of its own.
    is_sagittal = abs(plane[0, 2]) > 0.8 and midline is not None
    side = ("R side" if plane[0, 3] > midline else "L side") if is_sagittal else ""
    number = plane_in_view(image, axis, plane)
    text = texts[number] if number is not None and number < len(texts) else ""
    return ", ".join(filter(None, [side, text]))
