"""`show`: the one function that sets every view, layer and legend, from the exam and the mode."""

from collections.abc import Iterator
from contextlib import ExitStack

import slicer

from LungLobeMRLib.bridge.node_frames import browser_of
from LungLobeMRLib.bridge.segment_writing import FILL_OPACITY
from LungLobeMRLib.fissures.curves import curves_of
from LungLobeMRLib.logic.derived_nodes import CINE
from LungLobeMRLib.logic.exam_nodes import exam_of, results_in, stack_of
from LungLobeMRLib.logic.exam_state import ExamState
from LungLobeMRLib.panel import aiming
from LungLobeMRLib.panel.captions import caption_views
from LungLobeMRLib.panel.controls import delay
from LungLobeMRLib.panel.layouts import ANATOMY, LAYOUTS, OWN_VIEWS
from LungLobeMRLib.panel.view_contents import Layers, Look, Pictures, is_picture

_MAP_OPACITY = 0.85
_SEGMENTATION = "vtkMRMLSegmentationNode"
# The image, result, layout and map that the views were last aimed at.
_aimed: list[object] = [None, None]
# Views take their size in a new layout only once the event loop has run.
_aim_soon = delay(50, aiming.aim_again)


def show(volume: slicer.vtkMRMLScalarVolumeNode | None, state: ExamState, look: Look) -> None:
    """Show a result in one way, or without one the volume alone, and nothing of any other exam.

    What was shown before counts for one thing only: the same result stays at its slice.
    """
    if (layouts := slicer.app.layoutManager()) is None:
        return
    node = state.node
    image = (node and stack_of(node)) or volume
    pictures = Pictures(image, state, look)
    is_new = image is not _aimed[0]
    is_same = not is_new and is_showing(node) and pictures.image is image
    place = aiming.find_place(image, pictures.axis) if is_same else None
    with slicer.util.RenderBlocker():
        aim = [image, node, pictures.layout, look.other_map]
        # While drawing, the layout is the user's and the slab's to change.
        if (pictures.layout or layouts.layout in LAYOUTS) and not (look.drawing and aim == _aimed):
            layouts.setLayout(pictures.layout or slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)
        if image is not None:
            slicer.app.applicationLogic().GetSelectionNode().SetActiveVolumeID(image.GetID())
        for name, logic in _list_views():
            default = Layers() if name in OWN_VIEWS else pictures.anatomy
            _set_layers(logic, pictures.by_view.get(name, default), keep_foreign=not is_new)
        _show_lobes(image, node, bool(pictures.anatomy.colours), restricted=bool(pictures.by_view))
        _show_browser(image, node, playing=look.cine)
        if aim != _aimed:
            _aimed[:] = aim
            aiming.aim(node, pictures, place)
            _aim_soon.start()
        pictures.remove_unused()
        caption_views()


def withdraw() -> None:
    """Take away all that does not belong to the image which another module has put on show."""
    exam = exam_of(shown_volume())
    if exam is None or exam is exam_of(_aimed[0]):
        return
    _aimed[:] = [None, None]
    for node in results_in(slicer.mrmlScene):
        if exam_of(node) not in (None, exam):
            node.SetDisplayVisibility(False)
    for name, logic in _list_views():
        own = logic.GetBackgroundLayer().GetVolumeNode()
        _set_layers(logic, Layers(None if name in OWN_VIEWS else own), keep_foreign=True)
    if (layouts := slicer.app.layoutManager()).layout in LAYOUTS:
        layouts.setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)


def is_showing(node: slicer.vtkMRMLSegmentationNode | None) -> bool:
    return node is not None and node is _aimed[1]


def shown_volume() -> slicer.vtkMRMLScalarVolumeNode | None:
    """Return the image in the coronal view: as a rule, the one that was loaded last."""
    layers = slicer.mrmlScene.GetSingletonNode("Green", "vtkMRMLSliceCompositeNode")
    return slicer.mrmlScene.GetNodeByID((layers and layers.GetBackgroundVolumeID()) or "")


def _list_views() -> Iterator[tuple[str, slicer.vtkMRMLSliceLogic]]:
    for logic in slicer.app.applicationLogic().GetSliceLogics():
        yield logic.GetSliceNode().GetLayoutName(), logic


def _set_layers(logic: slicer.vtkMRMLSliceLogic, wanted: Layers, *, keep_foreign: bool) -> None:
    """`keep_foreign` leaves in a usual view what the user has laid over the image."""
    view, layers = logic.GetSliceNode(), logic.GetSliceCompositeNode()
    is_own = view.GetLayoutName() in OWN_VIEWS
    if keep_foreign and view.GetSlabReconstructionEnabled():
        return
    with slicer.util.NodeModify(layers):
        if wanted.image or is_own:
            layers.SetBackgroundVolumeID(wanted.image and wanted.image.GetID())
        for layer, volume in (("Foreground", wanted.colours), ("Label", wanted.outlines)):
            there = slicer.mrmlScene.GetNodeByID(getattr(layers, f"Get{layer}VolumeID")() or "")
            if volume or is_own or not (keep_foreign and there) or is_picture(there):
                getattr(layers, f"Set{layer}VolumeID")(volume and volume.GetID())
                if layer == "Label":
                    # Linked views share this setting, so an empty one must not turn it off.
                    view.SetUseLabelOutline(is_own or bool(volume))
            if volume:
                getattr(layers, f"Set{layer}Opacity")(_MAP_OPACITY)
        if is_own:
            layers.SetLinkedControl(True)
            layers.SetHotLinkedControl(True)
            # Else deleting any volume makes Slicer copy one view's map into all of them.
            layers.SetInteractionFlagsModifier(0)
            # Else the next volume to be loaded would appear under this exam's maps.
            layers.SetDoPropagateVolumeSelection(False)


def _show_lobes(
    image: slicer.vtkMRMLScalarVolumeNode | None,
    node: slicer.vtkMRMLSegmentationNode | None,
    is_uncertain: bool,
    *,
    restricted: bool,
) -> None:
    """Hide every result but `node`, and every segmentation of another exam."""
    results, exam = results_in(slicer.mrmlScene), exam_of(image)
    for other in slicer.util.getNodesByClass(_SEGMENTATION):
        if other is node or other in results or exam_of(other) not in (None, exam):
            other.SetDisplayVisibility(other is node)
    if node is None or node.GetDisplayNode() is None:
        return
    # Segments are drawn over the layers, and their fill would hide the uncertainty.
    node.GetDisplayNode().SetOpacity2DFill(0 if is_uncertain else FILL_OPACITY)
    # Their fill would change the colours of a map, and they are not the last visit's.
    views = slicer.util.getNodesByClass("vtkMRMLAbstractViewNode") if restricted else []
    ids = [v.GetID() for v in views if v.GetLayoutName() not in {*OWN_VIEWS} - {ANATOMY}]
    for each in (node, *curves_of(node).values()):
        if (display := each.GetDisplayNode()) and [*display.GetViewNodeIDs()] != ids:
            display.SetViewNodeIDs(ids)


def _show_browser(
    image: slicer.vtkMRMLScalarVolumeNode | None,
    node: slicer.vtkMRMLSegmentationNode | None,
    *,
    playing: bool,
) -> None:
    for each in results_in(slicer.mrmlScene):
        if (cine := each.GetNodeReference(CINE)) and (browser := browser_of(cine)):
            browser.SetPlaybackActive(playing and each is node)
    if browser := image and browser_of(image):
        slicer.modules.sequences.showSequenceBrowser(browser)
    elif image and slicer.util.mainWindow():
        # It would play another exam's frames, and takes a row of a small screen.
        slicer.modules.sequences.setToolBarVisible(False)


class TemporaryChanges(ExitStack):
    """Changes to nodes that `close` takes back, except where the user has chosen anew."""

    def change(self, node: slicer.vtkMRMLNode, name: str, value: object) -> None:
        """Call the node's setter for the property `name`."""
        get, put = getattr(node, f"Get{name}"), getattr(node, f"Set{name}")
        before = get()
        self.callback(lambda: (get() or None) == (value or None) and put(before))
        put(value)
