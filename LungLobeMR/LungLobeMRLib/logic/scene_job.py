"""Background work whose answer goes into the scene."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import slicer

from lobemr.errors import InputError
from lobemr.jobs.background import BackgroundJob


@dataclass(frozen=True)
class SceneJob:
    """A job that needs `nodes` to stay in the scene. End it with `result` or `close`.

    `then` takes the child's answer, on the main thread, and gives the result. An error among
    `questions` is for the user to answer, and is given as the result.
    """

    job: BackgroundJob
    nodes: Sequence[slicer.vtkMRMLNode]
    then: Callable[[Any], Any]
    questions: tuple[type[InputError], ...] = ()

    @property
    def running(self) -> bool:
        return self.job.running and not self._has_lost_nodes

    @property
    def progress(self) -> tuple[float, str]:
        return self.job.progress

    def close(self) -> None:
        self.job.close()

    def result(self) -> Any:
        """Wait for the child, and put its answer into the scene."""
        with closing(self.job):
            if self._has_lost_nodes:
                raise InputError("An input was removed from the scene meanwhile.")
            try:
                return self.then(self.job.result())
            except self.questions as question:
                return question

    @property
    def _has_lost_nodes(self) -> bool:
        return any(node.GetScene() is None for node in self.nodes)
