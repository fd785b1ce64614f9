"""The slow steps. Each starts at once in a child process, on a copy of the voxels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import slicer

from lobemr.errors import InputError
from lobemr.images.volume import Volume
from lobemr.synthesis.ct import panel_steps
from lobemr.synthesis.ct.synthesiser import AnyVariant
from lobemr.synthesis.labelling.checks import check_ct
from lobemr.synthesis.labelling.labeller import LOBES_BY
from lobemr.training.process import TrainingProcess
from LungLobeMRLib.bridge.volumes import volume_of
from LungLobeMRLib.logic.job import Job
from PseudoMRSynthLib.chest import Chest, add_labelled, state_of
from PseudoMRSynthLib.preview import Preview


@dataclass(frozen=True)
class Run:
    """Ends with `finish` or `cancel`. `then` puts the answer into the scene of `nodes`."""

    job: Job
    nodes: Sequence[slicer.vtkMRMLNode] = ()
    then: Callable[[Any], Any] = lambda answer: answer

    @property
    def running(self) -> bool:
        return self.job.running and not self._orphaned

    @property
    def progress(self) -> tuple[float, str]:
        return self.job.progress

    def cancel(self) -> None:
        self.job.close()

    def finish(self) -> Any:
        """Waits for the child."""
        try:
            if self._orphaned:
                raise InputError("The CT or its lobes were removed meanwhile.")
            answer = self.job.result()
        finally:
            self.job.close()
        return self.then(answer)

    @property
    def _orphaned(self) -> bool:
        return any(node.GetScene() is None for node in self.nodes)


@dataclass(frozen=True)
class Training:
    """A training process, to be watched like a Run. It gives the folder to segment with."""

    process: TrainingProcess

    @property
    def running(self) -> bool:
        return self.process.running

    @property
    def progress(self) -> tuple[float, str]:
        now = self.process.progress
        best = "" if now.best_dice is None else f". Best validation Dice: {now.best_dice:.3f}"
        return now.fraction, now.text + best

    def cancel(self) -> None:
        self.process.cancel()

    def finish(self) -> Path:
        self.process.result()
        return self.process.recipe.model


def labelling(
    ct: slicer.vtkMRMLScalarVolumeNode,
    kind: str,
    weights: Sequence[Path] = (),
    install: Callable[[], None] = lambda: None,
) -> Run:
    """Gives a segmentation node. `install` is called once the volume is known to be a CT."""
    volume, state = volume_of(ct), state_of(ct)
    check_ct(volume)
    install()

    def add(lobes: Volume) -> slicer.vtkMRMLSegmentationNode:
        if state_of(ct) != state:
            raise InputError("The CT was changed or moved meanwhile. Label it again.")
        return add_labelled(ct, lobes, LOBES_BY[kind])

    return Run(Job("Labelling", panel_steps.label, volume, kind, _absolute(weights)), [ct], add)


def previewing(chest: Chest, lung_area_cm2: float) -> Run:
    """Gives a Preview."""
    volumes, state = chest.volumes(), chest.state
    job = Job("Making pseudo-MR", panel_steps.check_and_prepare, *volumes, lung_area_cm2)
    return Run(job, [chest.ct, chest.lobes], lambda prepared: Preview(chest, state, prepared))


def saving(preview: Preview, variants: list[AnyVariant], output: Path) -> Run:
    """This and the next two give a sentence on the outcome, and no longer need the scene."""
    arguments = preview.prepared, preview.chest.lobes_by, variants, output.absolute()
    return Run(Job("Saving", panel_steps.save_variants, *arguments))


def adding_one(folder: Path, chest: Chest, person: str, lung_area_cm2: float) -> Run:
    arguments = *chest.volumes(), chest.lobes_by, person, chest.patient_id, lung_area_cm2
    return Run(Job("Adding the CT", panel_steps.add_one, folder.absolute(), *arguments))


def adding_many(
    folder: Path,
    cts: Path,
    list_file: Path | None,
    lobes: Path | None,
    kind: str,
    weights: Sequence[Path],
    lung_area_cm2: float,
) -> Run:
    paths = (path and path.absolute() for path in (folder, cts, list_file, lobes))
    return Run(
        Job("Adding CTs", panel_steps.add_many, *paths, kind, _absolute(weights), lung_area_cm2)
    )


def _absolute(paths: Sequence[Path]) -> tuple[Path, ...]:
    """The child has another working folder."""
    return tuple(path.absolute() for path in paths)
