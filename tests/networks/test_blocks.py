"""Each block against its equation, worked out by hand or with plain loops."""

import math

import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.special import expit, softmax
from torch import nn

from vasculum import create_network
from vasculum.networks.layers import blocks
from vasculum.networks.layers.attention import AttentionFusion, SpatialAttention
from vasculum.networks.layers.dropblock import DropBlock
from vasculum.networks.nets.attention_unet import AttentionGate
from vasculum.networks.nets.ensembles import FusionHead, ResidualFusionHead
from vasculum.networks.nets.liot import encode_intensity_order
from vasculum.networks.nets.msaf_unet import MultiScaleExtraction, MultiScaleFusion
from vasculum.networks.nets.r2u_net import build_recurrent_residual_block
from vasculum.networks.nets.resunet import build_preactivation_block


def fill_weights(block, weight=0.5, bias=0.1):
    """Give every convolution one weight and one bias, and make every norm the identity."""
    for layer in block.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
            nn.init.constant_(layer.weight, weight)
            if layer.bias is not None:
                nn.init.constant_(layer.bias, bias)
        elif isinstance(layer, nn.BatchNorm2d):
            layer.running_var.fill_(1 - layer.eps)
    return block.eval()


def make_pixel(*channels):
    """Return a 1 x 1 image, on which a convolution is its center weight times the sum."""
    return torch.tensor(channels, dtype=torch.float32).view(1, -1, 1, 1)


def convolve_pixel(*channels):
    return 0.5 * sum(channels) + 0.1


@pytest.mark.parametrize(
    ("block", "inputs", "expected"),
    [
        (blocks.build_conv_bn_relu(2, 1), [(1, 2)], [1.6]),
        (blocks.build_conv_bn_relu(2, 1), [(1, -2)], [0]),
        (blocks.build_double_conv(2, 1), [(1, 2)], [0.9]),
        (blocks.build_dropblock_conv(2, 1), [(1, 2)], [1.5]),
        (blocks.build_residual_block(2, 1), [(1, 2)], [0.9 + 1.6]),
        (blocks.build_residual_block(2, 1), [(1, -4)], [0]),
        (blocks.build_transposed_upsample(2, 1), [(1, -4)], [-1.4] * 4),
        (blocks.build_nearest_upsample(1, 1), [(2,)], [convolve_pixel(2, 2, 2, 2)] * 4),
        (
            build_preactivation_block(2, 1, 1),
            [(1, -2)],
            [convolve_pixel(convolve_pixel(1, 0)) + convolve_pixel(1, -2)],
        ),
        # z = 1.1; the first R gives 0.65, 0.975, 1.1375; the second 0.66875, 1.003125, 1.1703125.
        (build_recurrent_residual_block(1, 1), [(2,)], [1.1 + 1.1703125]),
        (SpatialAttention(), [(1, 3)], np.array([1, 3]) * expit(convolve_pixel(3, 2))),
        (
            AttentionGate(2),
            [(1, 2), (3, -1)],
            np.array([1, 2]) * expit(convolve_pixel(convolve_pixel(1, 2) + convolve_pixel(3, -1))),
        ),
        (AttentionGate(2), [(1, 2), (-9, 0)], np.array([1, 2]) * expit(convolve_pixel(0))),
        (MultiScaleExtraction(1), [(2,)], [2 + expit(convolve_pixel(1.1, 1.1, 1.1, 2))]),
        (MultiScaleExtraction(1), [(-2,)], [-2 + expit(convolve_pixel(0, 0, 0, -2))]),
        (
            MultiScaleFusion(1),
            [(2,), (3,)],
            [
                convolve_pixel(
                    2 * expit(convolve_pixel(convolve_pixel(2))), 3 * expit(convolve_pixel(3, 3))
                )
            ],
        ),
        (FusionHead(2), [(0, math.log(3))], [convolve_pixel(*[0.5 * (0.5 + 0.75)] * 32)]),
    ],
)
def test_block_matches_its_equation(block, inputs, expected):
    output = fill_weights(block)(*(make_pixel(*channels) for channels in inputs))
    assert output.flatten().tolist() == pytest.approx(list(expected), abs=1e-5)


def test_spatial_attention_reads_the_maximum_and_then_the_mean():
    sam, x = SpatialAttention(), torch.randn(1, 5, 9, 11)
    weight, values = sam.gate.weight.detach().numpy()[0], x.numpy()[0]
    summaries = (values.max(axis=0), values.mean(axis=0))
    gate = sum(
        ndimage.correlate(s, w, mode="constant") for s, w in zip(summaries, weight, strict=True)
    )
    np.testing.assert_allclose(
        sam(x).detach()[0], values * expit(gate + sam.gate.bias.item()), atol=1e-5
    )


def test_attention_fusion_starts_as_three_times_its_input():
    x = torch.randn(2, 16, 5, 7)
    assert torch.equal(AttentionFusion(16)(x), 3 * x)
    assert sum(p.numel() for p in AttentionFusion(128).parameters()) == 28_898


@torch.no_grad()
def test_attention_fusion_follows_its_equations():
    torch.manual_seed(0)
    afm, x = AttentionFusion(16).eval(), 0.3 * torch.randn(1, 16, 4, 5)
    afm.alpha.fill_(0.7), afm.beta.fill_(-0.4), afm.query[0].weight.mul_(20)
    assert (afm.query[0].kernel_size, afm.key[0].kernel_size) == ((1, 3), (3, 1))
    f, q, k, v = (t[0].flatten(1).numpy() for t in (x, afm.query(x), afm.key(x), afm.value(x)))
    position = np.stack([v @ softmax(q[:, i] @ k) for i in range(20)], axis=1)
    channel = softmax(-(f @ f.T), axis=1) @ f
    expected = (f + 0.7 * position) + (f - 0.4 * channel) + f
    np.testing.assert_allclose(afm(x)[0].flatten(1), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("keep_probability", "dropped_fraction"), [(0.9, 0.10), (0.7, 0.26), (0.5, 0.39)]
)
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_dropblock_zeroes_whole_squares_and_keeps_the_mean(
    keep_probability, dropped_fraction, layout
):
    torch.manual_seed(0)
    x = torch.ones(4, 8, 128, 128).contiguous(memory_format=layout)
    y = DropBlock(keep_probability)(x)
    zero = (y == 0).numpy()
    assert zero.mean() == pytest.approx(dropped_fraction, abs=0.01)
    assert y.mean().item() == pytest.approx(1, abs=1e-4)
    assert np.array_equal(ndimage.binary_opening(zero, np.ones((1, 1, 7, 7))), zero)
    assert (zero[0, 0] != zero[0, 1]).any()
    assert (zero[0, 0] != zero[1, 0]).any()
    assert DropBlock(keep_probability).eval()(x) is x


def test_liot_gives_the_known_codes():
    row = torch.tensor([10, 30, 20, 40]).expand(1, 3, 1, 4) / 255
    expected = [[255] * 4, [255] * 4, [248, 253, 254, 255], [255, 255, 127, 255]]
    assert encode_intensity_order(row)[0, :, 0].tolist() == expected
    column = encode_intensity_order(row.transpose(2, 3))[0, :, :, 0].tolist()
    assert column == expected[2:] + expected[:2]


def test_liot_ignores_any_increasing_change_of_intensity():
    image = torch.randint(0, 16, (1, 3, 20, 20))
    assert torch.equal(encode_intensity_order(image / 255), encode_intensity_order(image**2 / 255))


def test_ensemble_members_stay_frozen_in_training():
    ensemble, x = create_network("mafe-net-4").train(), torch.rand(2, 3, 64, 64)
    before = {key: value.clone() for key, value in ensemble.members.state_dict().items()}
    assert torch.equal(ensemble(x), ensemble(x))  # no DropBlock
    assert all(torch.equal(v, before[key]) for key, v in ensemble.members.state_dict().items())
    assert ensemble.member_names == ["light-unet-4", "sa-unet-4", "light-cs2-net-8", "maf-net-4"]


def test_residual_fusion_head_starts_as_member_mean():
    logits = torch.randn(2, 3, 8, 8)
    assert torch.equal(ResidualFusionHead(3)(logits), logits.mean(dim=1, keepdim=True))
