"""From a free-breathing exam to its lobes, maps and defects, in one call."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from lobemr.analysis.function_table import FunctionSummary, check_rule, summarize_function
from lobemr.anatomy.anatomy import Anatomy, Declared
from lobemr.anatomy.flat_pictures import is_coronal_picture
from lobemr.anatomy.sides import has_two_lungs
from lobemr.datasets.batch_folder import DRAWN_LABELS, IMAGE, LABELS
from lobemr.datasets.naming import with_hyphens
from lobemr.errors import InputError
from lobemr.exams.assembly import Frames
from lobemr.exams.dicom.identity import identify
from lobemr.exams.exam import Exam
from lobemr.functional.defects import DEFAULT_RULE, DefectRule
from lobemr.functional.exam_maps import (
    METHOD_NAMES,
    FunctionMaps,
    Settings,
    check_film,
    compute_maps,
)
from lobemr.functional.function_page import write_function_page
from lobemr.functional.map_files import FUNCTION_FILES, fill_function_files
from lobemr.functional.stack_planes import with_frames_that_fit
from lobemr.images.image_files import write_volume
from lobemr.images.orientation import reorient
from lobemr.images.resample import resample
from lobemr.images.volume import Volume
from lobemr.jobs.background import ProgressCallback
from lobemr.labels.image_tie import digest_image
from lobemr.labels.label_maps import read_lung_mask
from lobemr.labels.sidecar import record_path, split_ending
from lobemr.results.label_exports import check_destination, check_dicom_export
from lobemr.results.result import Result
from lobemr.results.stored_results import check_lies_on, put_on_exam, read_result
from lobemr.segmentation.masks_given import check_mask, given_sides
from lobemr.segmentation.models import Models
from lobemr.segmentation.segment import FileName, as_exam, segment
from lobemr.storage.locking import locked
from lobemr.storage.overwriting import check_writable, set_aside, staged_tables
from lobemr.storage.staging import staged_files
from lobemr.tables.csv_writing import Cell

PAGE_FILE = "report.html"
_DICOM_MAPS = ("ventilation", "perfusion")


@dataclass(frozen=True, eq=False)
class FunctionResult:
    exam: Exam
    segmentation: Result
    maps: FunctionMaps
    summary: FunctionSummary
    mask_file: Path | None = None

    @property
    def ventilation(self) -> Volume:
        return self.maps.ventilation

    @property
    def perfusion(self) -> Volume:
        return self.maps.perfusion

    @property
    def defects(self) -> Volume:
        return self.summary.defects

    @property
    def rows(self) -> list[dict[str, Cell]]:
        """The rows of function.csv."""
        return self.summary.rows

    def save(
        self,
        folder: FileName,
        *,
        overwrite: bool = False,
        dicom: bool = False,
        say: Callable[[str], None] = lambda _: None,
    ) -> Path:
        """Write the image, lobes, maps, tables and page, all or none, and return the page's path.

        Lobes that may be someone's work are replaced only with `overwrite`. Any other file that
        lobemr did not leave as it is gets a new name, which `say` is told. `dicom` adds the two
        maps as DICOM Parametric Maps.
        """
        folder, lobes = Path(folder), self.segmentation
        check_folder(folder, lobes.inputs, self.mask_file, overwrite=overwrite)
        if dicom:
            check_dicom_export(lobes.sources)
        names = [IMAGE, *FUNCTION_FILES, PAGE_FILE, *(f"{name}.dcm" for name in _DICOM_MAPS)]
        labels = folder / LABELS
        own = [] if _holds_the_lobes(folder, lobes.inputs) else [record_path(labels), labels]
        with (
            locked(folder),
            staged_files(own) as staged_lobes,
            staged_tables([folder / name for name in names], say) as staged,
        ):
            paths = {path.name: scratch for path, scratch in staged.items()}
            if own:
                lobes.write(staged_lobes[labels], staged_lobes[own[0]])
            write_volume(self.exam.stack, paths[IMAGE])
            fill_function_files(self.maps, self.summary, lobes.labels, paths)
            case, date = self._case_and_date()
            write_function_page(
                paths[PAGE_FILE], lobes, self.maps, self.summary, case=case, date=date
            )
            if dicom:
                self._write_dicom(paths)
        # Beside the new files, these would pass for part of them.
        older = [f"{name}.dcm" for name in _DICOM_MAPS if not dicom] + [DRAWN_LABELS] * bool(own)
        for path in (folder / name for name in older):
            if path.exists():
                say(f"{path.name} is from an earlier run, and is now {set_aside(path).name}.")
        return folder / PAGE_FILE

    def _case_and_date(self) -> tuple[str, str]:
        """The patient ID and study date of a DICOM exam. A file's name may be the patient's."""
        header = identify(self.exam.sources[0].path) if self.exam.sources else None
        return (header.patient_id, with_hyphens(header.study_date)) if header else ("", "")

    def _write_dicom(self, paths: dict[str, Path]) -> None:
        # highdicom is an extra, and slow to import.
        from lobemr.functional.parametric_maps import write_parametric_map

        lobes = self.segmentation
        for name in _DICOM_MAPS:
            values = self.maps.within(name, lobes.labels)
            write_parametric_map(paths[f"{name}.dcm"], name, values, lobes.source_frames)


def check_folder(
    folder: Path, inputs: Iterable[Path], mask_file: Path | None = None, *, overwrite: bool
) -> None:
    """Refuse a folder for a result unless writing there works and destroys nobody's work."""
    inputs = list(inputs)
    if folder.is_file():
        raise InputError(f"{folder} is a file. Give a folder to write into.")
    if mask_file and _holds_the_lobes(folder, [mask_file]):
        raise InputError(
            "The lung mask is this folder's own lobes, which new ones would replace. Give it as "
            "--lobes, or choose another folder."
        )
    for name in (IMAGE, *FUNCTION_FILES, PAGE_FILE):
        check_writable(folder / name, inputs)
    if not _holds_the_lobes(folder, inputs):
        check_destination(folder / LABELS, inputs, overwrite=overwrite)
        if (folder / DRAWN_LABELS).exists() and not overwrite:
            raise InputError(
                f"The folder holds a correction, so nothing was written. Use it with --lobes "
                f"{folder / DRAWN_LABELS}, or set it aside with --overwrite."
            )


def measure_function(
    exam: FileName | sitk.Image | Exam,
    *,
    lobes: FileName | Result | None = None,
    lung_mask: FileName | Volume | None = None,
    method: str = METHOD_NAMES[0],
    rule: str | DefectRule = DEFAULT_RULE,
    skip_slices: Sequence[int] = (),
    frame_seconds: float | None = None,
    pulse: float | None = None,
    situs: str | None = "auto",
    absent: str | Iterable[str] = (),
    frames: Frames = None,
    series: int | Sequence[int] | None = None,
    models: Models | FileName | Sequence[FileName] = (),
    progress: ProgressCallback | None = None,
) -> FunctionResult:
    """Map ventilation and perfusion, and count their defects by lobe. Nothing is written.

    exam: a DICOM folder or a 4D image of a free-breathing film.
    lobes: corrected lobes, in place of segmenting. The frames in their record are used.
    lung_mask: an outline to keep. A single slice may then lie in any plane.
    method: one of METHOD_NAMES. rule: one of RULE_NAMES, or a DefectRule.
    skip_slices: slices to leave out, counted from 1.
    frame_seconds: the time from frame to frame, in place of what the files state.
    pulse: the beats a minute that were recorded during the exam.
    The other arguments are those of `segment`.

    What cannot be measured is NaN in a map and None in a row, whose notes give the reason.
    Raises InputError, which names the cause and the way out, for input it cannot use.
    """
    if lobes is not None and lung_mask is not None:
        raise InputError("Give either lobes or a lung mask, not both.")
    report = progress or (lambda share, step: None)
    settings = Settings(method, skip_slices, frame_seconds, pulse)
    rule = DefectRule.named(rule) if isinstance(rule, str) else rule
    check_rule(rule)
    declared = Declared.parse(situs, absent)
    inputs = tuple(Path(it) for it in (exam, lobes, lung_mask) if isinstance(it, str | PathLike))
    lobes_file = mask_file = None
    if isinstance(lobes, str | PathLike):
        lobes = read_result(lobes_file := Path(lobes), declared=declared)
    if isinstance(lung_mask, str | PathLike):
        lung_mask = read_lung_mask(mask_file := Path(lung_mask))
    if frames is None and lobes:
        frames = lobes.frames

    report(0, "Reading the exam")
    film = as_exam(exam, frames, series)
    check_film(film, settings)
    outline = lobes.labels if lobes else lung_mask and check_mask(lung_mask)
    if outline and frames is None and not isinstance(exam, Exam):
        film = with_frames_that_fit(film, outline)
    if lobes:
        found = _given_lobes(lobes, lobes_file, film)
    elif lung_mask and not _can_show_lobes(film):
        found = _lungs_of_mask(lung_mask, film, declared)
    else:
        found = segment(
            film,
            lung_mask=lung_mask,
            situs=declared.situs or "auto",
            absent=declared.absent,
            models=models,
            progress=lambda share, step: report(0.15 + 0.2 * share, step),
        )
    found = replace(found, inputs=(*found.inputs, *inputs))
    maps = compute_maps(film, found.labels, settings, lambda s, step: report(0.35 + 0.6 * s, step))
    summary = summarize_function(
        maps, found.labels, found.anatomy, rule, flags=found.flags, edited=found.edited
    )
    return FunctionResult(film, found, maps, summary, mask_file)


def _holds_the_lobes(folder: Path, inputs: Iterable[Path]) -> bool:
    """Whether the lobes were read from this folder's own, or from the correction beside them."""
    return any(
        split_ending(path)[0] == "lobes" and path.resolve().parent == folder.resolve()
        for path in inputs
    )


def _given_lobes(lobes: Result, file: Path | None, film: Exam) -> Result:
    if lobes.frames is not None and tuple(lobes.frames) != tuple(film.frames):
        raise InputError(
            "The lobes were made on other frames than those asked for. Leave out --frame."
        )
    if not (lobes.image and digest_image(lobes.image) == digest_image(film.stack)):
        check_lies_on(lobes.labels, film.stack, file, other_images=True)
    return put_on_exam(lobes, film)


def _can_show_lobes(film: Exam) -> bool:
    """Lobes are found in a stack, or in one coronal slice."""
    if len(film.films) > 1:
        return True
    coronal = reorient(film.stack)
    return coronal.grid.shape[0] == 1 or is_coronal_picture(coronal)


def _lungs_of_mask(mask: Volume, film: Exam, declared: Declared) -> Result:
    inside = resample(mask, film.stack.grid, linear=False)
    if not inside.voxels.any():
        raise InputError("The lung mask misses the image. Choose the mask that was made for it.")
    coronal = reorient(film.stack)
    if coronal.grid.shape[2] > 1 and has_two_lungs(inside):
        sides = coronal.with_voxels(given_sides(mask, coronal))
        labels, anatomy = resample(sides, film.stack.grid, linear=False), Anatomy(parts="lungs")
    else:
        labels = inside.with_voxels((inside.voxels != 0).view(np.uint8))
        anatomy = Anatomy(parts="lung")
    return Result(
        labels,
        declared.apply_to(anatomy),
        image=film.stack,
        frames=film.frames,
        sources=film.sources,
        notes=film.notes,
        lung_mask_given=True,
    )
