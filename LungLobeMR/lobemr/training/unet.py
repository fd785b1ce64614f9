"""The small U-Net behind the shipped models, shaped for speed on a CPU."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

from lobemr.training.networks.convolution import Conv3d

_DROPOUT = 0.15


class CompactUNet(nn.Module):
    """A 2D or 3D U-Net that halves rows and columns in its first layer.

    Full-resolution layers would take most of the time and add little. In 2D, each output cell
    predicts its four pixels, so the outline is still sharp. In 3D the network is told where in
    the frame it is, and unless it is `sharp` the output stays at half resolution, as fissures are
    smooth.
    """

    def __init__(
        self, dimensions: int, inputs: int, classes: int, widths: Sequence[int], sharp: bool = False
    ) -> None:
        super().__init__()
        self._flat, self._sharp = dimensions == 2, sharp
        convolution = nn.Conv2d if self._flat else Conv3d
        normalisation = nn.BatchNorm2d if self._flat else nn.BatchNorm3d

        def layer(before: int, after: int, size: int = 3, stride: int = 1) -> nn.Sequential:
            padding = (size - stride + 1) // 2
            return nn.Sequential(
                convolution(before, after, size, stride, padding, bias=False),
                normalisation(after),
                nn.ReLU(inplace=True),
            )

        def within_slices(before: int, after: int, size: int = 3, stride: int = 1) -> nn.Sequential:
            return nn.Sequential(
                nn.Conv3d(
                    before, after, (1, size, size), (1, stride, stride), (0, 1, 1), bias=False
                ),
                normalisation(after),
                nn.ReLU(inplace=True),
            )

        # The finest 3D level is finer than a stack's slices, so it need not look across them.
        finest = layer if self._flat else within_slices
        first = widths[0]
        if self._flat:
            self.stem = layer(inputs, first, 6, 2)
        else:
            self.stem = within_slices(inputs, first, 4, 2)
            self.place = nn.Conv3d(3, first, 1)
        self.first = finest(first, first)
        steps = list(pairwise(widths))
        self.down = nn.ModuleList(layer(fine, coarse, 2, 2) for fine, coarse in steps)
        self.encode = nn.ModuleList(
            nn.Sequential(layer(coarse, coarse), layer(coarse, coarse)) for _, coarse in steps
        )
        self.up = nn.ModuleList(layer(coarse, fine, 1) for fine, coarse in steps)
        self.decode = nn.ModuleList(
            (layer if level else finest)(fine, fine) for level, fine in enumerate(widths[:-1])
        )
        self.head = convolution(
            first,
            classes * 4 if self._flat or sharp else classes,
            3 if self._flat else 1,
            padding=int(self._flat),
        )

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        features = self.stem(pictures)
        if not self._flat:
            axes = [
                torch.linspace(-1, 1, size, device=pictures.device) for size in features.shape[2:]
            ]
            features = features + self.place(
                torch.stack(torch.meshgrid(*axes, indexing="ij"))[None]
            )
        features = self.first(features)
        skips = []
        for down, encode in zip(self.down, self.encode, strict=True):
            skips.append(features)
            features = down(features)
            features = features + encode(features)
            if not (self._flat or self._sharp) and len(skips) > 1:
                # Otherwise it learns to recognise each lobe map by its outline.
                features = functional.dropout3d(features, _DROPOUT, self.training)
        for up, decode in zip(self.up[::-1], self.decode[::-1], strict=True):
            features = decode(skips.pop() + functional.interpolate(up(features), scale_factor=2.0))
        scores = self.head(features)
        if self._flat:
            return functional.pixel_shuffle(scores, 2)
        if self._sharp:
            batch, _, slices, rows, columns = scores.shape
            quarters = scores.reshape(batch, -1, 2, 2, slices, rows, columns)
            return quarters.permute(0, 1, 4, 5, 2, 6, 3).reshape(
                batch, -1, slices, 2 * rows, 2 * columns
            )
        return scores
