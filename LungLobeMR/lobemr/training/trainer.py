"""A network in training: its steps, the state that it resumes from, and its export."""

import copy
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import safetensors.torch
import torch

from lobemr.errors import InputError
from lobemr.segmentation.model_folder import write_model_folder
from lobemr.training.config import MR, TrainingConfig
from lobemr.training.data import TrainingData
from lobemr.training.hardware import Hardware
from lobemr.training.methods import dice_by_class, method_of
from lobemr.training.starting import StartingModel
from lobemr.training.subjects import Subject

_STEM = "stem.0.weight"


class Trainer:
    def __init__(
        self,
        config: TrainingConfig,
        data: TrainingData,
        hardware: Hardware,
        start: StartingModel | None = None,
    ) -> None:
        self._config, self._data, self._hardware, self._start = config, data, hardware, start
        self._method, self._task = method_of(config), data.training
        self.step, self.best_dice = 0, -1.0
        channels, *sides = self._task.input_shape
        self._layout = torch.contiguous_format
        if self._method.channels_last:
            self._layout = torch.channels_last if len(sides) == 2 else torch.channels_last_3d
        torch.manual_seed(config.seed)
        self.network = self._method.network(len(sides), channels, self._task.classes, config.widths)
        if start:
            try:
                self._load(safetensors.torch.load(start.weights))
            except RuntimeError as error:
                raise InputError(
                    "The weights in start_from do not fit this network. Use the settings that "
                    "they were trained with."
                ) from error
        self.network.to(hardware.device, memory_format=self._layout)
        self._optimisers = self._method.optimisers(self.network, config)
        self._scaler = hardware.gradient_scaler()

    def learn(self, inputs: torch.Tensor, targets: torch.Tensor) -> float:
        """Take one step, and return its loss."""
        config, hardware = self._config, self._hardware
        # DropConnect's noise must also depend on nothing but the step.
        draw = np.random.default_rng((config.seed, self.step, hardware.rank))
        torch.manual_seed(draw.integers(2**62))
        self.network.train()
        if self._start and config.kind.data == MR:
            # A few exams of one site would overwrite the statistics of every other contrast.
            for layer in self.network.modules():
                if isinstance(layer, torch.nn.BatchNorm2d | torch.nn.BatchNorm3d):
                    layer.eval()
        targets = targets.to(hardware.device)
        loss = self._method.loss(self._scores(inputs), targets, self._task.scored)
        self.network.zero_grad()
        self._scaler.scale(loss).backward()
        loss = loss.detach()
        hardware.average([loss, *(parameter.grad for parameter in self.network.parameters())])
        rate = config.learning_rate * self._method.schedule((self.step + 0.5) / config.steps)
        for optimiser in self._optimisers:
            for group in optimiser.param_groups:
                group["lr"] = rate
            # Muon's matrix products need no more precision than the network's.
            with hardware.autocast() if hardware.precision == torch.bfloat16 else nullcontext():
                self._scaler.step(optimiser)
        self._scaler.update()
        self.step += 1
        return loss.item()

    @torch.no_grad()
    def dice(self, inputs: torch.Tensor, targets: torch.Tensor) -> float:
        self.network.eval()
        batches = inputs.split(self._config.batch_size)
        labels = torch.cat([self._scores(batch).argmax(1, keepdim=True).cpu() for batch in batches])
        chosen = torch.zeros_like(targets).scatter_(1, labels, 1)
        # A lobe that no sample shows would count as perfect.
        shown = targets.transpose(0, 1).flatten(1).amax(1)[self._task.scored] > 0
        return dice_by_class(chosen, targets)[self._task.scored][shown].mean().nan_to_num().item()

    def export(self, folder: Path, dice: float) -> None:
        run = {**self._config.settings, "step": self.step, "validation_dice": dice}
        sources, settings = credits_for(self._task.subjects), self._data.model_settings
        if self._start:
            # While it has learnt nothing here, it must be run as it was before.
            settings = self._start.settings | (settings if self.step else {})
            run["started_from"] = self._start.sha256
            earlier = self._start.training_data
            sources = earlier + [source for source in sources if source not in earlier]
        if self._config.labels_from:
            run["model_labelled"] = True
        network = copy.deepcopy(self.network).cpu().to(memory_format=torch.contiguous_format).eval()
        # Half precision halves the file. The ONNX form is made from the rounded weights, so the
        # two files hold the same network.
        weights = {k: v.half() if v.ndim > 1 else v for k, v in network.state_dict().items()}
        network.load_state_dict(weights)
        graph = self._method.as_onnx(network, self._task.input_shape)
        onnx.checker.check_model(graph)
        write_model_folder(
            folder,
            self._config.kind.preprocessing,
            network=graph,
            weights=safetensors.torch.save(weights),
            settings=settings,
            training=run,
            training_data=sources,
        )

    def state(self) -> dict[str, Any]:
        return {
            "step": self.step,
            "best_dice": self.best_dice,
            "network": self.network.state_dict(),
            "optimisers": [optimiser.state_dict() for optimiser in self._optimisers],
            "scaler": self._scaler.state_dict(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.step, self.best_dice = state["step"], state["best_dice"]
        self._load(state["network"])
        for optimiser, saved in zip(self._optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(saved)
            for kernel, kept in optimiser.state.items():
                if "velocity" in kept:
                    kept["velocity"] = _widened(kept["velocity"], kernel)
        if state.get("scaler"):
            self._scaler.load_state_dict(state["scaler"])

    def _load(self, weights: dict[str, torch.Tensor]) -> None:
        if _STEM in weights and _STEM in (own := self.network.state_dict()):
            weights = weights | {_STEM: _widened(weights[_STEM], own[_STEM])}
        self.network.load_state_dict(weights)

    def _scores(self, inputs: torch.Tensor) -> torch.Tensor:
        with self._hardware.autocast():
            return self.network(inputs.to(self._hardware.device, memory_format=self._layout))


def _widened(kernel: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
    """Pad an older network's kernel with zeros for the input channels that it lacks."""
    missing = max(wanted.shape[1] - kernel.shape[1], 0)
    return torch.cat([kernel, kernel.new_zeros(len(kernel), missing, *kernel.shape[2:])], dim=1)


def credits_for(subjects: Iterable[Subject]) -> list[dict[str, Any]]:
    collections: dict[tuple[str, str], list[str]] = {}
    for subject in subjects:
        collections.setdefault((subject.collection, subject.licence), []).append(subject.name)
    return [
        {"collection": collection, "licence": licence, "subjects": names}
        for (collection, licence), names in collections.items()
    ]
