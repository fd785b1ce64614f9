"""The files of an exam's function: maps and tables for people, and all of the maps for lobemr."""

import json
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path

import numpy as np

from lobemr.analysis.function_table import FUNCTION_COLUMNS, SLICE_COLUMNS, FunctionSummary
from lobemr.errors import InputError
from lobemr.functional.defects import DefectRule
from lobemr.functional.exam_maps import MAP_NAMES, FunctionMaps, Settings
from lobemr.functional.slice_maps import SliceQuality
from lobemr.functional.warping import Motion
from lobemr.images.grid import Grid
from lobemr.images.image_files import write_volume
from lobemr.images.volume import Volume
from lobemr.storage.json_format import JsonFormat
from lobemr.storage.overwriting import staged_tables
from lobemr.tables.csv_writing import write_csv
from lobemr.version import VERSION

MAPS_FILE, RECORD_FILE, TABLE_FILE = "maps.npz", "function.json", "function.csv"
FUNCTION_FILES = (
    *(MAPS_FILE, *(f"{name}.nii.gz" for name in MAP_NAMES), "defects.nii.gz"),
    *("slices.csv", TABLE_FILE, RECORD_FILE),
)
_RECORD = JsonFormat("lobemr function", 1)
_MAPS_VERSION = 1


def write_function_files(
    maps: FunctionMaps,
    summary: FunctionSummary,
    labels: Volume,
    folder: Path,
    say: Callable[[str], None] = lambda _: None,
) -> None:
    """Write FUNCTION_FILES into `folder`, all or none. `say` hears of older files set aside."""
    with staged_tables([folder / name for name in FUNCTION_FILES], say) as staged:
        fill_function_files(maps, summary, labels, {path.name: to for path, to in staged.items()})


def fill_function_files(
    maps: FunctionMaps, summary: FunctionSummary, labels: Volume, paths: Mapping[str, Path]
) -> None:
    """Write each of FUNCTION_FILES to its entry in `paths`, such as a scratch file."""
    _write_maps(maps, paths[MAPS_FILE])
    for name in MAP_NAMES:
        write_volume(maps.within(name, labels), paths[f"{name}.nii.gz"])
    write_volume(summary.defects, paths["defects.nii.gz"])
    write_csv(paths["slices.csv"], SLICE_COLUMNS, summary.slice_rows)
    write_csv(paths[TABLE_FILE], FUNCTION_COLUMNS, summary.rows)
    record = {"lobemr_version": VERSION, "rule": summary.rule.to_record(), **_about(maps)}
    _RECORD.write(paths[RECORD_FILE], record)


def save_maps(maps: FunctionMaps, folder: Path) -> None:
    with staged_tables([folder / MAPS_FILE]) as staged:
        _write_maps(maps, staged[folder / MAPS_FILE])


def load_rule(folder: Path) -> DefectRule | None:
    """The rule that the folder's table was made with; None if it has no record of one."""
    record = _RECORD.read(folder / RECORD_FILE)
    return DefectRule.from_record(record["rule"]) if record else None


def load_maps(folder: Path) -> FunctionMaps:
    try:
        with np.load(folder / MAPS_FILE) as stored:
            return _read_maps(stored)
    except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{MAPS_FILE} is missing or damaged. Run 'lobemr function' on the exam again."
        ) from error


def _about(maps: FunctionMaps) -> dict[str, object]:
    return {
        "settings": asdict(maps.settings),
        "frames": maps.frames,
        "slices": [asdict(quality) for quality in maps.slices],
    }


def _write_maps(maps: FunctionMaps, path: Path) -> None:
    about = _about(maps) | {
        "version": _MAPS_VERSION,
        "slice_axis": maps.slice_axis,
        "slice_of_plane": maps.slice_of_plane,
        "nodes": [motion and (motion.origin, motion.step) for motion in maps.motions],
    }
    arrays = {"about": np.array(json.dumps(about)), "affine": maps.grid.affine}
    arrays |= {f"map_{name}": values for name, values in maps.arrays.items()}
    for number, motion in enumerate(maps.motions):
        if motion:
            arrays |= {f"weights_{number}": motion.weights, f"fields_{number}": motion.fields}
    # As numpy.savez_compressed, but several times as fast, and with no time of writing in it.
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.lib.format.write_array(member, values, allow_pickle=False)


def _read_maps(stored: Mapping[str, np.ndarray]) -> FunctionMaps:
    about = json.loads(str(stored["about"]))
    if about["version"] > _MAPS_VERSION:
        raise InputError(f"{MAPS_FILE} is from a newer lobemr. Update lobemr to read it.")
    arrays = {key.removeprefix("map_"): stored[key] for key in stored if key.startswith("map_")}
    motions = (
        nodes and Motion(stored[f"weights_{n}"], stored[f"fields_{n}"], *map(tuple, nodes))
        for n, nodes in enumerate(about["nodes"])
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
    )
