"""The slow steps. Each starts at once in a child process, on a copy of the voxels."""

from collections.abc import Callable, Sequence
from pathlib import Path

import slicer

from lobemr.errors import InputError
from lobemr.images.volume import Volume
from lobemr.jobs.background import BackgroundJob
from lobemr.synthesis.ct import panel_steps
from lobemr.synthesis.ct.adding import add_volumes
from lobemr.synthesis.ct.synthesiser import AnyVariant
from lobemr.synthesis.labelling.checks import check_ct
from lobemr.synthesis.labelling.labeller import LOBES_BY
from LungLobeMRLib.bridge.volume_nodes import volume_of
from LungLobeMRLib.logic.scene_job import SceneJob
from PseudoMRSynthLib.preview import Preview
from PseudoMRSynthLib.scene_chest import Chest, add_labelled, state_of


def start_labelling(
    ct: slicer.vtkMRMLScalarVolumeNode,
    kind: str,
    weights: Sequence[Path] = (),
    install: Callable[[], None] = lambda: None,
) -> SceneJob:
    """Label the CT, giving a segmentation. `install` is called once it is known to be a CT."""
    volume, state = volume_of(ct), state_of(ct)
    check_ct(volume)
    install()

    def add(lobes: Volume) -> slicer.vtkMRMLSegmentationNode:
        if state_of(ct) != state:
            raise InputError("The CT was changed or moved meanwhile. Label it again.")
        return add_labelled(ct, lobes, LOBES_BY[kind])

    return SceneJob(
        BackgroundJob("Labelling", panel_steps.label, volume, kind, tuple(weights)), [ct], add
    )


def start_previewing(chest: Chest, lung_area_cm2: float) -> SceneJob:
    """Check and prepare the chest, giving a Preview."""
    volumes, state = chest.volumes(), chest.state
    job = BackgroundJob("Making pseudo-MR", panel_steps.check_and_prepare, *volumes, lung_area_cm2)
    return SceneJob(job, [chest.ct, chest.lobes], lambda prepared: Preview(chest, state, prepared))


def start_saving(preview: Preview, variants: list[AnyVariant], output: Path) -> BackgroundJob:
    """Write the variants. Like adding, it needs no scene and gives a sentence on the outcome."""
    arguments = preview.prepared, preview.chest.lobes_by, variants, output
    return BackgroundJob("Saving", panel_steps.save_variants, *arguments)


def start_adding_one(
    folder: Path, chest: Chest, person: str, lung_area_cm2: float
) -> BackgroundJob:
    arguments = *chest.volumes(), chest.lobes_by, person, chest.patient_id, lung_area_cm2
    return BackgroundJob("Adding the CT", add_volumes, folder, *arguments)


def start_adding_many(
    folder: Path,
    cts: Path,
    list_file: Path | None,
    lobes: Path | None,
    kind: str,
    weights: Sequence[Path],
    lung_area_cm2: float,
) -> BackgroundJob:
    arguments = folder, cts, list_file, lobes, kind, tuple(weights), lung_area_cm2
    return BackgroundJob("Adding CTs", panel_steps.add_many, *arguments)
