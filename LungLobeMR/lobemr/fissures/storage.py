"""The steps of a history as text, for keeping in a scene."""

import base64
import json
import zlib

import numpy as np

from lobemr.errors import InputError
from lobemr.fissures.kinds import FISSURES
from lobemr.fissures.patches import Patch
from lobemr.fissures.replay import Step
from lobemr.fissures.strokes import Stroke
from lobemr.images.grid import Grid
from lobemr.images.volume import Volume

FORMAT_VERSION = 1


def step_to_text(step: Step) -> str:
    fields: dict[str, object]
    if isinstance(step, Stroke):
        fields = {
            "fissure": step.fissure.key,
            "points": step.points.tolist(),
            "normal": np.asarray(step.normal).tolist(),
            "one_slice": step.one_slice,
            "id": step.id,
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
        return Stroke(fissure, points, normal, fields["one_slice"], fields["id"])
    voxels = np.frombuffer(zlib.decompress(base64.b64decode(fields["voxels"])), np.uint8)
    grid = Grid(fields["shape"], fields["affine"])
    return Patch(
        Volume(voxels.reshape(grid.shape), grid), fields["shared_out"], fields["yields_to"]
    )
