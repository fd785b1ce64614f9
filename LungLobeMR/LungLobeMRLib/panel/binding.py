"""Keeping a panel's controls tied to the settings of whichever scene is open."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

import qt
import slicer
import vtk
from slicer.util import VTKObservationMixin

Settings = TypeVar("Settings")


class BoundPanel(VTKObservationMixin, ABC, Generic[Settings]):
    """A panel that ties its controls anew whenever a scene replaces the parameter node."""

    def __init__(self, settings_in_scene: Callable[[], Settings]) -> None:
        super().__init__()
        self._settings_in_scene = settings_in_scene
        # Slicer's decorator adds methods that a type checker cannot see.
        self._settings: Any = None

    def settings(self) -> Settings:
        return self._settings or self._settings_in_scene()

    def _follow_scene(self, controls: Mapping[str, qt.QWidget]) -> None:
        """Tie `controls`, keyed by the name of their setting, to this and every later scene."""
        self._controls = controls
        scene = slicer.mrmlScene
        self.addObserver(scene, scene.StartCloseEvent, self._on_close)
        self.addObserver(scene, scene.StartImportEvent, self._unbind)
        self.addObserver(scene, scene.EndCloseEvent, self._bind)
        self.addObserver(scene, scene.EndImportEvent, self._bind)
        self._bind()

    @abstractmethod
    def _on_bound(self, settings: Settings) -> None: ...

    @abstractmethod
    def _on_settings(self, *_: object) -> None: ...

    def _on_close(self, *_: object) -> None:
        self._unbind()

    def _bind(self, *_: object) -> None:
        self._unbind()
        self._settings = self._settings_in_scene()
        settings: Any = self._settings
        self._gui_tag = settings.connectParametersToGui(self._controls)
        self.addObserver(settings.parameterNode, vtk.vtkCommand.ModifiedEvent, self._on_settings)
        self._on_bound(settings)

    def _unbind(self, *_: object) -> None:
        if settings := self._settings:
            self._settings = None
            settings.disconnectGui(self._gui_tag)
            self.removeObservers(self._on_settings)
