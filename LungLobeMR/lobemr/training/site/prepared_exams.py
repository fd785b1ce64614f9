"""Exams prepared once for a task, and kept on disk so that a cohort need not fit in memory."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lobemr.storage.staging import staged_file
from lobemr.training.site.exams import Labelled, SiteExam
from lobemr.training.subjects import Subject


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
        self._facts = []
        for exam, subject in zip(exams, self.subjects, strict=True):
            facts = subject.file.with_suffix(".json")
            if not (facts.exists() and subject.file.exists()):
                stack = prepare(exam.read())
                with staged_file(subject.file) as scratch:
                    np.save(scratch, np.ascontiguousarray(stack.layers, np.float32))
                with staged_file(facts) as scratch:
                    scratch.write_text(json.dumps(stack[1:]), "ascii")
            self._facts.append(json.loads(facts.read_bytes()))

    def any(self, rng: np.random.Generator) -> Stack:
        index = rng.integers(len(self.subjects))
        # Mapped anew each time: a large cohort would otherwise run out of open files.
        layers = np.asarray(np.load(self.subjects[index].file, mmap_mode="r"))
        return Stack(layers, *self._facts[index])
