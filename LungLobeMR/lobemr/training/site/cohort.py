"""A site's exams, each read once to check it, and given a use."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lobemr.datasets.cases import Case, hide_paths
from lobemr.datasets.subject_split import split_by_subject
from lobemr.errors import InputError
from lobemr.labels.label_maps import read_lung_mask
from lobemr.labels.sidecar import holds_work
from lobemr.segmentation.masks_given import given_sides
from lobemr.segmentation.models import Models, Network, load_models
from lobemr.segmentation.segment import segment
from lobemr.synthesis.ct.set_folder import is_training_set
from lobemr.tables.csv_writing import write_csv
from lobemr.training.config import TrainingConfig
from lobemr.training.site.exams import (
    AbsentLobe,
    NoLobes,
    SiteExam,
    attach_labels,
    digest_of,
    read_image,
    read_site_exam,
)
from lobemr.training.site.site_cases import find_site_cases
from lobemr.training.starting import FORMERLY_SHIPPED

_MOST_LISTED = 12
_SHARES = {"train": 0.8, "validate": 0.2}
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
        chosen = sorted((e for e in self.exams if e.case.use == use), key=lambda e: e.digest)
        if not chosen:
            raise InputError(
                f"No exam is left whose use is {use!r}. Training needs usable exams of two people "
                "or more: some to train on, and others to validate. Image files in one top folder "
                "are of one person, unless a list gives their subjects."
            )
        return chosen

    def write_split(self, path: Path) -> None:
        rows = [
            {"case": exam.case.name, "use": exam.case.use, "digest": exam.digest}
            for exam in self.exams
        ]
        write_csv(path, ["case", "use", "digest"], rows)


def check_cohort(config: TrainingConfig, run: Path, say: Say) -> Cohort:
    """Find, check and split the exams. With `labels_from`, a segmentation is only an outline."""
    if is_training_set(config.data):
        raise InputError(f"{config.data} is a training set of CTs, and {config.task} needs MR.")
    cases = find_site_cases(config.data, config.labels, run)
    if not config.labels_from:
        cases = _with_usable_labels(cases, config, say)
    exams, digests, problems, lungs_only = [], [], [], 0
    for case in cases:
        try:
            exam, image_digest = _check_exam(case, config)
        except NoLobes:
            lungs_only += 1
        except AbsentLobe as absence:
            say(f"Left out of {config.task}, which learns all five lobes: {case.name}. {absence}")
        except (InputError, OSError) as error:
            problems.append(_describe_problem(error, case))
        else:
            exams.append(exam)
            digests.append(image_digest)
    if problems and not (config.labels_from and exams):
        listed = "\n  ".join(problems[:_MOST_LISTED])
        raise InputError(f"Exams that cannot be used: {len(problems)}. Fix or remove:\n  {listed}")
    for problem in problems:
        say(f"Left out {problem}")
    if lungs_only and not exams:
        raise InputError(
            f"The segmentations hold whole lungs, and {config.task} needs lobes. "
            "The recipes fine-tune-lung, astley-2d and astley-3d learn from whole lungs."
        )
    if lungs_only:
        say(f"Exams left out of {config.task}, as they have no lobes: {lungs_only}")
    found = [exam.case for exam in exams]
    # Where the user chose who validates, everyone else trains.
    chosen = any(case.use == "validate" for case in found)
    uses = split_by_subject(found, digests, {"train": 1} if chosen else _SHARES)
    cohort = Cohort(
        [replace(e, case=replace(e.case, use=use)) for e, use in zip(exams, uses, strict=True)]
    )
    counts = [f"{len(cohort.of_use(use))} to {use}" for use in ("train", "validate")]
    say(f"Exams: {', '.join(counts)}, {Counter(uses)['test']} kept for testing.")
    return cohort


def label_with_model(cohort: Cohort, config: TrainingConfig, run: Path, say: Say) -> Cohort:
    """Label the exams with the models in `labels_from`. Labels from an earlier run are kept."""
    assert config.labels_from
    models = load_models([config.labels_from])
    folder = _label_folder(run, models)
    wanted = [exam for exam in cohort.exams if exam.case.use != "test"]
    exams = [exam for exam in cohort.exams if exam.case.use == "test"]
    for number, exam in enumerate(wanted, 1):
        case = exam.case
        # Found by its digest, since a case's name can change.
        fresh = folder / f"{case.folder_name}-{exam.digest[:8]}.nii.gz"
        path = next(folder.glob(f"[!.]*-{exam.digest[:8]}.nii.gz"), fresh)
        try:
            if not path.exists():
                say(f"Labelling exam {number} of {len(wanted)}")
                segment(
                    read_site_exam(case),
                    lung_mask=case.labels,
                    models=models,
                    situs=case.declared.situs or "auto",
                    absent=case.declared.absent,
                ).save(path)
            exams.append(
                _check_exam(replace(case, labels=path), replace(config, labels_from=None))[0]
            )
        except InputError as error:
            say(f"Left out {_describe_problem(error, case)}")
    return Cohort(exams)


def _label_folder(run: Path, models: Models) -> Path:
    """A run that began with an older version's shipped models goes on with their labels."""
    assert isinstance(models.lung, Network)
    pair = (models.lung, models.lobes)
    today, *former = (
        run / "labels" / "-".join(then.get(each.folder, [each.sha256])[0][:6] for each in pair)
        for then in ({}, *FORMERLY_SHIPPED)
    )
    return next((folder for folder in former if folder.exists()), today)


def _with_usable_labels(cases: Sequence[Case], config: TrainingConfig, say: Say) -> list[Case]:
    found = [case for case in cases if case.labels]
    if not found:
        raise InputError(f"No exam in {config.data} has a segmentation. {_LAYOUT}")
    if len(found) < len(cases):
        say(f"Exams left out, as no segmentation was found: {len(cases) - len(found)}")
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


def _check_exam(case: Case, config: TrainingConfig) -> tuple[SiteExam, str]:
    """Check a case, and return it as an exam with the digest of its image alone."""
    image, with_lobes = read_image(case), config.kind.finds_lobes
    volumes = [image]
    if not config.labels_from:
        exam = attach_labels(image, case, with_lobes=with_lobes)
        volumes.append(exam.image.with_voxels(exam.labels))
    elif case.labels:
        volumes.append(image.with_voxels(given_sides(read_lung_mask(case.labels), image)))
    return SiteExam(case, digest_of(*volumes), with_lobes), digest_of(image)


def _describe_problem(error: Exception, case: Case) -> str:
    return f"{case.name}: {hide_paths(str(error), case)}"
