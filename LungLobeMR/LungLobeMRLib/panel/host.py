"""What a section may ask of the panel that it is part of."""

from typing import Protocol

import slicer

from LungLobeMRLib.logic.exam_state import ExamState
from LungLobeMRLib.logic.parameters import LungLobeMRParameterNode
from LungLobeMRLib.panel.job_progress import JobProgress


class Host(Protocol):
    state: ExamState
    activity: JobProgress

    def settings(self) -> LungLobeMRParameterNode: ...
    def choose(self, node: slicer.vtkMRMLNode | None) -> None: ...
    def refresh(self) -> None: ...
    def update_controls(self) -> None: ...
