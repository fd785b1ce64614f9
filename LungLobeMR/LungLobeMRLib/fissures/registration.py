"""Adding the Fissure effect to the Segment Editor."""

from functools import cache
from pathlib import Path
from typing import Any

from LungLobeMRLib.fissures.watcher import stroke_watcher

EFFECT_NAME = "Fissure"


@cache
def register_effect() -> None:
    """Call once the application has started. Further calls do nothing."""
    stroke_watcher()
    new_effect().self().register()


def new_effect() -> Any:
    import qSlicerSegmentationsEditorEffectsPythonQt as effects

    effect = effects.qSlicerSegmentEditorScriptedEffect(None)
    effect.setPythonSource(Path(__file__).with_name("SegmentEditorFissureEffect.py").as_posix())
    return effect
