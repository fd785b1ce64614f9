"""The module for scripts. It imports late, so that Slicer starts quickly."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from lobemr.errors import InputError
from LungLobeMRLib.logic.parameters import LungLobeMRParameterNode


class LungLobeMRLogic(ScriptedLoadableModuleLogic):
    def getParameterNode(self) -> LungLobeMRParameterNode:
        return LungLobeMRParameterNode(super().getParameterNode())  # type: ignore[call-arg]

    def segment(
        self,
        volume: slicer.vtkMRMLScalarVolumeNode | Sequence[slicer.vtkMRMLScalarVolumeNode],
        lungs: slicer.vtkMRMLSegmentationNode | None = None,
        **options: Any,
    ) -> slicer.vtkMRMLSegmentationNode:
        """Do what "Segment lobes" does, and wait for the result.

        `volume` is any one node of the exam, or a list of exactly the slices to stack.
        `options` are `lung_only`, `frames` and `model_folders`.
        """
        from LungLobeMRLib.bridge.exam_slices import find_siblings, read_slices
        from LungLobeMRLib.logic.segmenting import start_segmenting

        if isinstance(volume, Sequence):
            parts = [part for node in volume for part in read_slices(node)]
            return start_segmenting(parts, lungs, **options).result()
        siblings = find_siblings(volume)
        if siblings.ambiguous:
            raise InputError("It is not clear which slices make up the exam. Give a list of them.")
        return start_segmenting(siblings.likely, lungs, **options).result()

    def export(
        self, node: slicer.vtkMRMLSegmentationNode, path: Path | str, *, overwrite: bool = False
    ) -> None:
        """Write .nii.gz, .nrrd, .mha, .seg.nrrd, .dcm, .csv or .html, by the path's ending."""
        from LungLobeMRLib.logic.exporting import export

        export(node, Path(path), overwrite=overwrite)
