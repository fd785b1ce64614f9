"""A segmentation's lungs and lobes as one label map in the node's own coordinates, and back.

Voxels are written straight into the segments. The editor's masking and overwrite settings, and
its source volume, therefore have no say.
"""

from collections.abc import Sequence

import numpy as np
import slicer
import vtk

from lobemr.anatomy.sides import label_sides
from lobemr.anatomy.structures import LEFT_LUNG, LUNG_OF, LUNGS, RIGHT_LUNG
from lobemr.errors import InputError
from lobemr.fissures.kinds import UNDIVIDED, any_of, lobe_labels, mark_undivided
from lobemr.images.grid import Grid
from lobemr.images.masks import centre_and_spread
from lobemr.images.volume import Volume
from LungLobeMRLib.bridge.segment_reading import (
    GEOMETRY,
    LABELMAP,
    all_segments,
    anatomy_of,
    lung_segment_ids,
    masks_of,
    segment_ids,
    segmentation_grid,
    structure_of,
)
from LungLobeMRLib.bridge.segment_writing import write_labels
from LungLobeMRLib.bridge.transforms import as_array, linear_to_world


class LungSegments:
    """One reading of a node, and the writing that follows it."""

    def __init__(self, node: slicer.vtkMRMLSegmentationNode) -> None:
        to_world = linear_to_world(node)
        if to_world is None:
            raise InputError(
                "The segmentation is under a non-linear transform. Harden it in the Data module."
            )
        keep_own_grid(node)
        self._node, self._world = node, segmentation_grid(node)
        self.from_world = np.linalg.inv(to_world)
        self.grid = Grid(self._world.shape, self.from_world @ self._world.affine)
        self.anatomy = anatomy_of(node)
        self._taken: list[str] = []

    def to_own_coordinates(
        self, path: np.ndarray, normal: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Convert a world path, and the normal of its plane."""
        turn, shift = self.from_world[:3, :3], self.from_world[:3, 3]
        normal = np.linalg.solve(turn.T, normal)
        return path @ turn.T + shift, normal / np.linalg.norm(normal)

    def read(self, expected: Volume | None = None, added: Sequence[str] | None = None) -> Volume:
        """Read the lobes, and lung in no lobe. `added` names further segments of lung.

        Where Paint has left two lobes overlapping, the one that is not `expected` is the newer.
        """
        node, lobes = self._node, segment_ids(self._node, LUNG_OF)
        lungs = [key for key, segment in all_segments(node).items() if structure_of(segment)]
        others = [*(lungs if lobes else lung_segment_ids(node)), *(added or ())]
        others = [key for key in dict.fromkeys(others) if key not in lobes.values()]
        masks = masks_of(node, [*lobes.values(), *others], self._world)
        voxels = np.zeros(self.grid.shape, np.uint8)
        for lobe, key in lobes.items():
            mask = masks[key]
            if expected is not None:
                mask = mask & ((voxels == 0) | (expected.voxels != lobe.label))
            np.copyto(voxels, lobe.label, where=mask)
        # An outline that is kept beside its lobes stays as it is, and is read only on request.
        size = np.count_nonzero(voxels)
        outlines = [key for key in others if np.count_nonzero(voxels[masks[key]]) > size / 4]
        self._taken = [*lobes.values(), *(key for key in others if key not in outlines)]
        wanted = others if added is not None else self._taken[len(lobes) :]
        self._add_undivided(voxels, {key: masks[key] for key in wanted})
        for lung in LUNGS:
            if len(left_over := self.anatomy.lobes_of(lung)) == 1:
                voxels[voxels == UNDIVIDED[lung]] = left_over[0].label
        if not voxels.any():
            raise InputError("The segmentation holds no lung. Segment or paint the lungs first.")
        return Volume(voxels, self.grid)

    def write(self, labels: Volume) -> list[str]:
        """Replace the segments that were read, and return the IDs of those that now hold lung."""
        voxels = labels.voxels
        divided = [lung for lung in LUNGS if any_of(voxels, lobe_labels(lung)).any()]
        waiting = {lung: mask for lung in LUNGS if (mask := voxels == UNDIVIDED[lung]).any()}
        owned = {*sum(map(self.anatomy.lobes_of, LUNGS), ()), *segment_ids(self._node)}
        lobes = tuple(lobe for lobe, lung in LUNG_OF.items() if lung in divided and lobe in owned)
        had_surface = self._node.GetSegmentation().ContainsRepresentation("Closed surface")
        # Removed after others were added, they would leave rows without icons in the editor.
        for key in set(self._taken) - set(segment_ids(self._node, (*lobes, *waiting)).values()):
            self._node.RemoveSegment(key)
        written: list[str] = []
        if divided:
            written += write_labels(self._node, Volume(voxels, self._world), lobes).values()
        if waiting:
            sides = np.zeros_like(voxels)
            for lung, mask in waiting.items():
                np.copyto(sides, lung.label, where=mask)
            written += write_labels(self._node, Volume(sides, self._world), tuple(waiting)).values()
        if had_surface:
            self._node.CreateClosedSurfaceRepresentation()
        return written

    def _add_undivided(self, voxels: np.ndarray, masks: dict[str, np.ndarray]) -> None:
        named = {lung: key for lung, key in segment_ids(self._node, LUNGS).items() if key in masks}
        if len(named) == 2 and not voxels.any():
            self._check_sides(masks[named[LEFT_LUNG]], masks[named[RIGHT_LUNG]])
        for lung, key in named.items():
            np.copyto(voxels, UNDIVIDED[lung], where=masks.pop(key) & (voxels == 0))
        # Each segment keeps a value of its own, so that a border between the lungs is respected.
        parts = np.minimum(voxels, 1)
        for value, mask in enumerate(masks.values(), start=2):
            np.copyto(parts, min(value, 255), where=mask & (voxels == 0))
        if masks and (unnamed := parts > 1).any():
            voxels[unnamed] = mark_undivided(
                label_sides(Volume(parts, self._world)).voxels[unnamed]
            )

    def _check_sides(self, left: np.ndarray, right: np.ndarray) -> None:
        if left.any() and right.any():
            centres = [centre_and_spread(mask, np.ones(3))[0] for mask in (left, right)]
            if np.subtract(*self._world.to_ras(centres)[:, 0]) > 0:
                raise InputError(
                    "The segment of the left lung lies on the patient's right. "
                    "Correct the segments' names, or the image's orientation."
                )


def keep_own_grid(node: slicer.vtkMRMLSegmentationNode) -> None:
    """Have the editor work on the grid of the lung's voxels, not on that of some other volume."""
    segmentation = node.GetSegmentation()
    segments = sorted(all_segments(node).values(), key=lambda segment: not structure_of(segment))
    layers = [segment.GetRepresentation(LABELMAP) for segment in segments]
    layer = next((each for each in layers if each is not None and not each.IsEmpty()), None)
    if layer is None:
        return
    reference = slicer.vtkOrientedImageData()
    if geometry := segmentation.GetConversionParameter(GEOMETRY):
        slicer.vtkSegmentationConverter.DeserializeImageGeometry(geometry, reference, False)
    if not geometry or not _same_lattice(layer, reference):
        segmentation.SetConversionParameter(
            GEOMETRY, slicer.vtkSegmentationConverter.SerializeImageGeometry(layer)
        )


def _same_lattice(one: slicer.vtkOrientedImageData, other: slicer.vtkOrientedImageData) -> bool:
    """Whether each voxel of one is a voxel of the other, whatever the order of their axes."""
    matrices = [vtk.vtkMatrix4x4(), vtk.vtkMatrix4x4()]
    one.GetImageToWorldMatrix(matrices[0])
    other.GetWorldToImageMatrix(matrices[1])
    mapping = as_array(matrices[1]) @ as_array(matrices[0])
    whole = np.rint(mapping)
    return bool(np.allclose(mapping, whole, atol=2e-3) and np.abs(whole[:3, :3]).sum() == 3)
