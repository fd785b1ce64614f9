"""Worker processes, any of which may die without taking the batch along."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

Job = TypeVar("Job")
Answer = TypeVar("Answer")


def answers(
    work: Callable[[Job], Answer], jobs: Iterable[Job], workers: int
) -> Iterator[tuple[Job, Answer | None]]:
    """Yield each job with its answer as it finishes, or with None if its process died.

    The standard pools will not do: there one death fails all jobs, or hangs, without saying
    which was to blame, and their workers outlive a parent that is killed.
    """
    # Windows has only spawn, and forking after onnxruntime has started threads is unsafe.
    context = multiprocessing.get_context("spawn")
    processes: dict[Any, Any] = {}
    busy: dict[Any, Job] = {}

    def collect_finished() -> Iterator[tuple[Job, Answer | None]]:
        ready: list[Any] = wait(list(busy))
        for pipe in ready:
            try:
                answer = pipe.recv()
            except (EOFError, OSError):
                answer = None
                processes.pop(pipe).join()
            yield busy.pop(pipe), answer

    try:
        for job in jobs:
            if len(busy) >= workers:
                yield from collect_finished()
            pipe = next((idle for idle in processes if idle not in busy), None)
            if pipe is None:
                pipe, far_end = context.Pipe()
                process = context.Process(target=_serve, args=(work, far_end))
                with _one_blas_thread():
                    process.start()
                processes[pipe] = process
                far_end.close()
            busy[pipe] = job
            # A worker that has just died shows as such when its answer is read.
            with suppress(OSError):
                pipe.send(job)
        while busy:
            yield from collect_finished()
    finally:
        for process in processes.values():
            process.terminate()
            process.join()


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """Else each worker's numpy spins on every core, and a batch takes several times as long."""
    unset = {"OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"} - os.environ.keys()
    os.environ.update(dict.fromkeys(unset, "1"))
    try:
        yield
    finally:
        for name in unset:
            del os.environ[name]


def _serve(work: Callable[[Any], Any], pipe: Connection) -> None:
    # Ctrl-C is the parent's to handle; if the parent is killed, the pipe closes.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(EOFError, ConnectionError):
        while True:
            pipe.send(work(pipe.recv()))
