"""Optimizers, schedules, and what a compiled step relies on."""

from unittest.mock import Mock

import pytest
import torch
from helpers import QUICK_RECIPE
from torch._dynamo.exc import TorchDynamoException

from vasculum import create_network
from vasculum.datasets.loading import load_datasets
from vasculum.networks.layers.dropblock import DropBlock
from vasculum.training.acceleration import StaticDropBlock
from vasculum.training.cache import FrameCache
from vasculum.training.dataloader import DataLoader
from vasculum.training.distributed import DistributedContext
from vasculum.training.optimizers import Optimizers, compute_learning_rate
from vasculum.training.planning import TrainingPhase, split_examples
from vasculum.training.preparation import prepare_frames
from vasculum.training.recipe import load_recipe
from vasculum.training.sampling import Sampler
from vasculum.training.trainer import Trainer

MUON = load_recipe({"optimiser": {"method": "muon"}}).optimiser


def create_optimizers(network, learning_rate=0.1):
    optimizers = Optimizers(network, MUON)
    optimizers.set_learning_rate(learning_rate)
    return optimizers


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_muon_update_follows_gradient_with_equal_singular_values(memory_format):
    torch.manual_seed(0)
    layer = torch.nn.Conv2d(8, 16, 3).to(memory_format=memory_format)
    before = layer.weight.detach().clone()
    strengths = torch.logspace(0, 1.3, 16)[:, None, None]
    (layer(torch.randn(4, 8, 9, 9)) * torch.randn(4, 16, 7, 7) * strengths).sum().backward()
    create_optimizers(layer).update_parameters()
    update, gradient = (before - layer.weight.detach()).flatten(1), layer.weight.grad.flatten(1)
    assert torch.linalg.cond(gradient) > 15
    assert torch.linalg.cond(update) < 2
    assert torch.cosine_similarity(update, gradient).min() > 0.7


@pytest.mark.parametrize("channels", [(32, 16), (16, 48)])
def test_muon_matches_pytorch(channels):
    torch.manual_seed(0)
    layers = torch.nn.ModuleList(torch.nn.Conv2d(*channels, 1, bias=False) for _ in range(2))
    initial = [layer.weight.detach().flatten(1).clone() for layer in layers]
    optimizers, matrices = create_optimizers(layers), [matrix.clone() for matrix in initial]
    reference = torch.optim.Muon(matrices, 0.1, MUON.weight_decay, adjust_lr_fn="match_rms_adamw")
    for _ in range(3):
        for layer, matrix in zip(layers, matrices, strict=True):
            matrix.grad = torch.randn_like(matrix)
            layer.weight.grad = matrix.grad[..., None, None].clone()
        optimizers.update_parameters()
        reference.step()
    for layer, matrix, start in zip(layers, matrices, initial, strict=True):
        assert (layer.weight.flatten(1) - matrix).norm() < 0.05 * (matrix - start).norm()


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [("constant", [1, 1, 1]), ("cosine", [1 / 30, 0.9045, 0.5]), ("linear", [1 / 20, 1, 0.625])],
)
def test_learning_rate_schedules(schedule, expected):
    config = MUON.model_copy(update={"rate": 1.0, "schedule": schedule})
    actual = [compute_learning_rate(config, step, 1000) for step in (0, 200, 500)]
    assert actual == pytest.approx(expected, rel=1e-4)


def test_static_dropblock_drops_as_much_as_dropblock():
    torch.manual_seed(0)
    ones = torch.ones(8, 16, 96, 96)
    actual, expected = (block(0.8)(ones).numpy() for block in (StaticDropBlock, DropBlock))
    assert actual.mean() == pytest.approx(1)
    assert (actual == 0).mean() == pytest.approx((expected == 0).mean(), abs=0.01)


def test_muon_stays_bounded_on_rank_one_gradient():
    torch.manual_seed(0)
    layer = torch.nn.Conv2d(128, 128, 3, bias=False)
    torch.nn.init.zeros_(layer.weight)
    layer.weight.grad = torch.randn(128, 1, 1, 1) * torch.randn(1, 128, 3, 3)
    create_optimizers(layer, 1 / (0.2 * 1152**0.5)).update_parameters()
    singular_values = torch.linalg.svdvals(layer.weight.detach().flatten(1))
    assert 0.6 < singular_values[0] < 1.3
    assert singular_values[1] < 0.05


def test_training_continues_if_compilation_fails(synthetic_dataset, tmp_path, caplog):
    recipe = load_recipe(QUICK_RECIPE)
    examples = split_examples(load_datasets([synthetic_dataset], ["train"]), recipe)[:1]
    phase = TrainingPhase(create_network(recipe.network), recipe, 0, {"vessels": 1})
    cache = FrameCache(prepare_frames(examples, recipe, phase.strides, tmp_path))
    loader = DataLoader(
        Sampler(cache, cache.frames, recipe, 0), DistributedContext(torch.device("cpu"))
    )
    trainer = Trainer(phase, loader)
    trainer._build_batch = Mock(side_effect=TorchDynamoException("Cannot find Triton"))
    for request in loader.generate_requests(range(2)):
        assert trainer.run_step(request, 0.01) > 0
    assert caplog.text.count("Compilation failed, so training is slower: Cannot find Triton") == 1
