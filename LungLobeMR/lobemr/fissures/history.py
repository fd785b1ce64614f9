"""Lobes as the outcome of a list of steps: strokes, and voxels that were set some other way.

A stroke can be moved or deleted long after it was drawn, because the steps can be played again.
Whatever Paint, Scissors or any other tool did in between is one of those steps.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lobemr.anatomy.structures import LUNGS, Structure
from lobemr.fissures.added import with_added_lung_undivided
from lobemr.fissures.correction import correct_fissure
from lobemr.fissures.edit_steps import KEEP, Patch, Step, find_paint
from lobemr.fissures.kinds import UNDIVIDED, any_of, is_undivided, lung_labels
from lobemr.fissures.playback import apply_patch, replay
from lobemr.fissures.strokes import Stroke
from lobemr.images.grid import Grid
from lobemr.images.volume import Volume


@dataclass(frozen=True, eq=False)
class History:
    """`labels` is what `steps` lead to. The first step is the patch of the starting voxels."""

    steps: tuple[Step, ...]
    labels: Volume
    # The lungs whose fissures come from strokes alone.
    drawn: frozenset[Structure] = frozenset()

    @classmethod
    def starting_from(cls, labels: Volume) -> "History":
        return cls((), labels.with_voxels(np.zeros_like(labels.voxels))).with_voxels(labels)

    @classmethod
    def replayed(cls, steps: Sequence[Step], grid: Grid) -> "History":
        labels = Volume(np.zeros(grid.shape, np.uint8), grid)
        return cls(tuple(steps), labels)._replaying(steps, LUNGS)

    @property
    def strokes(self) -> list[Stroke]:
        return [step for step in self.steps if isinstance(step, Stroke)]

    def with_voxels(self, labels: Volume) -> "History":
        """Take in what other tools have changed since the last step."""
        patch = Patch.of(labels, labels.voxels != self.labels.voxels)
        return self if patch is None else History((*self.steps, patch), labels, self.drawn)

    def with_stroke(self, stroke: Stroke) -> "History":
        steps, lung = (*self.steps, stroke), stroke.fissure.lung
        if lung in self.drawn:
            return self._replaying((*steps, *self._paint_in_the_way_of(stroke)), [lung])
        if is_undivided(self.labels.voxels, lung):
            return self._replaying(steps, [lung])
        labels = correct_fissure(self.labels, stroke, self.strokes, self._painted())
        return History(steps, labels, self.drawn)

    def with_strokes_changed(self, changes: Mapping[str, Stroke | None]) -> "History":
        """Replace strokes by ID, or delete those given as None. Painted voxels stay."""
        steps: list[Step] = []
        for step in self.steps:
            if isinstance(step, Stroke):
                steps += filter(None, [changes.get(step.id, step)])
            elif changes.get(step.yields_to, step) is not None:
                steps.append(step)
        lungs = {stroke.fissure.lung for stroke in self.strokes if stroke.id in changes}
        after = self._replaying(steps, list(lungs))
        painted = self._painted()
        kept = np.where(painted, self.labels.voxels, after.labels.voxels)
        return after.with_voxels(self.labels.with_voxels(kept))

    def with_lung_added(self, added: Volume) -> "History":
        """Take in new lung, given as UNDIVIDED labels, and hand it to the lobes that it is by."""
        patch = Patch.of(added, added.voxels > 0, shared_out=True)
        if patch is None:
            return self
        return History((*self.steps, patch), apply_patch(self.labels, patch), self.drawn)

    def with_added_lung_shared_out(self) -> "History":
        """Give lung that is in no lobe, or was painted on to the mask, to the nearest lobe."""
        voxels, start = self.labels.voxels, self.steps[0]
        assert isinstance(start, Patch)
        painted = self._painted() & (voxels > 0)
        waiting = with_added_lung_undivided(voxels, painted, start.on(self.labels.grid) == KEEP)
        divided = tuple(UNDIVIDED[lung] for lung in LUNGS if not is_undivided(voxels, lung))
        return self.with_lung_added(self.labels.with_voxels(waiting * np.isin(waiting, divided)))

    def _replaying(self, steps: Sequence[Step], lungs: Sequence[Structure]) -> "History":
        """Replay other steps, which differ from ours only for `lungs`."""
        voxels, drawn = self.labels.voxels, set(self.drawn) - set(lungs)
        for lung in lungs:
            labels, is_drawn = replay(steps, lung, self.labels.grid)
            voxels = np.where(any_of(labels.voxels, lung_labels(lung)), labels.voxels, voxels)
            drawn |= {lung} if is_drawn else set()
        return History(tuple(steps), self.labels.with_voxels(voxels), frozenset(drawn))

    def _paint_in_the_way_of(self, stroke: Stroke) -> list[Patch]:
        """Find the paint that a new stroke must clear, as it lies on top of drawn surfaces."""
        painted = self._painted()
        if stroke.one_slice or not painted.any():
            return []
        moved = correct_fissure(self.labels, replace(stroke, local=True), self.strokes)
        patch = Patch.of(moved, painted & (moved.voxels != self.labels.voxels), yields_to=stroke.id)
        return [patch] if patch else []

    def _painted(self) -> np.ndarray:
        return find_paint(self.steps, self.labels)
