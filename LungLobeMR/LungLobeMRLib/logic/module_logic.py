"""The module for scripts. It imports late, so that Slicer starts quickly."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from lobemr.errors import InputError
from LungLobeMRLib.logic.parameters import LungLobeMRParameterNode


class LungLobeMRLogic(ScriptedLoadableModuleLogic):
    def getParameterNode(self) -> LungLobeMRParameterNode:
        node = super().getParameterNode()
        # A scene of version 0.1 has a threshold for the one rule that there was.
        if node.HasParameter("defectThreshold") and not node.HasParameter("defectRule"):
            node.SetParameter("defectRule", "median")
        return LungLobeMRParameterNode(node)  # type: ignore[call-arg]

    def open_exam(self, path: Path | str, **choice: Any) -> slicer.vtkMRMLScalarVolumeNode:
        """Read a DICOM folder or an image file as the command does, for `segment`.

        Among several exams in a folder, choose with `series` or `study`. Of a result folder, the
        lobes and maps are opened too.
        """
        from LungLobeMRLib.logic import opening
        from LungLobeMRLib.logic.exam_nodes import exam_of

        if not opening.is_result(Path(path)):
            volume = opening.open_exam(slicer.mrmlScene, Path(path), **choice)
        elif (volume := exam_of(self.open_result(path))) is None:
            raise InputError("The lobes were opened, but no image that they lie on. Open it too.")
        self.getParameterNode().inputVolume = volume
        return volume

    def open_result(self, path: Path | str) -> slicer.vtkMRMLSegmentationNode:
        """Open a result folder, a label map or a .seg.nrrd as named lobes with their record."""
        from LungLobeMRLib.logic.opening import open_result

        settings = self.getParameterNode()
        settings.result = node = open_result(slicer.mrmlScene, Path(path), settings.inputVolume)
        return node

    def segment(
        self,
        volume: slicer.vtkMRMLScalarVolumeNode | Sequence[slicer.vtkMRMLScalarVolumeNode],
        lungs: slicer.vtkMRMLSegmentationNode | None = None,
        *,
        situs: str | None = None,
        absent: str | Iterable[str] = (),
        maps: bool = True,
        **options: Any,
    ) -> slicer.vtkMRMLSegmentationNode:
        """Do what "Segment lobes" does, and wait for the result.

        `volume` is any one node of the exam, or a list of exactly the slices to stack.
        `options` are `lung_only`, `frames` and `model_folders`. A film that gives no maps still
        gives lobes; `compute_maps` then tells why.
        """
        from lobemr.anatomy.anatomy import Declared
        from LungLobeMRLib.bridge.exam_slices import find_siblings, read_slices
        from LungLobeMRLib.logic.map_nodes import can_be_mapped
        from LungLobeMRLib.logic.segmenting import start_segmenting

        if isinstance(volume, Sequence):
            parts = [part for node in volume for part in read_slices(node)]
        elif (siblings := find_siblings(volume)).ambiguous:
            raise InputError("It is not clear which slices make up the exam. Give a list of them.")
        else:
            parts = siblings.likely
        declared = Declared.parse(situs, absent) if situs or absent else None
        node = start_segmenting(parts, lungs, declared=declared, **options).result()
        if maps and can_be_mapped(node):
            try:
                self.compute_maps(node)
            except InputError:
                logging.warning("The film gave lobes but no maps. compute_maps() tells why.")
        return node

    def compute_maps(
        self, node: slicer.vtkMRMLSegmentationNode, rule: Any = "healthy", **options: Any
    ) -> None:
        """Add ventilation, perfusion and their table to a film's result.

         `rule` is a name or a DefectRule. `options` are `method`,
        , `skip_slices`, `frame_seconds` and `pulse_bpm`.
        """
        from lobemr.functional.defects import DefectRule
        from lobemr.functional.exam_maps import Settings
        from LungLobeMRLib.logic.map_nodes import start_mapping

        answer = start_mapping(
            node, Settings(**options), DefectRule.named(rule) if isinstance(rule, str) else rule
        ).result()
        if isinstance(answer, InputError):
            raise answer

    def export(
        self,
        node: slicer.vtkMRMLSegmentationNode,
        path: Path | str,
        *,
        overwrite: bool = False,
        reader: str = "",
    ) -> None:
        """Write .nii.gz, .nrrd, .mha, .seg.nrrd, .dcm, .csv or .html, by the path's ending."""
        from LungLobeMRLib.logic.exporting import export

        export(node, Path(path), overwrite=overwrite, reader=reader)

    def export_folder(
        self, node: slicer.vtkMRMLSegmentationNode, folder: Path | str, *, dicom: bool = False
    ) -> None:
        """Write the files of `lobemr function`, or with `dicom` a SEG and Parametric Maps."""
        from LungLobeMRLib.logic.exporting import export_dicom, export_folder

        (export_dicom if dicom else export_folder)(node, Path(folder))
