"""The training loop, which every recipe uses, and the batches that it draws."""

import math
import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import torch
from torch.utils.tensorboard import SummaryWriter

from lobemr.errors import InputError
from lobemr.jobs.background import usable_cores
from lobemr.training.checkpoints import Checkpoint, continued_start
from lobemr.training.config import TrainingConfig
from lobemr.training.data import TrainingData
from lobemr.training.hardware import Hardware
from lobemr.training.recipes import MODEL
from lobemr.training.reporter import Reporter
from lobemr.training.tasks import Task
from lobemr.training.trainer import Trainer

SPLIT = "split.csv"
_CHECKPOINT_SECONDS = 60
_MOST_THREADS = 8
Batch = tuple[torch.Tensor, torch.Tensor]
_TRAINING_STREAM, _VALIDATION_STREAM = 0, 1


def train(
    config: TrainingConfig, data: TrainingData, hardware: Hardware, report: Reporter
) -> float:
    """Run or resume `config`, keep the model that validates best, and return its Dice."""
    if start := continued_start(config):
        config = replace(config, widths=start.widths)
    trainer = Trainer(config, data, hardware, start)
    checkpoint = Checkpoint(config, data, start, hardware.processes)
    if state := checkpoint.read():
        trainer.restore(state)
        report.say(f"Resuming after step {trainer.step} of {config.steps}.")
    # All have read the checkpoint before the first may write one.
    hardware.wait_for_all()
    keeper = _Keeper(config, data, trainer, checkpoint, report) if hardware.leads else None
    threads = min(usable_cores(), _MOST_THREADS) if hardware.device.type == "cuda" else 0
    try:
        for batch in training_batches(data.training, config, trainer.step, hardware.rank, threads):
            loss = trainer.learn(*batch)
            if not math.isfinite(loss):
                raise InputError(
                    f"The loss is not a number at step {trainer.step}. Lower learning_rate, and "
                    "choose another output folder."
                )
            if keeper:
                keeper.after_step(loss)
    finally:
        if keeper:
            keeper.log.close()
    hardware.wait_for_all()
    return trainer.best_dice


class _Keeper:
    """Logs, validates, keeps the best model and saves checkpoints."""

    def __init__(
        self,
        config: TrainingConfig,
        data: TrainingData,
        trainer: Trainer,
        checkpoint: Checkpoint,
        report: Reporter,
    ) -> None:
        self._config, self._report = config, report
        self._trainer, self._checkpoint = trainer, checkpoint
        self._held_out = validation_batch(data.validation, config)
        self._save()
        if data.cohort:
            data.cohort.write_split(config.output / SPLIT)
        # Events from after the checkpoint are hidden, as their steps are taken again.
        purged = trainer.step + 1 if trainer.step else 0
        self.log = SummaryWriter(str(config.output / "tensorboard"), purge_step=purged)
        if not trainer.step:
            # Fine-tuning must beat its starting model. In self-training that model made the
            # labels, and so would always win.
            self._validate(may_keep=bool(config.start_from) and not config.labels_from)
        report.report_step(trainer.step, config.steps, None, trainer.best_dice)

    def after_step(self, loss: float) -> None:
        step, config = self._trainer.step, self._config
        self.log.add_scalar("loss", loss, step)
        validates = step == config.steps or step % config.validate_every == 0
        if validates:
            self._validate(may_keep=True)
        if validates or time.monotonic() - self._saved_at > _CHECKPOINT_SECONDS:
            self._save()
        self._report.report_step(step, config.steps, loss, self._trainer.best_dice)

    def _validate(self, *, may_keep: bool) -> None:
        trainer = self._trainer
        dice = trainer.dice(*self._held_out)
        self.log.add_scalar("validation_dice", dice, trainer.step)
        best = may_keep and dice > trainer.best_dice
        if best:
            trainer.best_dice = dice
            trainer.export(self._config.output / MODEL, dice)
        self._report.say(f"Step {trainer.step}: validation Dice {dice:.4f}" + ", kept" * best)

    def _save(self) -> None:
        self._checkpoint.write(self._trainer.state())
        self._saved_at = time.monotonic()


def validation_batch(task: Task, config: TrainingConfig) -> Batch:
    return _batch(task, (_VALIDATION_STREAM,), range(config.validation_samples))


def training_batches(
    task: Task, config: TrainingConfig, first_step: int, rank: int = 0, threads: int = 0
) -> Iterator[Batch]:
    """Draw this process's batches. A batch depends only on the seed and the step."""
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
