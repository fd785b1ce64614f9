"""The module for scripts. It imports late, so that Slicer starts quickly."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from lobemr.errors import InputError
from LungLobeMRLib.logic.parameters import LungLobeMRParameterNode

if TYPE_CHECKING:
    from lobemr.analysis.analysis import Analysis


class LungLobeMRLogic(ScriptedLoadableModuleLogic):
    def getParameterNode(self) -> LungLobeMRParameterNode:
        return LungLobeMRParameterNode(super().getParameterNode())  # type: ignore[call-arg]

    def open_exam(self, path: Path | str, **choice: Any) -> slicer.vtkMRMLScalarVolumeNode:
        """Read a DICOM folder or an image file as the command does, for `segment`.

        Among several exams in a folder, choose with `series`. Of a result folder, the lobes and
        maps are opened too.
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
        model_folders: Iterable[Path | str] = (),
        **options: Any,
    ) -> slicer.vtkMRMLSegmentationNode:
        """Do what "Segment lobes" does, and wait for the result.

        `volume` is any one node of the exam, or a list of exactly the slices to stack. `options`
        are `lung_only` and `frames`. A time series that gives no maps still gives lobes, and
        `analysis(node).no_maps` tells why.
        """
        from lobemr.analysis.request import Request
        from lobemr.anatomy.anatomy import Declared
        from LungLobeMRLib.logic.analysing import start_analysis

        options |= {} if maps else {"function": None}
        models = tuple(map(Path, model_folders))
        request = Request(declared=Declared.parse(situs, absent), models=models, **options)
        return start_analysis(volume, request, lungs).result()

    def analysis(self, node: slicer.vtkMRMLSegmentationNode) -> "Analysis":
        """Return the result as the library has it, with the segments as they are now."""
        from LungLobeMRLib.logic.node_analysis import analysis_of

        return analysis_of(node)

    def compute_maps(
        self, node: slicer.vtkMRMLSegmentationNode, rule: Any = "reference", **options: Any
    ) -> None:
        """Compute the ventilation and perfusion of a time series anew.

        `rule` is a name or a DefectRule. `options` are `method`, `skip_slices`, `frame_seconds`
        and `pulse_bpm`.
        """
        from lobemr.functional.defects import DefectRule
        from lobemr.functional.exam_maps import Settings
        from LungLobeMRLib.logic.analysing import start_mapping
        from LungLobeMRLib.logic.node_analysis import revise

        rule, settings = (
            DefectRule.named(rule) if isinstance(rule, str) else rule,
            Settings(**options),
        )
        if isinstance(answer := start_mapping(node, settings).result(), InputError):
            raise answer
        revise(
            node,
            lambda now: replace(
                now,
                request=replace(now.request, rule=rule),
                review=replace(now.review, skip_slices=tuple(settings.skip_slices) or None),
            ),
        )
        # The panel follows its settings.
        super().getParameterNode().Modified()

    def export(
        self, node: slicer.vtkMRMLSegmentationNode, path: Path | str, *, overwrite: bool = False
    ) -> None:
        """Write .nii.gz, .nrrd, .mha, .seg.nrrd, .dcm, .csv, .html or .pdf, by the ending."""
        from LungLobeMRLib.logic.exporting import export

        export(node, Path(path), overwrite=overwrite)

    def export_folder(
        self, node: slicer.vtkMRMLSegmentationNode, folder: Path | str, *, dicom: bool = False
    ) -> None:
        """Write the files of `lobemr function`, and with `dicom` those for the PACS too."""
        from LungLobeMRLib.logic.exporting import export_folder

        export_folder(node, Path(folder), dicom=dicom)
