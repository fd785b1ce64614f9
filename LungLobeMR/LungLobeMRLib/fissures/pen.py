"""The line that follows the mouse while a stroke is drawn."""

from typing import Any

import numpy as np
import vtk

from LungLobeMRLib.bridge.transforms import as_array


class Pen:
    """One stroke in the making, in one slice view."""

    def __init__(self, effect: Any, view: Any) -> None:
        self.view, self._effect = view, effect
        # Kept from the start, so that a slip of the mouse wheel cannot split a stroke over slices.
        self._to_world = as_array(view.mrmlSliceNode().GetXYToRAS())
        self._pixels: list[tuple[int, int]] = []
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
        return np.array(self._pixels) @ self._to_world[:3, :2].T + self._to_world[:3, 3]

    @property
    def normal(self) -> np.ndarray:
        normal = np.cross(self._to_world[:3, 0], self._to_world[:3, 1])
        return normal / np.linalg.norm(normal)

    def move_to(self, pixel: tuple[int, int]) -> None:
        self._pixels.append(pixel)
        self._points.InsertNextPoint(*pixel, 0)
        self._points.Modified()
        self._line.Modified()
        self.view.sliceView().scheduleRender()

    def lift(self) -> None:
        self._effect.removeActor2D(self.view, self._actor)
