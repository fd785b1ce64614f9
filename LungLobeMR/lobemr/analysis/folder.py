"""The one reader and writer of an exam's folder. Callers are `holding` the folder meanwhile."""

import json
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lobemr.analysis.analysis import Analysis, no_lobes
from lobemr.analysis.context import Context
from lobemr.analysis.counting import EXCLUDED_FILE
from lobemr.analysis.exam_manifest import Manifest
from lobemr.analysis.facts import fingerprint
from lobemr.analysis.function_table import FUNCTION_COLUMNS, SLICE_COLUMNS
from lobemr.analysis.lobes_step import read_lobes
from lobemr.analysis.map_files import MAPS_FILE, maps_from_bytes, maps_to_bytes
from lobemr.analysis.migration import migrate_manifest
from lobemr.analysis.other_maps import MAP_COLUMNS, OtherMap
from lobemr.analysis.reporting import write_reports
from lobemr.anatomy.anatomy import NOTHING_DECLARED
from lobemr.datasets.batch_folder import DRAWN_LABELS, IMAGE, LABELS, MANIFEST, MANIFEST_FORMAT
from lobemr.datasets.cases import to_folder_name
from lobemr.errors import InputError
from lobemr.functional.exam_maps import MAP_NAMES
from lobemr.images.image_files import read_volume, write_volume
from lobemr.images.resample import resample
from lobemr.images.volume import Volume
from lobemr.labels.sidecar import holds_work, read_record, record_path
from lobemr.results.lobe_table import COLUMNS
from lobemr.results.overlays import draw_overlay
from lobemr.results.result import Result
from lobemr.results.stored_results import check_lies_on
from lobemr.storage.folder_change import COMMITTED, commit, hash_files, holding, scratch_folder
from lobemr.storage.staging import sha256_of
from lobemr.tables.csv_writing import write_csv

TABLE, PICTURE = "function.csv", "lobes.jpg"
# By the field of `Result`.
_BESIDE_THE_LOBES = {"doubt": "uncertainty.nii.gz", "opacities": "opacities.nii.gz"}
_LOBES = (DRAWN_LABELS, LABELS)


def read_manifest(folder: Path) -> Manifest | None:
    """Read what a folder says of itself, which needs no lock. None if it is no exam's folder."""
    # While another process saves, the manifest is in one of these, and moves towards the last.
    for path in (folder / MANIFEST, folder / COMMITTED / MANIFEST, folder / MANIFEST):
        with suppress(KeyError, TypeError, ValueError):
            if record := MANIFEST_FORMAT.read(path):
                return Manifest.from_record(record)
    if (folder / MANIFEST).is_file() and MANIFEST_FORMAT.is_named_in(folder / MANIFEST):
        raise InputError(
            f"The folder's {MANIFEST} is damaged, or from a newer lobemr. Update lobemr, or move "
            "the file away to have the exam analysed again."
        )
    return migrate_manifest(folder)


def settle_folder(folder: Path) -> Manifest | None:
    """Finish an interrupted save, and give a folder of an older format its manifest."""
    with suppress(InputError):
        if folder.is_dir() and ((folder / COMMITTED).exists() or not (folder / MANIFEST).exists()):
            with holding(folder):
                if not (folder / MANIFEST).exists() and (older := migrate_manifest(folder)):
                    older.write(folder / MANIFEST)
        return read_manifest(folder)
    return None


def has_image(folder: Path, manifest: Manifest) -> bool:
    return _is_sound(folder, manifest, IMAGE)


def _is_sound(folder: Path, manifest: Manifest, name: str) -> bool:
    return (folder / name).is_file() and sha256_of(folder / name) == manifest.files.get(name)


def is_intact(folder: Path, manifest: Manifest) -> bool:
    """Tell whether the lobes are still those that were measured, and nothing else is missing."""
    lobes = {name: sha256 for name, sha256 in manifest.files.items() if name in _LOBES}
    return hash_lobes(folder) == lobes and all((folder / n).exists() for n in manifest.files)


def hash_lobes(folder: Path) -> dict[str, str]:
    return {name: sha256_of(folder / name) for name in _LOBES if (folder / name).is_file()}


def holds_correction(folder: Path) -> bool:
    """Tell whether a person has drawn, edited or accepted the lobes in a folder."""
    return (folder / DRAWN_LABELS).is_file() or holds_work(folder / LABELS)


def read_folder(folder: Path, image: Volume | None = None, *, lobes: bool = True) -> Analysis:
    """Read an analysis, with any correction that was put there since. `image` replaces its own."""
    manifest = read_manifest(folder) or Manifest()
    is_sound = partial(_is_sound, folder, manifest)
    if image is None:
        if IMAGE in manifest.files and not is_sound(IMAGE):
            raise InputError(f"The folder's {IMAGE} is missing or changed. Analyse the exam again.")
        image = read_volume(folder / IMAGE)
    result = _read_lobes(folder, manifest, image) if lobes else None
    result = result and with_stored_volumes(result, folder, manifest)
    maps, no_maps, made_from = None, manifest.no_maps, dict(manifest.made_from)
    if is_sound(MAPS_FILE):
        maps = maps_from_bytes((folder / MAPS_FILE).read_bytes())
    elif MAPS_FILE in manifest.files:
        no_maps, made_from["maps"] = f"No maps: {MAPS_FILE} is missing or damaged.", ""
    others = {}
    for name, about in manifest.other_maps.items():
        if all(map(is_sound, about["files"].values())):
            volumes = {key: read_volume(folder / file) for key, file in about["files"].items()}
            others[name] = OtherMap.from_record(about["record"], volumes)
        else:
            others[name] = OtherMap(problem="its copy is missing or damaged.")
            made_from[f"map {name}"] = ""
    result = result or no_lobes(image, manifest.facts)
    request, review = manifest.request, manifest.review
    return Analysis(result, manifest.facts, request, review, maps, no_maps, others, made_from)


def _read_lobes(folder: Path, manifest: Manifest, image: Volume) -> Result | None:
    """Read the lobes that were changed since the last save, or else those that it wrote."""
    now = hash_lobes(folder)
    changed = [name for name in now if now[name] != manifest.files.get(name)]
    if len(changed) > 1 and holds_work(folder / LABELS):
        raise InputError(f"Both {LABELS} and {DRAWN_LABELS} hold edits. Move one of them away.")
    if not now:
        return None
    path = folder / (changed or [*now])[0]
    result = read_lobes(path, NOTHING_DECLARED)
    if changed:
        check_lies_on(result.labels, image, path)
    # Lobes that were drawn elsewhere know nothing of the exam.
    of_exam = no_lobes(image, manifest.facts)
    return replace(
        result,
        labels=resample(result.labels, image.grid, linear=False),
        image=image,
        inputs=(),
        frames=result.frames or of_exam.frames,
        notes=result.notes or of_exam.notes,
        findings=tuple(dict.fromkeys((*result.findings, *of_exam.findings))),
    )


def with_stored_volumes(result: Result, folder: Path, manifest: Manifest) -> Result:
    """Give lobes of the folder's image the uncertainty and opacities that no label map holds."""
    volumes: dict[str, Any] = {
        key: resample(read_volume(folder / name), result.labels.grid, linear=False)
        for key, name in _BESIDE_THE_LOBES.items()
        if getattr(result, key) is None and _is_sound(folder, manifest, name)
    }
    return replace(result, **volumes)


def write_folder(
    analysis: Analysis,
    folder: Path,
    context: Context | None,
    say: Callable[[str], None] = lambda _: None,
    *,
    dicom: bool = False,
    own_draft: bool = False,
) -> Manifest:
    """Change a folder to this analysis, as one change. Whatever a person made there is kept.

    With no `context`, what is slow to draw is left for a later call, and outdated drawings are
    removed. With `own_draft`, the lobes there are an earlier state of these, and need no copy.
    """
    old = read_manifest(folder) or Manifest()
    outdated = old.files | old.drawn_files
    with scratch_folder(folder) as scratch:
        staying = _write_lobes(analysis, folder, scratch, outdated, own_draft)
        new = _write_analysis(analysis, scratch, staying)
        new = replace(new, wants_dicom=dicom or old.wants_dicom)
        _write_tables(analysis, scratch)
        report_for, dicom_for = name_drawings(new, context) if context else ("", "")
        is_same = new.state == old.state
        if context and analysis.is_segmented:
            keeps_dicom = dicom_for == old.dicom_for and is_drawn(folder, old)
            with_dicom = new.wants_dicom and bool(analysis.segmentation.sources) and not keeps_dicom
            _draw(analysis, context, scratch, dicom=with_dicom)
            kept = {n: h for n, h in old.drawn_files.items() if keeps_dicom and n.endswith(".dcm")}
            new = replace(
                new, report_for=report_for, dicom_for=dicom_for * (with_dicom or keeps_dicom)
            )
        else:
            kept = old.drawn_files if is_same else {}
            new = (
                replace(new, report_for=old.report_for, dicom_for=old.dicom_for) if is_same else new
            )
        drawn = {n: sha256 for n, sha256 in hash_files(scratch).items() if n not in new.files}
        new = replace(new, drawn_files=kept | drawn)
        new.write(scratch / MANIFEST)
        if MAPS_FILE in old.files.keys() - new.files.keys():
            # Maps that have no successor are an older result, and are kept under another name.
            outdated |= {MAPS_FILE: "", TABLE: ""}
        if MANIFEST_FORMAT.read(folder / MANIFEST) and _may_go(old, analysis):
            outdated[MANIFEST] = sha256_of(folder / MANIFEST)
        commit(scratch, {n: h for n, h in outdated.items() if n not in kept | staying}, say)
    return new


def name_drawings(manifest: Manifest, context: Context) -> tuple[str, str]:
    """Return what the report, and what the DICOM, would be drawn for.

    Other subjects' and later visits' results move the normal limits and the colours. They are no
    reason to send an exam to the PACS again, and neither is a case's new name.
    """
    changes = [{**row, "case": "", "previous_case": ""} for row in context.changes]
    own = Context("", context.subject or context.case, context.visit, context.date, changes)
    texts = [json.dumps(asdict(each), sort_keys=True) for each in (context, own)]
    state = manifest.state, manifest.review.excluded
    return fingerprint(state, texts[0]), fingerprint(state, texts[1])


def is_drawn(folder: Path, manifest: Manifest) -> bool:
    return all((folder / name).exists() for name in manifest.drawn_files)


def _may_go(old: Manifest, analysis: Analysis) -> bool:
    """Tell whether a manifest holds no decisions, or only those that this analysis carries on."""
    is_same = not old.facts.pixels or old.facts.is_same_exam(analysis.facts)
    return not old.review.holds_work or is_same or old.review == analysis.review


def _write_lobes(
    analysis: Analysis, folder: Path, scratch: Path, outdated: dict[str, str], own_draft: bool
) -> dict[str, str]:
    """Write the lobes and their records. Return the files that hold them already, and stay."""
    result, now = analysis.segmentation, hash_lobes(folder)
    if not analysis.is_segmented:
        return {}
    staying = {name: now[name] for name in now if _holds(folder / name, result)}
    inputs = {path.resolve() for path in result.inputs}
    for name in _LOBES:
        path, record = folder / name, record_path(folder / name)
        if name in staying:
            result.write_record(path, scratch / record.name)
        elif name == LABELS:
            result.write(scratch / name, scratch / record.name)
        if name in now and name not in staying:
            # Once a correction stands beside them, the automatic lobes are an older result.
            keep = name != LABELS or DRAWN_LABELS in staying or path.resolve() in inputs
            outdated[name] = "" if keep or (holds_work(path) and not own_draft) else now[name]
        if read_record(path) and (name in now or name == LABELS):
            outdated[record.name] = sha256_of(record)
    return staying


def _holds(path: Path, result: Result) -> bool:
    with suppress(InputError):
        stored = read_lobes(path, NOTHING_DECLARED).labels
        voxels = resample(stored, result.labels.grid, linear=False).voxels
        return np.array_equal(voxels, result.labels.voxels)
    return False


def _write_analysis(analysis: Analysis, folder: Path, staying: Mapping[str, str]) -> Manifest:
    """Write the files that an analysis is read from, but for its lobes, and list them all."""
    write_volume(analysis.image, folder / IMAGE)
    for key, name in _BESIDE_THE_LOBES.items():
        if volume := getattr(analysis.segmentation, key):
            write_volume(volume, folder / name)
    if analysis.computed_maps:
        (folder / MAPS_FILE).write_bytes(maps_to_bytes(analysis.computed_maps))
    others = {}
    for name, other in analysis.other_maps.items():
        files = {key: f"maps/{to_folder_name(name + key)}.nii.gz" for key in other.volumes}
        for key, file in files.items():
            write_volume(other.volumes[key], folder / file)
        others[name] = {"record": other.to_record(), "files": files}
    return Manifest(
        *(analysis.review, analysis.facts, analysis.request, analysis.no_maps),
        *(dict(analysis.made_from), others, analysis.numbers if analysis.is_segmented else None),
        files=hash_files(folder) | dict(staying),
    ).with_state()


def _write_tables(analysis: Analysis, folder: Path) -> None:
    if not analysis.is_segmented:
        return
    write_csv(folder / "lobes.csv", [c for c in COLUMNS if c != "case"], analysis.lobe_rows)
    if analysis.summary:
        write_csv(folder / TABLE, FUNCTION_COLUMNS, analysis.rows)
        write_csv(folder / "slices.csv", SLICE_COLUMNS, analysis.slice_rows)
    if rows := analysis.map_rows:
        write_csv(folder / "maps.csv", MAP_COLUMNS, rows)


def _draw(analysis: Analysis, context: Context, folder: Path, *, dicom: bool) -> None:
    if analysis.maps and analysis.summary:
        for name in MAP_NAMES:
            values = analysis.maps.within(name, analysis.segmentation.labels)
            write_volume(values, folder / f"{name}.nii.gz")
        write_volume(analysis.summary.defects, folder / "defects.nii.gz")
        write_volume(analysis.summary.excluded, folder / EXCLUDED_FILE)
    if sheet := draw_overlay(analysis.segmentation):
        sheet.save(folder / PICTURE, quality=85, subsampling=0)
    write_reports(analysis, context, folder, dicom=dicom)


def pack(analysis: Analysis) -> dict[str, bytes]:
    """Return the files that `unpack` makes the analysis from again, as for a Slicer scene."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if analysis.is_segmented:
            analysis.segmentation.write(folder / LABELS, record_path(folder / LABELS))
        manifest = _write_analysis(analysis, folder, {})
        manifest.write(folder / MANIFEST)
        return {file: (folder / file).read_bytes() for file in (*manifest.files, MANIFEST)}


def unpack(files: Mapping[str, bytes]) -> Analysis:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "maps").mkdir()
        for file, content in files.items():
            # A scene may come from anyone, and must not choose where its files go.
            (folder / ("maps" * file.startswith("maps/")) / Path(file).name).write_bytes(content)
        return read_folder(folder)
