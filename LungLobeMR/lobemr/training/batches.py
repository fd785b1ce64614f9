"""Samples depend only on the seed and the step, so a run resumes exactly."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch

from lobemr.training.config import TrainingConfig
from lobemr.training.tasks import Task

Batch = tuple[torch.Tensor, torch.Tensor]
_TRAINING_STREAM, _VALIDATION_STREAM = 0, 1


def validation_batch(task: Task, config: TrainingConfig) -> Batch:
    return _batch(task, (_VALIDATION_STREAM,), range(config.validation_samples))


def training_batches(
    task: Task, config: TrainingConfig, first_step: int, rank: int = 0, threads: int = 0
) -> Iterator[Batch]:
    """Each process draws its own samples. `threads` draw ahead, which keeps a GPU fed."""
    indices = range(rank * config.batch_size, (rank + 1) * config.batch_size)
    streams = ((_TRAINING_STREAM, config.seed, step) for step in range(first_step, config.steps))
    if not threads:
        yield from (_batch(task, stream, indices) for stream in streams)
        return
    with ThreadPoolExecutor(threads) as pool:
        ahead: deque[Future[Batch]] = deque()
        for stream in streams:
            ahead.append(pool.submit(_batch, task, stream, indices))
            if len(ahead) > threads:
                yield ahead.popleft().result()
        yield from (batch.result() for batch in ahead)


def _batch(task: Task, stream: tuple[int, ...], indices: Iterable[int]) -> Batch:
    samples = [task.sample(np.random.default_rng((*stream, index))) for index in indices]
    inputs, targets = (
        torch.from_numpy(np.stack(part, dtype=np.float32)) for part in zip(*samples, strict=True)
    )
    return inputs, targets
