"""A 3D convolution that learns rightly in bfloat16 on a CPU."""

import torch


class Conv3d(torch.nn.Conv3d):
    """In bfloat16, torch's CPU kernel gives wrong weight gradients for an input two cells deep."""

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        if not self.training or features.is_cuda or features.shape[2] > 2:
            return super().forward(features)
        with torch.autocast("cpu", enabled=False):
            return super().forward(features.float())
