"""Multi-dimensional gated recurrent units (Andermatt et al., 2016), as Pusterla uses them."""

from collections.abc import Sequence

import torch
from torch import nn
from torch.nn import functional

KERNEL = 7
_KEEP_RATE = 0.5


class MdGru(nn.Module):
    """Recurrent layers with a 1 × 1 convolution after each. `widths` alternates between them."""

    def __init__(
        self,
        dimensions: int,
        inputs: int,
        classes: int,
        widths: Sequence[int],
        *,
        drop_connect: bool = True,
    ) -> None:
        super().__init__()
        convolution = nn.Conv2d if dimensions == 2 else nn.Conv3d
        sizes = [inputs, *widths, classes]
        self.recurrent = nn.ModuleList(
            MdGruLayer(dimensions, *pair, drop_connect=drop_connect)
            for pair in zip(sizes[:-1:2], sizes[1::2], strict=True)
        )
        self.mixing = nn.ModuleList(
            convolution(*pair, 1) for pair in zip(sizes[1::2], sizes[2::2], strict=True)
        )
        for mixing in self.mixing:
            nn.init.xavier_normal_(mixing.weight)
            nn.init.zeros_(mixing.bias)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        for depth, (recurrent, mixing) in enumerate(zip(self.recurrent, self.mixing, strict=True)):
            features = mixing(recurrent(features.tanh() if depth else features))
        return features


class MdGruLayer(nn.Module):
    """The mean of a convolutional GRU run each way along each axis.

    Parameters are indexed by direction (axis 0 forward, axis 0 backward, axis 1 forward, ...)
    and then by output: the update gate's, the reset gate's and the candidate's.
    """

    def __init__(
        self, dimensions: int, inputs: int, hidden: int, *, drop_connect: bool = True
    ) -> None:
        super().__init__()
        self.hidden, self._drops = hidden, drop_connect
        self._convolve = functional.conv1d if dimensions == 2 else functional.conv2d
        taps = [KERNEL] * (dimensions - 1)

        def xavier(channels: int) -> nn.Parameter:
            spread = (2 / ((channels + hidden) * KERNEL ** len(taps))) ** 0.5
            return nn.Parameter(spread * torch.randn(2 * dimensions, 3 * hidden, channels, *taps))

        self.input_kernels, self.state_kernels = xavier(inputs), xavier(hidden)
        biases = torch.zeros(2 * dimensions, 3 * hidden)
        biases[:, : 2 * hidden] = 1
        self.biases = nn.Parameter(biases)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        kernels = [self._drop_connect(each) for each in (self.input_kernels, self.state_kernels)]
        axes = list(range(2, features.ndim))
        # The steps cannot run in parallel, but directions of equal length can share them.
        groups = [axes] if len(set(features.shape[2:])) == 1 else [[axis] for axis in axes]
        outputs = []
        for group in groups:
            lines = [features.movedim(axis, 0) for axis in group]
            sequences = torch.cat([way for line in lines for way in (line, line.flip(0))], dim=2)
            directions = slice(2 * (group[0] - 2), 2 * (group[-1] - 1))
            states = self._run(sequences, *(each[directions] for each in (*kernels, self.biases)))
            ways = states.unbind(2)
            for axis, forward, backward in zip(group, ways[::2], ways[1::2], strict=True):
                outputs.append((forward + backward.flip(0)).movedim(0, axis))
        return sum(outputs) / len(self.biases)

    def _run(
        self,
        sequences: torch.Tensor,
        input_kernels: torch.Tensor,
        state_kernels: torch.Tensor,
        biases: torch.Tensor,
    ) -> torch.Tensor:
        """Turn (steps, batch, ways × inputs, ...) into (steps, batch, ways, hidden, ...)."""
        ways, parts = len(biases), [2 * self.hidden, self.hidden]
        options = {"padding": KERNEL // 2, "groups": ways}
        # What the inputs add does not depend on the state, so all steps take one call.
        driven = self._convolve(
            sequences.flatten(0, 1), input_kernels.flatten(0, 1), biases.flatten(), **options
        )
        # The state stays in full precision, as rounding would add up over the steps.
        driven = driven.to(biases.dtype).view(*sequences.shape[:2], ways, -1, *sequences.shape[3:])
        gate_inputs, candidate_inputs = driven.split(parts, dim=3)
        state_kernels = state_kernels.flatten(0, 1)
        state, states = torch.zeros_like(candidate_inputs[0]), []
        for gate_input, candidate_input in zip(gate_inputs, candidate_inputs, strict=True):
            recalled = self._convolve(state.flatten(1, 2), state_kernels, **options)
            gates, candidate = recalled.unflatten(1, (ways, -1)).split(parts, dim=2)
            update, reset = (gate_input + gates).sigmoid().chunk(2, dim=2)
            state = torch.addcmul(candidate_input, reset, candidate).tanh().lerp(state, update)
            states.append(state)
        return torch.stack(states)

    def _drop_connect(self, kernels: torch.Tensor) -> torch.Tensor:
        """In training, Gaussian noise on the gates' kernels: one draw for all steps."""
        if not (self.training and self._drops):
            return kernels
        gates, candidate = kernels.split([2 * self.hidden, self.hidden], dim=1)
        noise = 1 + ((1 - _KEEP_RATE) / _KEEP_RATE) ** 0.5 * torch.randn_like(gates)
        return torch.cat([gates * noise, candidate], dim=1)
