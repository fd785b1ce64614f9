"""One click on "Segment lobes": from nodes to a job, and from its result to new nodes."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import slicer

from lobemr.anatomy.structures import LOBES
from lobemr.errors import InputError
from lobemr.images.volume import Volume
from lobemr.results.record import record_of
from lobemr.segmentation.models import is_method_name
from LungLobeMRLib.bridge.dicom_database import INSTANCE_UIDS, check_same_patient, file_beside
from LungLobeMRLib.bridge.node_frames import NodeFrames
from LungLobeMRLib.bridge.records import store_record
from LungLobeMRLib.bridge.segmentations import add_segmentation
from LungLobeMRLib.bridge.segments import lung_mask_of
from LungLobeMRLib.bridge.stack_sources import used_instances
from LungLobeMRLib.bridge.transforms import linear_to_world
from LungLobeMRLib.bridge.volumes import add_volume_like, move_volume, world_grid
from LungLobeMRLib.logic.doubt import add_doubt
from LungLobeMRLib.logic.job import Job
from LungLobeMRLib.logic.node_results import INPUTS, add_lobe_table, refresh_result
from LungLobeMRLib.logic.segment_work import segment_series


def frames_from_text(text: str) -> list[int] | None:
    words = re.findall(r"[^,;\s]+", text)
    if not all(word.isdecimal() for word in words):
        raise InputError(
            "Frames must be whole numbers: one for all slices, such as 40, or one for each, such "
            "as 40, 52, 47. Leave the field empty for mid-breath frames."
        )
    return [int(word) for word in words] or None


class Run:
    """Starts at once, on a copy of the voxels. Ends with `finish` or `cancel`."""

    def __init__(
        self,
        parts: Sequence[NodeFrames],
        lungs: slicer.vtkMRMLSegmentationNode | None = None,
        *,
        lung_only: bool = False,
        frames: Sequence[int] | int | None = None,
        model_folders: Sequence[Path | str] = (),
    ) -> None:
        self._parts, self._lungs = parts, lungs
        self._source = parts[0].node
        self._scene = self._source.GetScene()
        self._placed = self._placement()
        if lungs is not None:
            check_same_patient(self._source, lungs, "The lung segmentation")
        self.job = Job(
            "Segmenting",
            segment_series,
            [series for part in parts for series in part.in_world()],
            frames,
            {
                "lung_mask": None if lungs is None else lung_mask_of(lungs),
                "lung_only": lung_only,
                "models": [
                    m if is_method_name(m) else m.absolute() for m in map(Path, model_folders)
                ],
            },
        )
        # The user may edit the volume meanwhile; then it is no longer what was segmented.
        self._image_time = self._source.GetImageData().GetMTime()

    @property
    def orphaned(self) -> bool:
        """Whether a volume of the exam has left the scene."""
        return not all(self._scene.IsNodePresent(part.node) for part in self._parts)

    def cancel(self) -> None:
        self.job.close()

    def finish(self) -> slicer.vtkMRMLSegmentationNode:
        """Waits for the worker. The result is always a new node, so no edit is ever lost."""
        try:
            if self.orphaned:
                raise InputError("The volume was removed while it was being segmented.")
            result = self.job.result()
        finally:
            self.job.close()
        labels = self._where_it_is_now(result.labels)
        stack = self._source
        if not self._is_plain_volume():
            stack = self._add_stack(labels.with_voxels(result.image.voxels), result.frames)
        name = "Lung lobes" if result.structures == LOBES else "Lungs"
        node = add_segmentation(self._scene, labels, result.structures, name, stack)
        file_beside(node, self._source)
        if result.doubt is not None:
            add_doubt(node, labels.with_voxels(result.doubt.voxels))
        for given in (*(part.node for part in self._parts), self._lungs):
            if given is not None and self._scene.IsNodePresent(given):
                node.AddNodeReferenceID(INPUTS, given.GetID())
        if len(self._parts) > 1:
            gathered = f"The stack was gathered from {len(self._parts)} separate slices."
            result = replace(result, notes=(gathered, *result.notes))
        store_record(node, record_of(result))
        add_lobe_table(node)
        refresh_result(node)
        return node

    def _is_plain_volume(self) -> bool:
        return (
            len(self._parts) == len(self._parts[0].voxels) == 1
            and self._placed is not None
            and self._source.GetImageData().GetMTime() == self._image_time
        )

    def _placement(self) -> np.ndarray | None:
        """The source's index-to-world matrix, unless it is warped."""
        return None if linear_to_world(self._source) is None else world_grid(self._source).affine

    def _where_it_is_now(self, labels: Volume) -> Volume:
        """The user may have moved the volume during the run."""
        now = self._placement()
        if now is None or self._placed is None or np.array_equal(now, self._placed):
            return labels
        return move_volume(labels, now @ np.linalg.inv(self._placed))

    def _add_stack(
        self, image: Volume, frames: Sequence[int] | None
    ) -> slicer.vtkMRMLScalarVolumeNode:
        stack = add_volume_like(self._source, image, "Segmented stack")
        if instances := used_instances(self._parts, frames):
            stack.SetAttribute(INSTANCE_UIDS, " ".join(instances))
        file_beside(stack, self._source)
        return stack
