"""Exams prepared once for a task, and kept on disk so that a cohort need not fit in memory."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lobemr.storage.staging import staged_file
from lobemr.training.site.exams import Labelled, SiteExam
from lobemr.training.subjects import Prepared, Subject


class Stack(NamedTuple):
    """A prepared exam. `layers` is (layers, slices, rows, columns)."""

    layers: np.ndarray
    spacing: tuple[float, ...] = ()
    darkest: float = 0.0


class Stacks:
    def __init__(
        self, exams: list[SiteExam], cache: Path, prepare: Callable[[Labelled], Stack]
    ) -> None:
        # A model is passed on, so it names its exams by their content alone.
        self.subjects = [
            Subject(f"exam-{exam.digest}", cache / f"{exam.digest}.npy", "The site's MR", "")
            for exam in exams
        ]
        facts = [subject.file.with_suffix(".json") for subject in self.subjects]

        def layers(index: int, _: np.random.Generator) -> np.ndarray:
            stack = prepare(exams[index].read())
            with staged_file(facts[index]) as scratch:
                scratch.write_text(json.dumps(stack[1:]), "ascii")
            return np.ascontiguousarray(stack.layers, np.float32)

        self._layers = Prepared(self.subjects, cache, layers)
        self._facts = [json.loads(path.read_bytes()) for path in facts]

    def any(self, rng: np.random.Generator) -> Stack:
        return self[int(rng.integers(len(self.subjects)))]

    def __getitem__(self, index: int) -> Stack:
        return Stack(self._layers[index], *self._facts[index])
