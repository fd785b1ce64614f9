"""The training loop. Samples depend only on the seed and the step, so a run resumes exactly."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import torch
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from lobemr.errors import InputError
from lobemr.files import written_whole
from lobemr.training.config import TrainingConfig
from lobemr.training.export import export_model
from lobemr.training.loss import dice_by_class, segmentation_loss
from lobemr.training.muon import Muon
from lobemr.training.tasks import TASK_TYPES, Task
from lobemr.training.unet import CompactUNet

CHECKPOINT_VERSION = 1
_CHECKPOINT_EVERY = 100
_TRAINING_STREAM, _VALIDATION_STREAM = 0, 1


def train(config: TrainingConfig) -> Path:
    """Run or resume `config`, and return the folder of the model that validated best."""
    training, validation = (TASK_TYPES[config.task](config, use) for use in ("train", "validate"))
    trainer = Trainer(config, training)
    checkpoint, model = config.output / "checkpoint.pt", config.output / "model"
    if checkpoint.exists():
        trainer.load(checkpoint)
    held_out = _batch(validation, config.validation_samples, (_VALIDATION_STREAM,))
    with (
        SummaryWriter(str(config.output / "tensorboard"), purge_step=trainer.step + 1) as log,
        tqdm(total=config.steps, initial=trainer.step, unit="step", mininterval=5) as bar,
    ):
        while trainer.step < config.steps:
            log.add_scalar("loss", trainer.learn(), trainer.step)
            finished = trainer.step == config.steps
            if finished or trainer.step % config.validate_every == 0:
                dice = trainer.dice(*held_out)
                log.add_scalar("validation_dice", dice, trainer.step)
                bar.write(f"Step {trainer.step}: validation Dice {dice:.4f}")
                if dice > trainer.best_dice:
                    trainer.best_dice = dice
                    summary = {**_settings(config), "step": trainer.step, "validation_dice": dice}
                    export_model(trainer.network, training, summary, model)
            if finished or trainer.step % _CHECKPOINT_EVERY == 0:
                trainer.save(checkpoint)
            bar.update()
    return model


class Trainer:
    """A network and all the state that its training needs in order to resume."""

    def __init__(self, config: TrainingConfig, task: Task) -> None:
        self._config, self._task = config, task
        self.step, self.best_dice = 0, -1.0
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        dimensions = len(task.input_shape) - 1
        self._layout = torch.channels_last if dimensions == 2 else torch.channels_last_3d
        torch.manual_seed(config.seed)
        self.network = CompactUNet(dimensions, task.input_shape[0], task.classes, config.widths)
        self.network.to(self._device, memory_format=self._layout)
        kernels, others = [], []
        for name, parameter in self.network.named_parameters():
            hidden = parameter.ndim > 1 and not name.startswith(("head", "place"))
            (kernels if hidden else others).append(parameter)
        self._optimisers = [
            Muon(kernels, config.learning_rate, weight_decay=0.05),
            torch.optim.AdamW(others, config.learning_rate, weight_decay=0),
        ]

    def learn(self) -> float:
        """Take one step, and return its loss."""
        config = self._config
        stream = (_TRAINING_STREAM, config.seed, self.step)
        inputs, targets = _batch(self._task, config.batch_size, stream)
        self.network.train()
        loss = segmentation_loss(self._scores(inputs), targets.to(self._device), self._task.scored)
        self.network.zero_grad()
        loss.backward()
        # A short warm-up, a plateau, then a straight line down to zero.
        progress = (self.step + 0.5) / config.steps
        rate = config.learning_rate * min(progress / 0.01, 1, (1 - progress) / 0.7)
        for optimiser in self._optimisers:
            for group in optimiser.param_groups:
                group["lr"] = rate
            optimiser.step()
        self.step += 1
        return loss.item()

    @torch.no_grad()
    def dice(self, inputs: torch.Tensor, targets: torch.Tensor) -> float:
        self.network.eval()
        batches = inputs.split(self._config.batch_size)
        labels = torch.cat([self._scores(batch).argmax(1, keepdim=True).cpu() for batch in batches])
        chosen = torch.zeros_like(targets).scatter_(1, labels, 1)
        return dice_by_class(chosen, targets)[self._task.scored].mean().item()

    def save(self, path: Path) -> None:
        state = {
            "format_version": CHECKPOINT_VERSION,
            "settings": json.dumps(_settings(self._config)),
            "step": self.step,
            "best_dice": self.best_dice,
            "network": self.network.state_dict(),
            "optimisers": [optimiser.state_dict() for optimiser in self._optimisers],
        }
        with written_whole(path) as scratch, scratch.open("wb") as file:
            torch.save(state, file)

    def load(self, path: Path) -> None:
        state = torch.load(path, map_location="cpu", weights_only=True)
        if json.loads(state["settings"]) != _settings(self._config):
            raise InputError(
                f"{path.parent} holds a run with other settings. Choose another output folder."
            )
        self.step, self.best_dice = state["step"], state["best_dice"]
        self.network.load_state_dict(state["network"])
        for optimiser, saved in zip(self._optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(saved)

    def _scores(self, inputs: torch.Tensor) -> torch.Tensor:
        with torch.autocast(self._device.type, torch.bfloat16, _has_fast_bfloat16(self._device)):
            return self.network(inputs.to(self._device, memory_format=self._layout))


def _has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability()[0] >= 8
    return getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()


def _batch(task: Task, size: int, stream: tuple[int, ...]) -> tuple[torch.Tensor, torch.Tensor]:
    samples = [task.sample(np.random.default_rng((*stream, index))) for index in range(size)]
    inputs, targets = (
        torch.from_numpy(np.stack(part, dtype=np.float32)) for part in zip(*samples, strict=True)
    )
    return inputs, targets


def _settings(config: TrainingConfig) -> dict[str, object]:
    """What decides the result. Folders are left out: they may move, and may name people."""
    settings = dataclasses.asdict(config)
    return {name: value for name, value in settings.items() if not isinstance(value, Path)}
