"""The line that follows the mouse while a stroke is drawn."""

from typing import Any

import numpy as np
import vtk

from LungLobeMRLib.bridge.transforms import as_array


class Pen:
    """One stroke in the making, in one slice view."""

    def __init__(self, effect: Any, view: Any) -> None:
        self.view, self._effect = view, effect
        self._plane = self._to_world()
        self._positions: list[np.ndarray] = []
        self._points, self._line = vtk.vtkPoints(), vtk.vtkPolyLineSource()
        self._line.SetPoints(self._points)
        mapper = vtk.vtkPolyDataMapper2D()
        mapper.SetInputConnection(self._line.GetOutputPort())
        self._actor = vtk.vtkActor2D()
        self._actor.SetMapper(mapper)
        self._actor.GetProperty().SetColor(1, 1, 0)
        self._actor.GetProperty().SetLineWidth(2)
        effect.addActor2D(view, self._actor)

    @property
    def path(self) -> np.ndarray:
        """World positions of the mouse so far."""
        positions = np.array(self._positions)
        # A slip of the mouse wheel must not split a stroke over slices.
        return positions - np.outer((positions - self._plane[:, 3]) @ self.normal, self.normal)

    @property
    def normal(self) -> np.ndarray:
        normal = np.cross(self._plane[:, 0], self._plane[:, 1])
        return normal / np.linalg.norm(normal)

    def move_to(self, pixel: tuple[int, int]) -> None:
        # The view may have been zoomed or resized since the stroke began.
        self._positions.append(self._to_world() @ [*pixel, 0, 1])
        self._points.InsertNextPoint(*pixel, 0)
        self._points.Modified()
        self._line.Modified()
        self.view.sliceView().scheduleRender()

    def lift(self) -> None:
        self._effect.removeActor2D(self.view, self._actor)

    def _to_world(self) -> np.ndarray:
        return as_array(self.view.mrmlSliceNode().GetXYToRAS())[:3]
