import json

import numpy as np
import pytest
import torch
from helpers import mark_full, run_command

from vasculum import UsageError, create_network
from vasculum.inference.backends.openvino_backend import OpenVinoBackend
from vasculum.networks.onnx_export import export_network, read_weights
from vasculum.networks.registry import NETWORKS, build_network, measure_network

# Parameters, and convolution GMAC at 592 x 592.
SIZES = {
    "unet": (31_043_521, 257.6),
    "resunet": (13_043_009, 380.2),
    "attention-unet": (34_878_573, 355.2),
    "r2u-net": (39_091_393, 815.5),
    "unet++": (36_629_633, 737.0),
    "sa-unet": (482_836, 12.4),
    "cs2-net": (8_400_803, 65.9),
    "liot": (13_604_228, 231.0),
    "maf-net": (511_932, 12.6),
    "maf-net-no-sam": (511_635, 12.6),
    "maf-net-no-afm": (483_034, 12.4),
    "maf-net-no-db": (511_228, 12.6),
    "maf-net-keep50": (511_932, 12.6),
    "maf-net-keep70": (511_932, 12.6),
    "maf-net-literal": (713_404, 14.1),
    "light-unet": (482_737, 12.4),
    "light-cs2-net": (2_087_139, 50.5),
    "usc-net": (3_053_929, 75.7),
    "mafe-net": (3_566_149, 88.4),
    "shared-encoder": (1_782_533, 40.4),
    "msaf-unet": (50_944_137, 584.9),
    "msaf-unet-32": (12_744_331, 146.4),
    "msaf-unet-16": (3_190_380, 36.7),
    "msaf-unet-no-msaf": (44_631_361, 481.5),
    "msaf-unet-no-msfe": (37_356_297, 361.0),
    "fundus-net": (2_042_934, 4.1),
    "large-fundus-net": (6_943_478, 23.3),
    "half-unet": (328_180, 3.9),
    "deep-half-unet": (682_260, 4.3),
    "half-maf-net": (344_775, 3.9),
    "half-mafe-net": (1_101_288, 12.7),
}
SINGLE_OUTPUT_NETWORKS = [name for name in NETWORKS if "fundus" not in name]
# Each export takes seconds, so CI compares the outputs of only one.
EXPORTED_IN_CI = ("maf-net",)


def create_narrow_network(name):
    """Build a network at width 8, with every scalar and norm moved off its neutral start."""
    torch.manual_seed(0)
    network = create_network(f"{name}-8")
    with torch.no_grad():
        for key, value in network.state_dict().items():
            if key.endswith(("alpha", "beta", "running_mean", "running_var")):
                value.add_(0.2 * torch.rand_like(value) + 0.05)
            if value.is_floating_point():
                value.copy_(value.half())
    return network


@pytest.mark.parametrize("name", sorted({*NETWORKS, *SIZES}))
def test_parameter_and_operation_counts(name):
    parameters, gmac = measure_network(build_network(name, shapes_only=True)[0])
    assert parameters == SIZES[name][0]
    assert round(gmac, 1) == SIZES[name][1]


@pytest.mark.parametrize("name", SINGLE_OUTPUT_NETWORKS)
def test_odd_size_is_preserved_and_gradients_reach_trainable_parameters(name):
    network = create_narrow_network(name).train()
    if name.startswith("msaf"):  # a lone ReLU, as this width gives, may start dead
        for key, value in network.named_parameters():
            if key.endswith("by_channel.0.bias"):
                value.data.fill_(2)
    if name == "half-mafe-net":  # its last layer starts at zero, which holds up the first step
        network.head[-1].weight.data.fill_(0.1)
    logits = network(torch.rand(2, 3, 67, 85))
    assert logits.shape == (2, 1, 67, 85)
    logits.square().mean().backward()

    named = dict(network.named_parameters())
    without_gradient = {key for key, value in named.items() if value.grad is None}
    if name == "liot":
        heads = ("main", "refiners.0", "refiners.1")
        assert without_gradient == {
            f"{h}.decoder.head.{kind}" for h in heads for kind in ("weight", "bias")
        }
    else:
        assert without_gradient == {key for key in named if key.startswith("members.")}
    assert all(
        named[key].grad.any() for key in set(named) - without_gradient if key.endswith("weight")
    )


@pytest.mark.parametrize(
    "name",
    [mark_full(name, condition=name not in EXPORTED_IN_CI) for name in SINGLE_OUTPUT_NETWORKS],
)
def test_export_preserves_outputs_and_weights(name):
    network = create_narrow_network(name).eval()
    content = export_network(network, multiple := max(16, network.multiple))
    backend = OpenVinoBackend(content, ["vessels"], 2)
    for shape in multiple * np.array([(4, 5), (11, 7)]):
        image = np.random.default_rng(0).integers(0, 256, (*shape, 3)).astype(np.float32) / 255
        with torch.no_grad():
            expected = network(torch.from_numpy(image).permute(2, 0, 1)[None])[0, 0].numpy()
        np.testing.assert_allclose(
            backend([image])["vessels"][0], expected, atol=1e-5 + 0.01 * expected.std()
        )

    stored = read_weights(content)
    for key, value in network.state_dict().items():
        if value.is_floating_point() and not (name == "liot" and ".head." in key):
            assert stored[key].dtype == torch.float16
            assert torch.equal(stored[key].float(), value)
    assert b"vasculum/networks" not in content


@pytest.mark.parametrize(
    ("name", "hint"), [("mafnet", "Did you mean maf-net"), ("unet-0", "width")]
)
def test_invalid_name_is_refused_with_hint(name, hint):
    with pytest.raises(UsageError, match=hint):
        create_network(name)


def test_command_lists_networks():
    listed = json.loads(run_command("networks", "--json").stdout)
    assert {row["name"]: row["parameters"] for row in listed} == {n: SIZES[n][0] for n in NETWORKS}
