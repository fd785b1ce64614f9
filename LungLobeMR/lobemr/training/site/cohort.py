"""A site's exams, each read once to check it, and given a use."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lobemr.datasets.first_headers import first_header
from lobemr.datasets.privacy import without_paths
from lobemr.errors import InputError
from lobemr.labels.label_files import read_lung_mask
from lobemr.results.destination import holds_work
from lobemr.segmentation.masks_given import given_sides
from lobemr.segmentation.models import load_models
from lobemr.segmentation.segment import segment
from lobemr.synthesis.ct.people import person_marks
from lobemr.synthesis.ct.set_folder import is_training_set
from lobemr.tables.csv_writing import write_csv
from lobemr.training.config import TrainingConfig
from lobemr.training.site.exams import (
    NoLobes,
    SiteExam,
    attach_labels,
    digest_of,
    read_image,
    read_site_exam,
)
from lobemr.training.site.finding import Entry, find_entries
from lobemr.training.site.uses import uses_of

_MOST_LISTED = 12
_LAYOUT = (
    "Give each exam a folder that holds the image and its segmentation, or give a CSV list with "
    "the columns image and labels."
)
Say = Callable[[str], None]


@dataclass(frozen=True)
class Cohort:
    exams: list[SiteExam]

    def of_use(self, use: str) -> list[SiteExam]:
        # By content, so that renaming or moving the files changes nothing.
        chosen = sorted((e for e in self.exams if e.entry.use == use), key=lambda e: e.digest)
        if not chosen:
            raise InputError(
                f"No exam is left whose use is {use!r}. Training needs usable exams of two people "
                "or more: some to train on, and others to validate."
            )
        return chosen

    def write_split(self, path: Path) -> None:
        rows = [
            {"case": exam.entry.case.name, "use": exam.entry.use, "digest": exam.digest}
            for exam in self.exams
        ]
        write_csv(path, ["case", "use", "digest"], rows)


def check_cohort(config: TrainingConfig, run: Path, say: Say) -> Cohort:
    """With `labels_from`, the exams have no labels yet, and a segmentation is only an outline."""
    if is_training_set(config.data):
        raise InputError(f"{config.data} is a training set of CTs, and {config.task} needs MR.")
    entries = find_entries(config.data, config.labels, run)
    if not config.labels_from:
        entries = _with_usable_labels(entries, config, say)
    exams, marks, problems, lungs_only = [], [], [], 0
    for entry in entries:
        try:
            exam, image_digest = _checked(entry, config)
        except NoLobes:
            lungs_only += 1
        except (InputError, OSError) as error:
            problems.append(_problem(error, entry))
        else:
            patient_id = str(first_header(entry.case.path).get("PatientID") or "")
            exams.append(exam)
            marks.append(person_marks(entry.case.name, entry.subject, patient_id, image_digest))
    if problems and not (config.labels_from and exams):
        listed = "\n  ".join(problems[:_MOST_LISTED])
        raise InputError(f"Exams that cannot be used: {len(problems)}. Mend or remove:\n  {listed}")
    for problem in problems:
        say(f"Left out {problem}")
    if lungs_only and not exams:
        raise InputError(
            f"The segmentations hold whole lungs, and {config.task} needs lobes. "
            "The recipes fine-tune-lung, astley-2d and astley-3d learn from whole lungs."
        )
    if lungs_only:
        say(f"Exams left out of {config.task}, as they have no lobes: {lungs_only}")
    uses = uses_of([exam.entry for exam in exams], marks)
    cohort = Cohort(
        [replace(e, entry=replace(e.entry, use=use)) for e, use in zip(exams, uses, strict=True)]
    )
    counts = [f"{len(cohort.of_use(use))} to {use}" for use in ("train", "validate")]
    say(f"Exams: {', '.join(counts)}, {Counter(uses)['test']} kept for testing.")
    return cohort


def label_with_model(cohort: Cohort, config: TrainingConfig, run: Path, say: Say) -> Cohort:
    """Label the exams with the models in `labels_from`. Labels from an earlier run are kept."""
    assert config.labels_from
    models = load_models([config.labels_from])
    folder = run / "labels" / f"{models.lung.sha256[:6]}-{models.lobes.sha256[:6]}"
    wanted = [exam for exam in cohort.exams if exam.entry.use != "test"]
    exams = [exam for exam in cohort.exams if exam.entry.use == "test"]
    for number, exam in enumerate(wanted, 1):
        case, outline = exam.entry.case, exam.entry.labels
        path = folder / f"{case.folder_name}-{exam.digest[:8]}.nii.gz"
        try:
            if not path.exists():
                say(f"Labelling exam {number} of {len(wanted)}")
                segment(read_site_exam(exam.entry), lung_mask=outline, models=models).save(path)
            entry = replace(exam.entry, labels=path)
            exams.append(_checked(entry, replace(config, labels_from=None))[0])
        except InputError as error:
            say(f"Left out {_problem(error, exam.entry)}")
    return Cohort(exams)


def _with_usable_labels(entries: Sequence[Entry], config: TrainingConfig, say: Say) -> list[Entry]:
    found = [entry for entry in entries if entry.labels]
    if not found:
        raise InputError(f"No exam in {config.data} has a segmentation. {_LAYOUT}")
    if len(found) < len(entries):
        say(f"Exams left out, as no segmentation was found: {len(entries) - len(found)}")
    if not config.only_corrected:
        return found
    kept = [e for e in found if e.labels and (holds_work(e.labels) or not e.labels.is_file())]
    if not kept:
        raise InputError(
            "Every segmentation is an automatic one that nobody has edited or marked as reviewed. "
            "Correct some, use the recipe self-training, or set only_corrected = false."
        )
    if len(kept) < len(found):
        say(f"Exams left out, as nobody edited or reviewed them: {len(found) - len(kept)}")
    return kept


def _checked(entry: Entry, config: TrainingConfig) -> tuple[SiteExam, str]:
    """The exam, and the digest of its image alone."""
    image, with_lobes = read_image(entry), config.kind.finds_lobes
    volumes = [image]
    if not config.labels_from:
        exam = attach_labels(image, entry, with_lobes=with_lobes)
        volumes.append(exam.image.with_voxels(exam.labels))
    elif entry.labels:
        volumes.append(image.with_voxels(given_sides(read_lung_mask(entry.labels), image)))
    return SiteExam(entry, digest_of(*volumes), with_lobes), digest_of(image)


def _problem(error: Exception, entry: Entry) -> str:
    cause = without_paths(str(error), replace(entry.case, lung_mask=entry.labels))
    return f"{entry.case.name}: {cause.replace('<lung mask>', '<labels>')}"
