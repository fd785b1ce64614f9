"""Strokes as markups curves, which the user can drag and delete."""

from dataclasses import replace

import numpy as np
import slicer
import vtk

from lobemr.fissures.kinds import HORIZONTAL
from lobemr.fissures.placement import MIN_LENGTH_MM
from lobemr.fissures.strokes import Stroke, length_of
from LungLobeMRLib.fissures.journal import strokes_of

CURVE = "vtkMRMLMarkupsCurveNode"
STROKE_ID = "LungLobeMR.Stroke"
_OWNER = "LungLobeMR.StrokeOf"


def curves_of(node: slicer.vtkMRMLSegmentationNode) -> dict[str, slicer.vtkMRMLMarkupsCurveNode]:
    """Return the segmentation's curves by stroke ID. Of two clones, the first counts."""
    curves = reversed(nodes_of(node.GetScene(), CURVE))
    return {c.GetAttribute(STROKE_ID): c for c in curves if c.GetNodeReference(_OWNER) is node}


def nodes_of(scene: slicer.vtkMRMLScene, kind: str) -> list[slicer.vtkMRMLNode]:
    return [scene.GetNthNodeByClass(n, kind) for n in range(scene.GetNumberOfNodesByClass(kind))]


def show_strokes(node: slicer.vtkMRMLSegmentationNode) -> None:
    """Add, move and remove curves until they are the segmentation's strokes."""
    curves, strokes = curves_of(node), strokes_of(node)
    for number, stroke in enumerate(strokes):
        curve = curves.pop(stroke.id, None) or _new_curve(node, stroke)
        if display := curve.GetDisplayNode():
            display.SetOpacity(0.25 if any(map(stroke.is_redrawn_by, strokes[number + 1 :])) else 1)
        if curve.GetTransformNodeID() != node.GetTransformNodeID():
            curve.SetAndObserveTransformNodeID(node.GetTransformNodeID())
        if not _same(_points_of(curve), stroke.points):
            with slicer.util.NodeModify(curve):
                curve.RemoveAllControlPoints()
                for point in stroke.points:
                    curve.AddControlPoint(vtk.vtkVector3d(*point))
    for curve in curves.values():
        node.GetScene().RemoveNode(curve)


def changed_strokes(node: slicer.vtkMRMLSegmentationNode) -> dict[str, Stroke | None]:
    """Return by ID the strokes whose curves were moved, and None for deleted ones."""
    curves = curves_of(node)
    changes: dict[str, Stroke | None] = {}
    for stroke in strokes_of(node):
        points = _points_of(curves[stroke.id]) if stroke.id in curves else np.zeros((0, 3))
        if not _same(points, stroke.points):
            is_line = length_of(points) >= MIN_LENGTH_MM
            changes[stroke.id] = replace(stroke, points=points) if is_line else None
    return changes


def is_hovering(node: slicer.vtkMRMLSegmentationNode) -> bool:
    """Whether the mouse is on a point of one of the curves."""
    displays = [curve.GetDisplayNode() for curve in curves_of(node).values()]
    return any(d and d.GetActiveComponentType() == d.ComponentControlPoint for d in displays)


def _points_of(curve: slicer.vtkMRMLMarkupsCurveNode) -> np.ndarray:
    points = [
        tuple(curve.GetNthControlPointPosition(n))
        for n in range(curve.GetNumberOfControlPoints())
        if curve.GetNthControlPointPositionStatus(n) == curve.PositionDefined
    ]
    return np.reshape(points, (-1, 3))


def _same(these: np.ndarray, those: np.ndarray) -> bool:
    # Saving a scene rounds positions.
    return these.shape == those.shape and np.allclose(these, those, rtol=0, atol=0.01)


def _new_curve(
    node: slicer.vtkMRMLSegmentationNode, stroke: Stroke
) -> slicer.vtkMRMLMarkupsCurveNode:
    scene = node.GetScene()
    curve = scene.AddNewNodeByClass(
        CURVE, scene.GenerateUniqueName(stroke.fissure.name.capitalize())
    )
    curve.SetAttribute(STROKE_ID, stroke.id)
    curve.SetNodeReferenceID(_OWNER, node.GetID())
    curve.SetCurveTypeToLinear()
    curve.CreateDefaultDisplayNodes()
    display = curve.GetDisplayNode()
    with slicer.util.NodeModify(display):
        display.SetSelectedColor(
            *((1, 0.3, 0.3) if stroke.fissure.key == HORIZONTAL.key else (1, 1, 1))
        )
        display.SetPropertiesLabelVisibility(False)
        display.SetGlyphScale(1.5)
        display.SetLineThickness(0.4)
        # Otherwise a point dragged in a 3D view jumps on to whatever surface is behind it.
        display.SetSnapMode(display.SnapModeUnconstrained)
    return curve
