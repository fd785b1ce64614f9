"""The device that trains, its precision, and the other processes that `torchrun` started."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from torch import distributed

from lobemr.synthesis.labelling.torch_support import has_usable_gpu

# The others wait this long while the first process labels and prepares a cohort.
_PATIENCE = timedelta(hours=48)


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    # None for full precision.
    precision: torch.dtype | None = None
    rank: int = 0
    processes: int = 1

    def __str__(self) -> str:
        name = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else "the CPU"
        precision = str(self.precision or torch.float32).removeprefix("torch.")
        return f"{name} in {precision}" + f", in {self.processes} processes" * (self.processes > 1)

    @property
    def leads(self) -> bool:
        """Only the first process validates and writes."""
        return self.rank == 0

    def autocast(self) -> AbstractContextManager[Any]:
        return torch.autocast(
            self.device.type, self.precision or torch.bfloat16, self.precision is not None
        )

    def gradient_scaler(self) -> Any:
        """Keeps small gradients from vanishing in float16, and does nothing otherwise."""
        enabled = self.precision == torch.float16
        if not hasattr(torch.amp, "GradScaler"):  # torch 2.2
            return torch.cuda.amp.GradScaler(enabled=enabled)
        return torch.amp.GradScaler(self.device.type, enabled=enabled)

    def average(self, tensors: Sequence[torch.Tensor]) -> None:
        """Average in place over all processes. One call in a fixed order keeps a run repeatable."""
        if self.processes == 1:
            return
        flat = torch.cat([tensor.reshape(-1) for tensor in tensors]) / self.processes
        distributed.all_reduce(flat)
        for tensor, part in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
            tensor.copy_(part.view(tensor.shape))

    def wait_for_all(self) -> None:
        if self.processes > 1:
            distributed.barrier()


@contextmanager
def best_hardware(say: Callable[[str], None]) -> Iterator[Hardware]:
    rank, processes = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    if has_usable_gpu(say, index := int(os.environ.get("LOCAL_RANK", 0))):
        device = torch.device("cuda", index % torch.cuda.device_count())
        torch.cuda.set_device(device)
        precision = torch.bfloat16 if torch.cuda.get_device_capability()[0] >= 8 else torch.float16
    else:
        fast = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()
        device, precision = torch.device("cpu"), torch.bfloat16 if fast else None
    if processes > 1:
        backend = "nccl" if device.type == "cuda" and distributed.is_nccl_available() else "gloo"
        distributed.init_process_group(backend, timeout=_PATIENCE)
    try:
        yield Hardware(device, precision, rank, processes)
    finally:
        if processes > 1:
            distributed.destroy_process_group()
