"""Lobes as the outcome of a list of steps: strokes, and voxels that were set some other way.

A stroke can be moved or deleted long after it was drawn, because the steps can be played again.
Whatever Paint, Scissors or any other tool did in between is one of those steps.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from lobemr.anatomy import LUNGS, Structure
from lobemr.fissures.borders import lobes_continued
from lobemr.fissures.correction import corrected
from lobemr.fissures.kinds import UNDIVIDED, any_of, is_undivided, lobe_labels, lung_labels
from lobemr.fissures.patches import KEEP, Patch
from lobemr.fissures.splitting import positions_of, split_lung
from lobemr.fissures.strokes import Stroke
from lobemr.images.grid import Grid
from lobemr.images.volume import Volume

Step = Stroke | Patch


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
        return _strokes(self.steps)

    def with_voxels(self, labels: Volume) -> "History":
        """Take in what other tools have changed since the last step."""
        patch = Patch.of(labels, labels.voxels != self.labels.voxels)
        return self if patch is None else History((*self.steps, patch), labels, self.drawn)

    def with_stroke(self, stroke: Stroke) -> "History":
        steps, lung = (*self.steps, stroke), stroke.fissure.lung
        if lung in self.drawn or is_undivided(self.labels.voxels, lung):
            return self._replaying(steps, [lung])
        return History(steps, corrected(self.labels, stroke, self.strokes), self.drawn)

    def with_strokes_changed(self, changes: Mapping[str, Stroke | None]) -> "History":
        """Replace strokes by ID, or delete those given as None. Painted voxels stay."""
        steps = [changes.get(s.id, s) if isinstance(s, Stroke) else s for s in self.steps]
        lungs = {stroke.fissure.lung for stroke in self.strokes if stroke.id in changes}
        after = self._replaying([step for step in steps if step is not None], list(lungs))
        painted = self._painted() == self.labels.voxels
        kept = np.where(painted, self.labels.voxels, after.labels.voxels)
        return after.with_voxels(self.labels.with_voxels(kept))

    def with_added_lung_shared_out(self) -> "History":
        """Hand lung that is in no lobe, or was painted on to the outline, to the lobe it is by."""
        voxels, added = self.labels.voxels, self._painted_on()
        waiting = voxels.copy()
        for lung in LUNGS:
            waiting[added & any_of(voxels, lobe_labels(lung))] = UNDIVIDED[lung]
        divided = tuple(UNDIVIDED[lung] for lung in LUNGS if not is_undivided(voxels, lung))
        if not divided:
            return self
        patch = Patch.of(
            self.labels.with_voxels(waiting), any_of(waiting, divided), shared_out=True
        )
        if patch is None:
            return self
        return History((*self.steps, patch), _patched(self.labels, patch), self.drawn)

    def _replaying(self, steps: Sequence[Step], lungs: Sequence[Structure]) -> "History":
        """The outcome of other steps, which differ from ours only for `lungs`."""
        voxels, drawn = self.labels.voxels, set(self.drawn) - set(lungs)
        for lung in lungs:
            labels, is_drawn = _replay(steps, lung, self.labels.grid)
            voxels = np.where(any_of(labels.voxels, lung_labels(lung)), labels.voxels, voxels)
            drawn |= {lung} if is_drawn else set()
        return History(tuple(steps), self.labels.with_voxels(voxels), frozenset(drawn))

    def _painted(self) -> np.ndarray:
        """The label last given to each voxel by another tool; KEEP where there is none."""
        painted = self.labels.with_voxels(np.full(self.labels.grid.shape, KEEP, np.uint8))
        for patch in self.steps[1:]:
            if isinstance(patch, Patch):
                patch.paste_into(painted)
        # Lung that is in no lobe yet is for strokes to divide.
        painted.voxels[any_of(painted.voxels, tuple(UNDIVIDED.values()))] = KEEP
        return painted.voxels

    def _painted_on(self) -> np.ndarray:
        """Voxels outside the starting outline that were given their lobe with a brush."""
        start = self.labels.with_voxels(np.zeros(self.labels.grid.shape, np.uint8))
        for patch in self.steps[:1]:
            assert isinstance(patch, Patch)
            patch.paste_into(start)
        return (start.voxels == 0) & (self._painted() != KEEP)


def _strokes(steps: Sequence[Step]) -> list[Stroke]:
    return [step for step in steps if isinstance(step, Stroke)]


def _replay(steps: Sequence[Step], lung: Structure, grid: Grid) -> tuple[Volume, bool]:
    """Labels that are right for `lung`, and whether strokes alone define its fissures."""
    labels = Volume(np.zeros(grid.shape, np.uint8), grid)
    strokes = [stroke for stroke in _strokes(steps) if stroke.fissure.lung == lung]
    defining: list[Stroke] = []
    painted = np.zeros(grid.shape, bool)
    for step in steps:
        if isinstance(step, Patch):
            before, labels = labels, _patched(labels, step, [lung])
            if defining and not step.shared_out:
                painted |= (labels.voxels != before.voxels) & any_of(
                    labels.voxels, lobe_labels(lung)
                )
        elif step in strokes:
            earlier = strokes[: strokes.index(step)]
            if not defining and is_undivided(labels.voxels, lung):
                defining = _defining(strokes[len(earlier) :])
                labels = split_lung(labels, lung, defining)
            if step not in defining:
                labels = corrected(labels, step, earlier)
            elif painted.any():
                # The surface already follows this stroke, but older paint may lie across it.
                moved = corrected(labels, step, earlier).voxels
                labels = labels.with_voxels(np.where(painted, moved, labels.voxels))
    return labels, bool(defining)


def _defining(strokes: Sequence[Stroke]) -> list[Stroke]:
    """Strokes confined to a slice only correct, but a fissure's first has nothing to correct."""
    first = {stroke.fissure: stroke for stroke in reversed(strokes)}
    return [s for s in strokes if not s.one_slice or s is first[s.fissure]]


def _patched(labels: Volume, patch: Patch, lungs: Sequence[Structure] = LUNGS) -> Volume:
    labels = labels.with_voxels(labels.voxels.copy())
    patch.paste_into(labels)
    for lung in lungs if patch.shared_out else ():
        waiting = labels.voxels == UNDIVIDED[lung]
        if waiting.any() and not is_undivided(labels.voxels, lung):
            labels.voxels[waiting] = lobes_continued(labels, lung, positions_of(waiting, labels))
    return labels
