"""The steps of a history, which are strokes and patches of voxels, and their text in a scene."""

import base64
import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lobemr.anatomy.structures import LUNGS
from lobemr.errors import InputError
from lobemr.fissures.kinds import FISSURES, UNDIVIDED, Fissure, any_of
from lobemr.fissures.strokes import Stroke
from lobemr.images.grid import Grid
from lobemr.images.masks import bounding_box
from lobemr.images.volume import Volume

KEEP = 255
FORMAT_VERSION = 2


@dataclass(frozen=True, eq=False)
class Patch:
    """Voxels that another tool set. `values` is KEEP where the patch says nothing."""

    values: Volume
    # Set if these are lung that is to be handed to the lobes next to it.
    shared_out: bool = False
    # Set if these are painted voxels that give way to the stroke with this ID.
    yields_to: str = ""

    @classmethod
    def of(
        cls, labels: Volume, mask: np.ndarray, *, shared_out: bool = False, yields_to: str = ""
    ) -> "Patch | None":
        """Make a patch of the labels under `mask`; None if it is empty."""
        if not mask.any():
            return None
        box = bounding_box(mask)
        part = labels.cropped(box)
        values = part.with_voxels(np.where(mask[box], part.voxels, np.uint8(KEEP)))
        return cls(values, shared_out, yields_to)

    def on(self, grid: Grid) -> np.ndarray:
        """Return the values on the whole of `grid`."""
        whole = Volume(np.full(grid.shape, KEEP, np.uint8), grid)
        self.paste_into(whole)
        return whole.voxels

    def fits(self, grid: Grid) -> bool:
        """Tell whether `grid` has the same voxels, though it may start and end elsewhere."""
        own = self.values.grid
        affine = grid.affine.copy()
        affine[:3, 3] = grid.to_ras(self._start_in(grid))
        return own.matches(Grid(own.shape, affine))

    def paste_into(self, labels: Volume) -> None:
        start = self._start_in(labels.grid)
        first = np.maximum(start, 0)
        last = np.maximum(np.minimum(start + self.values.grid.shape, labels.grid.shape), first)
        values = self.values.voxels[tuple(map(slice, first - start, last - start))]
        np.copyto(labels.voxels[tuple(map(slice, first, last))], values, where=values != KEEP)

    def _start_in(self, grid: Grid) -> np.ndarray:
        return np.rint(grid.to_indices(self.values.grid.affine[:3, 3])).astype(int)


Step = Stroke | Patch


def find_paint(steps: Sequence[Step], labels: Volume) -> np.ndarray:
    """Return a mask of the voxels that still have the label that another tool last gave them."""
    painted = labels.with_voxels(np.full(labels.grid.shape, KEEP, np.uint8))
    for patch in steps[1:]:
        if isinstance(patch, Patch) and patch.yields_to:
            painted.voxels[patch.on(painted.grid) != KEEP] = KEEP
        elif isinstance(patch, Patch):
            patch.paste_into(painted)
    # Lung that is in no lobe yet is for strokes to divide.
    return (painted.voxels == labels.voxels) & ~any_of(labels.voxels, tuple(UNDIVIDED.values()))


def step_to_text(step: Step) -> str:
    fields: dict[str, object]
    if isinstance(step, Stroke):
        fields = {
            "fissure": step.fissure.key,
            "lung": step.fissure.lung.label,
            "sides": [step.fissure.above, step.fissure.below, step.fissure.normal],
            "points": step.points.tolist(),
            "normal": np.asarray(step.normal).tolist(),
            "one_slice": step.one_slice,
            "id": step.id,
            "local": step.local,
        }
    else:
        fields = {
            "shape": step.values.grid.shape,
            "affine": step.values.grid.affine.tolist(),
            "voxels": base64.b64encode(zlib.compress(step.values.voxels.tobytes(), 3)).decode(),
            "shared_out": step.shared_out,
            "yields_to": step.yields_to,
        }
    return json.dumps({"format_version": FORMAT_VERSION, **fields})


def step_from_text(text: str) -> Step:
    fields = json.loads(text)
    if fields["format_version"] > FORMAT_VERSION:
        raise InputError("These strokes were drawn with a newer LungLobeMR. Update the extension.")
    if "fissure" in fields:
        points, normal = np.array(fields["points"]), np.array(fields["normal"])
        fissure = FISSURES[fields["fissure"]]
        if "sides" in fields:
            fissure = Fissure(fissure.key, LUNGS[fields["lung"] - 1], *map(tuple, fields["sides"]))
        local = fields.get("local", True)
        return Stroke(fissure, points, normal, fields["one_slice"], fields["id"], local)
    voxels = np.frombuffer(zlib.decompress(base64.b64decode(fields["voxels"])), np.uint8)
    if fields["format_version"] == 1:
        # Its 6 and 7 were lung in no lobe.
        voxels = np.array([*range(6), *UNDIVIDED.values(), *range(8, 256)], np.uint8)[voxels]
    grid = Grid(fields["shape"], fields["affine"])
    return Patch(
        Volume(voxels.reshape(grid.shape), grid), fields["shared_out"], fields["yields_to"]
    )
