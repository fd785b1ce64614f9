"""Playing steps, in order, to the voxels that they lead to."""

from collections.abc import Sequence

import numpy as np

from lobemr.anatomy.structures import LUNGS, Structure
from lobemr.fissures.borders import continue_lobes
from lobemr.fissures.correction import correct_fissure
from lobemr.fissures.edit_steps import KEEP, Patch, Step, find_paint
from lobemr.fissures.kinds import UNDIVIDED, any_of, is_undivided, lobe_labels
from lobemr.fissures.splitting import positions_of, split_lung
from lobemr.fissures.strokes import Stroke
from lobemr.images.grid import Grid
from lobemr.images.volume import Volume


def replay(steps: Sequence[Step], lung: Structure, grid: Grid) -> tuple[Volume, bool]:
    """Replay the steps for `lung`. Also tell whether strokes alone define its fissures."""
    labels = by_surfaces = Volume(np.zeros(grid.shape, np.uint8), grid)
    strokes = [step for step in steps if isinstance(step, Stroke) and step.fissure.lung == lung]
    defining: list[Stroke] = []
    for number, step in enumerate(steps):
        if isinstance(step, Patch):
            labels = apply_patch(labels, step, [lung])
            if step.yields_to:
                freed = (step.on(grid) != KEEP) & any_of(labels.voxels, lobe_labels(lung))
                freed &= any_of(by_surfaces.voxels, lobe_labels(lung))
                labels.voxels[freed] = by_surfaces.voxels[freed]
        elif step in strokes:
            earlier = strokes[: strokes.index(step)]
            if not defining and is_undivided(labels.voxels, lung):
                # The lung is divided once, by this stroke and all that are still to come.
                defining = _defining(strokes[len(earlier) :])
                labels = by_surfaces = split_lung(labels, lung, defining)
            if step not in defining:
                labels = correct_fissure(labels, step, earlier, find_paint(steps[:number], labels))
    return labels, bool(defining)


def _defining(strokes: Sequence[Stroke]) -> list[Stroke]:
    """Pick the strokes that define fissures: the first of each, and any not kept to one slice."""
    first = {stroke.fissure: stroke for stroke in reversed(strokes)}
    return [s for s in strokes if not s.one_slice or s is first[s.fissure]]


def apply_patch(labels: Volume, patch: Patch, lungs: Sequence[Structure] = LUNGS) -> Volume:
    labels = labels.with_voxels(labels.voxels.copy())
    patch.paste_into(labels)
    for lung in lungs if patch.shared_out else ():
        waiting = labels.voxels == UNDIVIDED[lung]
        if waiting.any() and not is_undivided(labels.voxels, lung):
            labels.voxels[waiting] = continue_lobes(labels, lung, positions_of(waiting, labels))
    return labels
