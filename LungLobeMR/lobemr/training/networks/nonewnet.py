"""Astley's UNet: the layout of Isensee's "No New-Net", in 2D or 3D."""

from collections.abc import Sequence

import torch
from torch import nn
from torch.nn import functional

from lobemr.training.networks.convolution import Conv3d


class NoNewNet(nn.Module):
    """A UNet with one width for each level. Sides must halve evenly between the levels."""

    def __init__(self, dimensions: int, inputs: int, classes: int, widths: Sequence[int]) -> None:
        super().__init__()
        flat = dimensions == 2
        convolution = nn.Conv2d if flat else Conv3d
        normalisation = nn.InstanceNorm2d if flat else nn.InstanceNorm3d
        self._pool = functional.max_pool2d if flat else functional.max_pool3d
        self._resizing = "bilinear" if flat else "trilinear"

        def layer(before: int, after: int) -> nn.Sequential:
            kernel = convolution(before, after, 3, padding=1, bias=False)
            nn.init.kaiming_normal_(kernel.weight)
            return nn.Sequential(kernel, normalisation(after, affine=True), nn.PReLU(after, init=0))

        def block(before: int, middle: int, after: int) -> nn.Sequential:
            return nn.Sequential(layer(before, middle), layer(middle, after))

        *upper, lowest = widths
        self.down = nn.ModuleList(map(block, [inputs, *upper], upper, upper))
        self.bottom = block(upper[-1], lowest, upper[-1])
        # Each block on the way up ends as wide as the skip that it is then joined to.
        self.up = nn.ModuleList(map(block, [2 * w for w in upper], upper, [upper[0], *upper]))
        self.head = convolution(upper[0], classes, 1, bias=False)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        skips = []
        for block in self.down:
            skips.append(block(features))
            features = self._pool(skips[-1], 2)
        features = self.bottom(features)
        for block in self.up[::-1]:
            features = functional.interpolate(features, scale_factor=2.0, mode=self._resizing)
            features = block(torch.cat([features, skips.pop()], dim=1))
        return self.head(features)
