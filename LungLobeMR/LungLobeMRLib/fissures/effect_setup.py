"""Adding the Fissure effect to the Segment Editor.

This runs at every start of Slicer, so whatever needs SciPy or SimpleITK is imported on first use.
"""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import slicer

from LungLobeMRLib.fissures import STEPS_ROLE

if TYPE_CHECKING:
    from LungLobeMRLib.fissures.curve_watcher import StrokeWatcher

EFFECT_NAME = "Fissure"


@cache
def register_effect() -> None:
    """Add the effect, once the application has started. Further calls do nothing."""
    new_effect().self().register()
    slicer.mrmlScene.AddObserver(slicer.mrmlScene.EndImportEvent, _watch_loaded_strokes)
    _watch_loaded_strokes()


def new_effect() -> Any:
    import qSlicerSegmentationsEditorEffectsPythonQt as effects

    effect = effects.qSlicerSegmentEditorScriptedEffect(None)
    effect.setPythonSource(Path(__file__).with_name("SegmentEditorFissureEffect.py").as_posix())
    return effect


@cache
def watch_strokes() -> "StrokeWatcher":
    """From now on, keep curves and lobes in step. Further calls do nothing."""
    from LungLobeMRLib.fissures.curve_watcher import StrokeWatcher

    return StrokeWatcher(slicer.mrmlScene)


def _watch_loaded_strokes(*_: Any) -> None:
    nodes = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
    if any(node.GetNodeReference(STEPS_ROLE) for node in nodes):
        watch_strokes()
