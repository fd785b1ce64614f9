"""Saving one exam into a folder of the user's choice, which may hold someone's work."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from lobemr.analysis.analysis import Analysis, agrees
from lobemr.analysis.context import Context
from lobemr.analysis.decisions import Review
from lobemr.analysis.exam_manifest import Manifest
from lobemr.analysis.folder import TABLE, read_manifest, with_stored_volumes, write_folder
from lobemr.analysis.map_files import MAPS_FILE
from lobemr.analysis.reporting import PAGE
from lobemr.datasets.batch_folder import DRAWN_LABELS, IMAGE, LABELS, MANIFEST
from lobemr.errors import InputError
from lobemr.functional.exam_maps import MAP_NAMES
from lobemr.labels.sidecar import split_ending
from lobemr.results.label_exports import check_destination, check_dicom_export
from lobemr.storage.folder_change import holding
from lobemr.storage.locking import check_locks
from lobemr.storage.overwriting import check_writable

_IMAGES = (IMAGE, *(f"{name}.nii.gz" for name in (*MAP_NAMES, "defects")))


def save_analysis(
    analysis: Analysis,
    folder: Path,
    context: Context | None = None,
    *,
    dicom: bool = False,
    overwrite: bool = False,
    say: Callable[[str], None] = lambda _: None,
) -> Path:
    """Write an exam's folder, all or none, and return its page's path.

    A reader's work there is replaced only with `overwrite`, and even then kept under another
    name. So is any other file that was changed, which `say` is told.
    """
    if dicom:
        check_dicom_export(analysis.segmentation.sources)
    inputs, given = (
        analysis.segmentation.inputs,
        analysis.made_from.get("lobes", "").startswith("given"),
    )
    check_folder(folder, inputs, lobes_given=given, overwrite=overwrite)
    with holding(folder):
        check_locks(folder, say)
        if stored := read_manifest(folder):
            analysis = _with_decisions(analysis, folder, stored, overwrite=overwrite)
            if given and stored.facts.shows(analysis.image):
                lobes = with_stored_volumes(analysis.segmentation, folder, stored)
                analysis = replace(analysis, segmentation=lobes)
        write_folder(analysis, folder, context or Context.of(analysis), say, dicom=dicom)
    return folder / PAGE


def check_folder(
    folder: Path, inputs: Iterable[Path], *, lobes_given: bool = False, overwrite: bool
) -> None:
    """Refuse a folder for a result unless writing there works and destroys nobody's work."""
    inputs = list(inputs)
    if folder.is_file():
        raise InputError(f"{folder} is a file. Give a folder to write into.")
    for name in (*_IMAGES, MAPS_FILE, MANIFEST, TABLE, PAGE):
        check_writable(folder / name, inputs)
    own = [
        p
        for p in inputs
        if split_ending(p)[0] == "lobes" and p.resolve().parent == folder.resolve()
    ]
    if own and not lobes_given:
        raise InputError(
            "The lung mask is this folder's own lobes, which new ones would replace. Give it as "
            "--lobes, or choose another folder."
        )
    with holding(folder):
        if own:
            return
        check_destination(folder / LABELS, inputs, overwrite=overwrite)
        if (folder / DRAWN_LABELS).exists() and not overwrite:
            raise InputError(
                f"The folder holds a correction, so nothing was written. Use it with --lobes "
                f"{folder / DRAWN_LABELS}, or set it aside with --overwrite."
            )


def _with_decisions(
    analysis: Analysis, folder: Path, stored: Manifest, *, overwrite: bool
) -> Analysis:
    """Carry on what a reader of this exam decided. Refuse to drop a decision unasked."""
    if not stored.review.holds_work:
        return analysis
    old, new, anatomy = stored.review, analysis.review, analysis.segmentation.anatomy
    is_same = stored.facts.is_same_exam(analysis.facts) or stored.facts.shows(analysis.image)
    holds = not old.declared or agrees(old.declared, anatomy)
    if not overwrite and not (is_same and (holds or new.declared)):
        what = (
            "declared another anatomy for this exam" if is_same else "reviewed another exam there"
        )
        raise InputError(
            f"A reader has {what}, so nothing was written: see {folder / MANIFEST}. Choose "
            "another folder, or replace their decisions with --overwrite."
        )
    if not is_same:
        return analysis
    skipped = old.skip_slices if new.skip_slices is None and not overwrite else new.skip_slices
    declared = new.declared or (old.declared if holds else None)
    return replace(analysis, review=Review(old.excluded, old.excluded_by, declared, skipped))
