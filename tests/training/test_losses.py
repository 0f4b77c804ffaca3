import math

import pytest
import torch

from vasculum.networks.nets.fundus_net import STYLE_COUNT, STYLES_KEY
from vasculum.outputs.registry import get_output, list_outputs
from vasculum.training.losses import BRANCHES_KEY, LOSSES, Criterion, compute_cldice_loss
from vasculum.training.recipe import load_recipe


def create_row(*values):
    return torch.tensor(values, dtype=torch.float32).view(1, 1, 1, -1)


LOGITS, TARGET, WEIGHT = create_row(0, math.log(3), 9), create_row(0, 1, 0), create_row(1, 1, 0)
ENTROPY_SUM = math.log(2) + math.log(4 / 3)


def compute_loss(name, logits, target, weight, extra_logits=None, **changes):
    criterion = Criterion(load_recipe(changes), [name])
    return criterion({name: logits} | (extra_logits or {}), {name: target}, {name: weight}, None)


def test_segmentation_loss_known_values():
    expected = ENTROPY_SUM / 2 + (1 - (2 * 0.75 + 1) / (1.25 + 1 + 1)) / 2
    assert compute_loss("vessels", LOGITS, TARGET, WEIGHT) == pytest.approx(expected)
    branches = {BRANCHES_KEY: torch.cat([LOGITS, 0 * LOGITS], dim=1)}
    expected += (ENTROPY_SUM / 2 + math.log(2)) / 2
    assert compute_loss("vessels", LOGITS, TARGET, WEIGHT, branches) == pytest.approx(expected)


def test_per_image_loss_known_value():
    changes = {"loss": {"per_image": True}, "loss_for": {"disc": {"cross_entropy": 3.0}}}
    expected = 3 * ENTROPY_SUM / 3 + (1 - (2 * 0.75 + 20) / (0.5**2 + 0.75**2 + 1 + 20)) / 2
    assert compute_loss("disc", LOGITS, TARGET, WEIGHT, **changes) == pytest.approx(expected)


def test_one_artery_vein_logit_ignores_crossings():
    target = torch.cat([create_row(0, 1, 1), create_row(1, 0, 1)], dim=1)
    actual = compute_loss("arteries-veins", LOGITS, target, torch.ones_like(WEIGHT))
    assert actual == pytest.approx(compute_loss("vessels", LOGITS, TARGET, WEIGHT))


@pytest.mark.parametrize("per_image", [False, True])
@pytest.mark.parametrize("name", list_outputs())
def test_missing_label_gives_no_loss_or_gradient(name, per_image):
    config = load_recipe({"loss": {"per_image": per_image}}).loss
    for weight in (0.0, 1.0):
        logits = LOGITS.clone().requires_grad_()
        loss = LOSSES[get_output(name).loss](
            logits, TARGET, torch.full_like(WEIGHT, weight), config
        )
        loss.backward()
        assert bool(loss) == bool(weight)
        assert logits.grad.any() == bool(weight)


def test_style_loss_reaches_only_sample_head():
    heads = torch.zeros(2, 4 * STYLE_COUNT, 1, 1, requires_grad=True)
    ones = dict.fromkeys(["vessels", STYLES_KEY], torch.ones(2, 1, 2, 2))
    criterion = Criterion(load_recipe(), ["vessels"])
    criterion(ones | {STYLES_KEY: heads}, ones, ones, torch.tensor([4, 1])).backward()
    assert heads.grad.view(2, STYLE_COUNT, 4).all(2).nonzero().tolist() == [[0, 4], [1, 1]]


def test_cldice_penalizes_break_but_not_thinner_vessel():
    target, thinner = torch.zeros(2, 1, 1, 21, 100)
    target[..., 8:13, :] = thinner[..., 9:12, :] = 1
    broken = target.clone()
    broken[..., 30:70] = 0
    assert compute_cldice_loss(thinner, target) == pytest.approx(0)
    assert compute_cldice_loss(broken, target) == pytest.approx(1 - 2 * 0.6 / 1.6, abs=0.01)
