"""Loading stored weights into PyTorch."""

import pytest
import torch

from vasculum import UsageError, create_network
from vasculum.inference.backends.torch_backend import load_weights
from vasculum.models.repository import open_bundle


def test_renamed_layer_is_an_error():
    network = create_network("maf-net")
    network.decoder.head = torch.nn.Sequential(network.decoder.head)
    with pytest.raises(UsageError, match=r"decoder\.head\.0\.weight is missing"):
        load_weights(network, open_bundle("maf-net"))


def test_other_width_is_an_error():
    with pytest.raises(UsageError, match=r"has the shape \(16, 3, 3, 3\), not \(8, 3, 3, 3\)"):
        load_weights(create_network("maf-net-8"), open_bundle("maf-net"))


def test_layer_that_inference_never_calls_may_be_missing():
    network, expected = create_network("maf-net"), create_network("maf-net")
    network.unused = torch.nn.Conv2d(1, 1, 1)
    for each in (network, expected):
        load_weights(each, open_bundle("maf-net"))
    assert torch.equal(network.decoder.head.weight, expected.decoder.head.weight)
    assert network.unused.weight.isfinite().all()
