"""Convolution blocks that the networks share, from `in_channels` to `out_channels`."""

from collections.abc import Callable

from torch import Tensor, nn

from vasculum.networks.layers.dropblock import DropBlock

type BlockFactory = Callable[[int, int], nn.Module]  # from the counts of input and output channels


def build_conv(
    in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1, bias: bool = True
) -> nn.Conv2d:
    """Return a convolution whose zero padding preserves the size at stride 1."""
    return nn.Conv2d(
        in_channels, out_channels, kernel_size, stride, padding=kernel_size // 2, bias=bias
    )


def build_conv_bn_relu(
    in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1, bias: bool = True
) -> nn.Sequential:
    """Return convolution, batch norm and ReLU."""
    return nn.Sequential(
        build_conv(in_channels, out_channels, kernel_size, stride, bias),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(inplace=True),
    )


def build_dropblock_conv(
    in_channels: int, out_channels: int, dropout: Callable[[], nn.Module] = DropBlock
) -> nn.Sequential:
    """Return convolution without bias, `dropout`, batch norm and ReLU."""
    return nn.Sequential(
        build_conv(in_channels, out_channels, bias=False),
        dropout(),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(inplace=True),
    )


def repeat_twice(block: BlockFactory) -> BlockFactory:
    """Return a factory of two `block`s in sequence; the first changes the channel count."""
    return lambda in_channels, out_channels: nn.Sequential(
        block(in_channels, out_channels), block(out_channels, out_channels)
    )


build_double_conv = repeat_twice(build_conv_bn_relu)


def build_transposed_upsample(in_channels: int, out_channels: int) -> nn.Module:
    """Return a 2 x 2 transposed convolution, which doubles the size."""
    return nn.ConvTranspose2d(in_channels, out_channels, 2, stride=2)


def build_nearest_upsample(in_channels: int, out_channels: int) -> nn.Module:
    """Return nearest-neighbor upsampling by 2, followed by a convolution block."""
    return nn.Sequential(nn.Upsample(scale_factor=2), build_conv_bn_relu(in_channels, out_channels))


class ResidualSum(nn.Module):
    """The sum of two paths from one input."""

    def __init__(self, main: nn.Module, shortcut: nn.Module) -> None:
        super().__init__()
        self.main, self.shortcut = main, shortcut

    def forward(self, x: Tensor) -> Tensor:
        return self.main(x) + self.shortcut(x)


def build_residual_block(in_channels: int, out_channels: int) -> nn.Module:
    """Return CS2-Net's encoder block: ReLU(double convolution + 1 x 1 convolution)."""
    return nn.Sequential(
        ResidualSum(
            build_double_conv(in_channels, out_channels), build_conv(in_channels, out_channels, 1)
        ),
        nn.ReLU(inplace=True),
    )
