"""The loss functions that `OutputSpec.loss` names.

Each takes (N, C, H, W) logits and targets, and (N, 1, H, W) weights. A missing label has a weight
of 0, which gives no loss and no gradient.
"""

from collections.abc import Callable, Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

from vasculum.networks.nets.fundus_net import STYLE_COUNT, STYLES_KEY
from vasculum.outputs.registry import get_output, list_outputs
from vasculum.training.recipe import LossConfig, Recipe

BRANCHES_KEY = "branches"  # further logits for the target of the recipe's `task`
_STYLE_WEIGHT = 0.7
_THINNING_STEPS = 10
_DICE_SMOOTHING = 20  # pixels, for one image, which may not show the structure at all
_VESSEL_AREA_SMOOTHING = 200  # pixels

type LossFunction = Callable[[Tensor, Tensor, Tensor, LossConfig], Tensor]


class Criterion:
    """The sum of the losses of the outputs `names`, and of a network's auxiliary heads."""

    def __init__(self, recipe: Recipe, names: list[str]) -> None:
        self._task = recipe.task
        self._terms = {n: (LOSSES[get_output(n).loss], recipe.get_loss(n)) for n in names}

    def __call__(
        self,
        logits: Mapping[str, Tensor],
        targets: Mapping[str, Tensor],
        weights: Mapping[str, Tensor],
        styles: Tensor,
    ) -> Tensor:
        """Return the scalar loss. `styles` holds the (N,) index of each sample's vessel head."""
        losses = [
            function(logits[name].float(), targets[name], weights[name], config)
            for name, (function, config) in self._terms.items()
        ]
        if BRANCHES_KEY in logits:
            branches = logits[BRANCHES_KEY].float()
            target, weight = match_channels(1, targets[self._task], weights[self._task])
            losses.append(compute_cross_entropy(branches, target.expand_as(branches), weight))
        if STYLES_KEY in targets:
            function, config = self._terms["vessels"]
            selected = _select_style_logits(logits[STYLES_KEY], styles)
            loss = function(selected, targets[STYLES_KEY], weights[STYLES_KEY], config)
            losses.append(_STYLE_WEIGHT * loss)
        return torch.stack(losses).sum()


def compute_segmentation_loss(
    logits: Tensor, target: Tensor, weight: Tensor, config: LossConfig
) -> Tensor:
    """Return the weighted sum of cross-entropy, Dice loss and clDice loss."""
    if config.per_image:
        return compute_heatmap_loss(logits, target, weight, config)
    loss = _compute_overlap_terms(logits, target, weight, config)
    if config.cross_entropy:
        loss = loss + config.cross_entropy * compute_cross_entropy(logits, target, weight)
    return loss


def compute_heatmap_loss(
    logits: Tensor, target: Tensor, weight: Tensor, config: LossConfig
) -> Tensor:
    """Return the terms averaged over images. Dice is squared, which suits a soft target."""
    entropy = F.binary_cross_entropy_with_logits(logits, target, weight)
    overlap = _compute_overlap_terms(logits, target, weight, config, per_image=True)
    return config.cross_entropy * entropy + overlap


def compute_artery_vein_loss(
    logits: Tensor, target: Tensor, weight: Tensor, config: LossConfig
) -> Tensor:
    """Return the loss on the labeled vessels, for an artery and a vein logit or for one of both."""
    target, weight = match_channels(logits.shape[1], target, weight)
    if not config.per_image:
        return compute_segmentation_loss(logits, target, weight, config)
    entropy = F.binary_cross_entropy_with_logits(logits, target, weight, reduction="none")
    entropy = entropy.mean(1).sum((1, 2)) / (weight.sum((1, 2, 3)) + _VESSEL_AREA_SMOOTHING)
    overlap = _compute_overlap_terms(logits, target, weight, config, per_image=True)
    return config.cross_entropy * entropy.mean() + overlap


def compute_classification_loss(
    logits: Tensor, target: Tensor, weight: Tensor, config: LossConfig
) -> Tensor:
    """Return the cross-entropy, even under a recipe that has only Dice, which needs an area."""
    return (config.cross_entropy or config.dice) * compute_cross_entropy(logits, target, weight)


LOSSES: dict[str, LossFunction] = {
    "segmentation": compute_segmentation_loss,
    "heatmap": compute_heatmap_loss,
    "artery_vein": compute_artery_vein_loss,
    "classification": compute_classification_loss,
}


def list_vessel_classifications() -> list[str]:
    """Return the names of the outputs whose targets are defined only on vessels."""
    return [name for name in list_outputs() if get_output(name).loss == "artery_vein"]


def match_channels(channel_count: int, target: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """Return `target` and `weight` for a network with `channel_count` logits.

    One logit for two classes tells the first from the second, and ignores where they overlap.
    """
    if (channel_count, target.shape[1]) != (1, 2):
        return target, weight
    first, second = target.split(1, 1)
    return (1 + first - second) / 2, weight * (2 - first - second).clamp(max=1)


def compute_cross_entropy(logits: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """Return the weighted mean of the binary cross-entropy."""
    total = F.binary_cross_entropy_with_logits(logits, target, weight, reduction="sum")
    return total / (weight.sum() * logits.shape[1]).clamp(min=1)


def compute_cldice_loss(probability: Tensor, target: Tensor) -> Tensor:
    """Return 1 - soft clDice (Shit et al. 2021), over the batch."""
    predicted, expected = _compute_soft_skeleton(probability), _compute_soft_skeleton(target)
    precision = ((predicted * target).sum() + 1) / (predicted.sum() + 1)
    sensitivity = ((expected * probability).sum() + 1) / (expected.sum() + 1)
    return 1 - 2 * precision * sensitivity / (precision + sensitivity)


def _compute_overlap_terms(
    logits: Tensor, target: Tensor, weight: Tensor, config: LossConfig, per_image: bool = False
) -> Tensor:
    probability, target = torch.sigmoid(logits) * weight, target * weight
    loss = logits.new_zeros(())
    if config.dice and per_image:
        overlap = 2 * (probability * target).sum((2, 3)) + _DICE_SMOOTHING
        total = (probability**2 + target**2).sum((2, 3)) + _DICE_SMOOTHING
        loss = loss + config.dice * (1 - overlap / total).mean()
    elif config.dice:
        overlap, total = 2 * (probability * target).sum() + 1, probability.sum() + target.sum() + 1
        loss = loss + config.dice * (1 - overlap / total)
    if config.cldice:
        loss = loss + config.cldice * compute_cldice_loss(probability, target)
    return loss


def _select_style_logits(logits: Tensor, styles: Tensor) -> Tensor:
    """Return each sample's own head of (N, 4 * STYLE_COUNT, H / 2, W / 2), as (N, 1, H, W)."""
    is_selected = styles[:, None] == torch.arange(STYLE_COUNT, device=styles.device)
    heads = logits.float().unflatten(1, (STYLE_COUNT, 4))
    return F.pixel_shuffle((heads * is_selected[..., None, None, None]).sum(1), 2)


def _compute_soft_skeleton(x: Tensor) -> Tensor:
    """Accumulate what an opening removes, at each depth of erosion."""
    x = x.transpose(0, 1).contiguous(memory_format=torch.channels_last)  # pools far faster
    skeleton = torch.zeros_like(x)
    for _ in range(_THINNING_STEPS + 1):
        eroded = -torch.maximum(
            F.max_pool2d(-x, (3, 1), 1, (1, 0)), F.max_pool2d(-x, (1, 3), 1, (0, 1))
        )
        ridge = torch.relu(x - F.max_pool2d(eroded, 3, 1, 1))
        skeleton, x = skeleton + ridge * (1 - skeleton), eroded
    return skeleton.transpose(0, 1)
