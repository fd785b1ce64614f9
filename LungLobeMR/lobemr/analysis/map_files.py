"""`maps.npz`: all of an exam's maps, from which its numbers are counted again after an edit."""

import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import asdict, fields
from weakref import WeakKeyDictionary

import numpy as np

from lobemr.errors import InputError
from lobemr.functional.exam_maps import FunctionMaps, Settings
from lobemr.functional.slice_quality import SliceQuality
from lobemr.functional.slice_signals import SliceSignals
from lobemr.functional.warping import Motion
from lobemr.images.grid import Grid

MAPS_FILE = "maps.npz"
_VERSION = 2
_CURVES = [field.name for field in fields(SliceSignals)]
# Maps never change, and compressing them is the slowest part of saving a correction.
_contents: WeakKeyDictionary[FunctionMaps, bytes] = WeakKeyDictionary()


def maps_to_bytes(maps: FunctionMaps) -> bytes:
    if maps not in _contents:
        content = io.BytesIO()
        # As numpy.savez_compressed, but several times as fast, and with no time of writing in it.
        with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name, values in _to_arrays(maps).items():
                with archive.open(f"{name}.npy", "w") as member:
                    np.lib.format.write_array(member, values, allow_pickle=False)
        _contents[maps] = content.getvalue()
    return _contents[maps]


def maps_from_bytes(content: bytes) -> FunctionMaps:
    try:
        with np.load(io.BytesIO(content)) as stored:
            maps = _from_arrays(stored)
    except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{MAPS_FILE} is damaged. Analyse the exam again.") from error
    _contents[maps] = content
    return maps


def _to_arrays(maps: FunctionMaps) -> dict[str, np.ndarray]:
    about = {
        "version": _VERSION,
        "settings": asdict(maps.settings),
        "frames": maps.frames,
        "slices": [asdict(quality) for quality in maps.slices],
        "slice_axis": maps.slice_axis,
        "slice_of_plane": maps.slice_of_plane,
        "nodes": [motion and (motion.origin, motion.step) for motion in maps.motions],
        "signals": [signals is not None for signals in maps.signals],
    }
    arrays = {"about": np.array(json.dumps(about)), "affine": maps.grid.affine}
    arrays |= {f"map_{name}": values for name, values in maps.arrays.items()}
    for number, motion in enumerate(maps.motions):
        if motion:
            arrays |= {f"weights_{number}": motion.weights, f"fields_{number}": motion.fields}
    for number, signals in enumerate(maps.signals):
        if signals:
            arrays |= {f"{name}_{number}": getattr(signals, name) for name in _CURVES}
    return arrays


def _from_arrays(stored: Mapping[str, np.ndarray]) -> FunctionMaps:
    about = json.loads(str(stored["about"]))
    if about["version"] > _VERSION:
        raise InputError(f"{MAPS_FILE} is from a newer lobemr. Update lobemr to read it.")
    arrays = {key.removeprefix("map_"): stored[key] for key in stored if key.startswith("map_")}
    motions = (
        nodes and Motion(stored[f"weights_{n}"], stored[f"fields_{n}"], *map(tuple, nodes))
        for n, nodes in enumerate(about["nodes"])
    )
    signals = (
        SliceSignals(*(stored[f"{name}_{n}"] for name in _CURVES)) if is_there else None
        for n, is_there in enumerate(about.get("signals", ()))
    )
    return FunctionMaps(
        Grid(arrays["mean"].shape, stored["affine"]),
        arrays,
        Settings(**about["settings"]),
        tuple(about["frames"]),
        tuple(SliceQuality(**quality) for quality in about["slices"]),
        tuple(motions),
        about["slice_axis"],
        tuple(about["slice_of_plane"]),
        tuple(signals),
    )
