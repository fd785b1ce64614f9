"""A study's case as nodes, and the saving of whatever is drawn on it."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import slicer

from lobemr.anatomy.anatomy import Anatomy, Declared
from lobemr.datasets.batch_folder import LABELS, is_batch_output
from lobemr.errors import InputError
from lobemr.images.resample import resample
from lobemr.images.volume import Volume
from lobemr.jobs.background import BackgroundJob
from lobemr.labels.image_tie import digest_image, read_mark
from lobemr.labels.sidecar import record_path
from lobemr.results.stored_results import check_lies_on, read_result
from lobemr.storage.staging import staged_file
from lobemr.study import review
from LungLobeMRLib.bridge.segment_reading import all_segments, masks_of, structure_of
from LungLobeMRLib.bridge.segment_writing import replace_lobes
from LungLobeMRLib.bridge.volume_nodes import add_volume, world_grid
from LungLobeMRLib.logic.analysing import remove_cine
from LungLobeMRLib.logic.exam_nodes import CASE, DATE, declare, remove_result, results_of
from LungLobeMRLib.logic.exam_state import from_study
from LungLobeMRLib.logic.node_analysis import (
    add_result,
    analysis_of,
    name_revision,
    restore,
    set_reviewed,
)


class CaseInScene:
    """A case's nodes. `image` and `node` are None if its exam could not be read."""

    def __init__(
        self,
        scene: slicer.vtkMRMLScene,
        opened: review.OpenCase,
        spare: Path,
        say: Callable[[str], None],
    ) -> None:
        self.opened, self.name = opened, opened.entry.case.name
        self.image: slicer.vtkMRMLScalarVolumeNode = None
        self.node: slicer.vtkMRMLSegmentationNode = None
        self._scene, self._say, self._folders = scene, say, (opened.entry.folder, spare)
        # Whether corrections were set aside since the case was last saved.
        self.has_unused_work = False
        self._go_on_with(opened)
        if (analysis := opened.analysis) is None:
            return
        # Files that are set aside carry the image's digest, so no other exam is offered them.
        self._first, self._digest = analysis, digest_image(analysis.image)
        self._drawings = f"drawing-{self._digest}"
        self.image = add_volume(scene, analysis.image, self.name)
        self.image.SetAttribute(CASE, self.name)
        self.image.SetAttribute(DATE, opened.entry.case.date or None)
        declare(self.image, analysis.declared)
        # A case that was refused gets empty lobes to draw in.
        self.node = add_result(scene, analysis, self.image)
        # Slicer would number a case that is opened a second time.
        self.image.SetName(self.name)
        self.node.SetName(f"{self.name} lobes")
        self._saved = self._as_opened = self._hash()
        # Lobes that can be made again, and so need no copy before they are replaced.
        self._plain = "" if analysis.segmentation.edited else self._saved
        record = record_path(opened.entry.folder / LABELS)
        saved_at = record.stat().st_mtime if record.exists() else 0
        self.has_unused_work = any(file.stat().st_mtime > saved_at for file in self.list_kept())

    @property
    def is_whole(self) -> bool:
        """Whether the image and the lobes are in the scene."""
        return all(node and self._scene.IsNodePresent(node) for node in (self.image, self.node))

    @property
    def has_unsaved_work(self) -> bool:
        return self.is_whole and self._hash() != self._saved

    def accept(self, reader: str) -> None:
        """Save the lobes as they are shown, as reviewed. Raises ChangedMeanwhile."""
        if not self.is_whole:
            raise InputError("This case's image and lobes are not open. Open it, or exclude it.")
        self._save(review.accept, reader)

    def save_draft(self, reader: str) -> bool:
        """Save what was drawn since the last save, if anything. No failure here loses it."""
        if not self.has_unsaved_work:
            return False
        try:
            self._save(review.save_draft, reader)
            if self._first.segmentation.reviewed and not self.opened.entry.reviewed:
                # Undo must not bring back a mark that the study no longer has.
                set_reviewed(self.node, None)
                self._saved = self._hash()
        except review.ChangedMeanwhile:
            self._say(
                f"Another reader changed {self.name} while you corrected it. Theirs stands, and "
                "yours is under Start from when you open it again."
            )
        except (InputError, OSError) as error:
            self._keep_drawing()
            self._saved = self._hash()
            self._say(
                f"Your corrections to {self.name} are not in the study. {error} They were kept, "
                "and are under Start from in that case."
            )
        return True

    def exclude(self, reader: str, reason: str) -> None:
        """Exclude the case, or with no reason include it again. Raises ChangedMeanwhile."""
        self.save_draft(reader)
        self._check_reachable()
        self._go_on_with(review.exclude(self.opened, reader, reason))

    def start_declaring(self, reader: str, declared: Declared) -> BackgroundJob:
        """Divide the lungs for another anatomy, and save that. Open the case again after."""
        self.save_draft(reader)
        return BackgroundJob("Segmenting", review.declare_anatomy, self.opened, reader, declared)

    def list_kept(self) -> list[Path]:
        """List the files with corrections that were set aside for this case, newest first."""
        if self.image is None:
            return []
        files = [
            file
            for file in self._folders[0].glob("lobes-kept-*")
            if read_mark(file) in (None, self._digest)
        ]
        files += [file for each in self._folders for file in each.glob(f"{self._drawings}-*")]
        return sorted(files, key=lambda file: -file.stat().st_mtime)

    def start_from_visit(self) -> str:
        """Move the fissures to where a reviewed visit has them, and return that visit."""
        now = analysis_of(self.node)
        if (found := review.earlier_fissures(replace(self.opened, analysis=now))) is None:
            raise InputError(
                "The reviewed visit's lungs are too unlike these, or covered only in part. "
                "The fissures were left as they are."
            )
        self._replace_lobes(found[0], now.segmentation.anatomy)
        return found[1]

    def start_from_file(self, file: Path) -> None:
        """Show corrections that were set aside, in place of the lobes."""
        self.has_unused_work = False
        if not file.name.startswith(self._drawings):
            kept = read_result(file)
            if read_mark(file) != self._digest:
                check_lies_on(kept.labels, self._first.image, file)
            self._replace_lobes(kept.labels, kept.anatomy)
            return
        self._keep_corrections()
        store = slicer.vtkMRMLSegmentationStorageNode()
        store.SetFileName(str(file))
        if not store.ReadData(self.node):
            raise InputError(f"{file.name} cannot be read.")
        self._plain = self._hash()

    def start_again(self) -> None:
        """Go back to the lobes as they were when the case was opened."""
        self._keep_corrections()
        restore(self.node, self._first)
        self._plain = self._hash()

    def remove(self) -> None:
        """Take the case out of the scene, unless the user has given its image further lobes."""
        for editor in self._scene.GetNodesByClass("vtkMRMLSegmentEditorNode"):
            # Else it takes another volume for lobes that have gone, and logs an error.
            if self.node and editor.GetSegmentationNode() is self.node:
                editor.SetAndObserveSourceVolumeNode(None)
        from_study.pop(self.node, None)
        if self.node and self._scene.IsNodePresent(self.node):
            remove_cine(self.node)
            remove_result(self.node)
        if self.image and self._scene.IsNodePresent(self.image) and not results_of(self.image):
            self._scene.RemoveNode(self.image)

    def _save(self, save: Callable[..., review.OpenCase], reader: str) -> None:
        self._check_reachable()
        state, analysis = self._hash(), analysis_of(self.node)
        try:
            self._go_on_with(save(self.opened, reader, analysis))
        except review.ChangedMeanwhile:
            # Newer corrections are kept by `save`, but a draft may have been drawn over since.
            if self._saved == state != self._as_opened:
                self._keep_drawing()
            self._keep_other_segments(state)
            raise
        self._keep_other_segments(state)

    def _check_reachable(self) -> None:
        if not is_batch_output(self.opened.entry.output):
            raise InputError("The study's folder was moved, or its drive is not connected.")

    def _go_on_with(self, opened: review.OpenCase) -> None:
        self.opened = opened
        for message in opened.messages:
            self._say(message)

    def _replace_lobes(self, labels: Volume, anatomy: Anatomy) -> None:
        self._keep_corrections()
        voxels = resample(labels, self._first.image.grid, linear=False).voxels
        replace_lobes(self.node, Volume(voxels, world_grid(self.image)), anatomy)
        self._plain = self._hash()

    def _keep_corrections(self) -> None:
        if self._hash() != self._plain:
            self._keep_drawing()

    def _keep_other_segments(self, state: str) -> None:
        """After a save of the lobes, keep what else was drawn, for which a study has no place."""
        if state != self._saved and not all(map(structure_of, all_segments(self.node).values())):
            self._keep_drawing()
            self._say(f"{self.name}: segments that are no lobes were kept under Start from.")
        self._saved = state

    def _keep_drawing(self) -> None:
        """Write the segments just as they are, beside the case or else on this computer."""
        state, store = self._hash(), slicer.vtkMRMLSegmentationStorageNode()
        case_folder, spare = self._folders
        # A folder that has gone, as with its drive, must not be made again.
        for folder in (case_folder, spare) if case_folder.is_dir() else (spare,):
            file = folder / f"{self._drawings}-{state[:12]}.seg.nrrd"
            with suppress(InputError, OSError), staged_file(file) as scratch:
                store.SetFileName(str(scratch))
                if not store.WriteData(self.node):
                    raise OSError
            if file.exists():
                return
        raise InputError(f"Your corrections to {self.name} could not be saved. Save the scene.")

    def _hash(self) -> str:
        """Hash the decisions and all segments, also where they are no valid lobes."""
        segments = all_segments(self.node)
        digest = hashlib.sha256(name_revision(self.node).encode())
        masks = masks_of(self.node, segments, world_grid(self.image))
        for key in sorted(segments, key=lambda key: segments[key].GetName()):
            digest.update(segments[key].GetName().encode() + np.packbits(masks[key]).tobytes())
        return digest.hexdigest()
