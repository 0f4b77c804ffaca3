"""The architectures, in PyTorch. Each maps (N, 3, H, W) to one logit a pixel, (N, 1, H, W)."""

from vasculum.errors import require_extra

require_extra("train", "Building a network")
