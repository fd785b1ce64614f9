"""Strokes to and from Slicer's .mrk.json files."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lobemr.errors import InputError
from lobemr.fissures.kinds import Fissure
from lobemr.fissures.strokes import Stroke, length_of
from lobemr.storage.staging import staged_file

MAX_MEGABYTES = 100
MAX_MARKUPS = 1000
MAX_METRES = 100
SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/"
    "Schema/markups-schema-v1.0.3.json#"
)
_TO_RAS = {"LPS": np.array([-1.0, -1.0, 1.0]), "RAS": np.ones(3)}
_MILLIMETRES = {"mm": 1.0, "um": 0.001}
_LINES = ("curve", "closedcurve", "line")


def read_strokes(path: Path, fissure: Fissure) -> list[Stroke]:
    """Read A stroke for each point list, line or curve in the file that has a placed point."""
    what = f"The file for the {fissure.name}, {path.name},"
    try:
        if path.stat().st_size > MAX_MEGABYTES * 2**20:
            raise InputError(f"{what} is over {MAX_MEGABYTES} MB. Resample its curves.")
        markups = json.loads(path.read_bytes())["markups"]
        if len(markups) > MAX_MARKUPS:
            raise InputError(f"{what} has over {MAX_MARKUPS} markups. Keep those of fewer slices.")
        strokes = [_stroke_of(markup, fissure, what) for markup in markups]
    except OSError as error:
        raise InputError(f"{what} cannot be read ({error.strerror}). Check its path.") from error
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(
            f"{what} is not a Slicer markups file. In Slicer, save the points as .mrk.json."
        ) from error
    if sum(length_of(s.points) for s in strokes if s.normal is not None) > MAX_METRES * 1000:
        raise InputError(f"{what} has over {MAX_METRES} m of curves. Check its units.")
    return [stroke for stroke in strokes if len(stroke.points)]


def write_strokes(strokes: Sequence[Stroke], path: Path) -> None:
    """Write one curve for each stroke, in LPS as Slicer writes them."""
    curves = [
        {
            "type": "Curve",
            "name": stroke.fissure.name.capitalize(),
            "coordinateSystem": "LPS",
            "coordinateUnits": "mm",
            "controlPoints": [{"position": at} for at in (stroke.points * _TO_RAS["LPS"]).tolist()],
        }
        for stroke in strokes
    ]
    with staged_file(path) as scratch:
        content = json.dumps({"@schema": SCHEMA, "markups": curves}, indent=1)
        scratch.write_text(content, encoding="utf-8")


def _stroke_of(markup: dict[str, Any], fissure: Fissure, what: str) -> Stroke:
    kind = markup.get("type", "Fiducial").strip().lower()
    if kind not in (*_LINES, "fiducial"):
        raise InputError(f"{what} holds a markup of type {markup['type']}. Use points or curves.")
    system = markup.get("coordinateSystem", "LPS").strip().upper()
    units = markup.get("coordinateUnits", "mm")
    # Units may be a code: its value, its scheme and its meaning.
    units = (units if isinstance(units, str) else units[0]).strip().lower()
    if system not in _TO_RAS or units not in _MILLIMETRES:
        raise InputError(f"{what} is in {system} and {units}. Save it in LPS or RAS, and mm.")
    placed = [
        point["position"]
        for point in markup.get("controlPoints", [])
        if point.get("positionStatus", "defined").lower() == "defined"
    ]
    points = np.array(placed, float).reshape(len(placed), 3) * _TO_RAS[system] * _MILLIMETRES[units]
    if not (np.abs(points) < 1e6).all():
        raise InputError(f"{what} has a position that is not a usable number. Delete that point.")
    return Stroke(fissure, points, _slice_normal(points) if kind in _LINES else None)


def _slice_normal(points: np.ndarray) -> np.ndarray | None:
    """Find the normal of the slice on which a curve was drawn; None if it wanders across slices."""
    if len(points) < 2:
        return None
    centred = points - points.mean(axis=0)
    # A straight line lies in many planes: coronal, sagittal and axial ones are the likeliest.
    normals = [*np.eye(3)[[1, 0, 2]], np.linalg.eigh(centred.T @ centred)[1][:, 0]]
    return next((normal for normal in normals if np.ptp(centred @ normal) < 0.05), None)
