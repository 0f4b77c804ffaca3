"""Fit FundusNet's quality head, the outputs `quality` and `fundus`, on the frozen encoder.

    python scripts/fundus_net/fit_quality_head.py MODEL OUTPUT --data DATA

No test image is read.
"""

import zlib
from collections.abc import Iterable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from common import create_parser, save_model
from quality_features import Sample, extract_features, list_samples
from quality_negatives import NEGATIVES
from quality_samples import DEGRADATIONS, Photograph, list_photographs
from torch import Tensor, nn

from vasculum.inference.backends.torch_backend import load_network
from vasculum.models.repository import open_bundle
from vasculum.networks.layers.quality_head import LOG_OFFSET, QualityHead

GRADABLE_PENALTY = 0.02
FUNDUS_PENALTY = 3e-3
FUNDUS_STEP_COUNT = 400
FEATURE_NOISE = 0.02  # relative; int8 activations move the median feature by 0.8%
BORDERLINE_SEVERITY = 0.38
GRADED_WEIGHT = 3.0  # of DeepDRiD's graded photographs in the gradable loss
MYOPIC_WEIGHT = 2.0
DEGRADED_WEIGHT = 0.5
REJECTED_SHARE = 0.03  # of held-out ordinary photographs, at a gradable logit of 0
# Each fold leaves whole data sets out. The only graded set and the only myopic set are instead
# divided among the folds by patient or image.
FOLDS = (
    ("DRIVE", "FIVES", "DRIONS-DB"),
    ("STARE", "G1020", "HRF"),
    ("CHASE_DB1", "GAVE", "PAPILA"),
    ("IDRiD", "Drishti-GS"),
)


def select_samples(photographs: Iterable[Photograph], network_name: str) -> list[Sample]:
    """Return all samples, or a subset for the large network, which costs six times as much."""
    samples = list(dict.fromkeys(list_samples(photographs)))
    if network_name == "fundus-net":
        return samples

    def get_share(sample: Sample) -> float:
        dataset = sample.photograph.dataset
        if sample.kind == "original":
            is_graded = dataset == "DeepDRiD" and not np.isnan(sample.photograph.target)
            return 1.0 if is_graded or sample.photograph.is_myopic else 0.6
        return 0.3 if sample.kind in DEGRADATIONS else 0.4

    return [s for s in samples if zlib.crc32(s.key.encode()[::-1]) / 2**32 < get_share(s)]


def compute_targets(samples: Sequence[Sample]) -> tuple[Tensor, Tensor]:
    """Return (N, 2) targets and loss weights for the logits gradable and is-fundus."""
    targets, weights = np.ones((2, len(samples), 2), np.float32)
    for sample, target, weight in zip(samples, targets, weights, strict=True):
        photograph = sample.photograph
        if sample.kind in NEGATIVES:
            target[:] = 0
            weight[:] = (0.5 if sample.kind == "lens_rim" else 0), 2
        elif sample.kind == "wide" or np.isnan(photograph.target):
            weight[0] = 0
        elif sample.kind in DEGRADATIONS:
            target[0] = 1 / (1 + np.exp(10 * (sample.severity - BORDERLINE_SEVERITY)))
            weight[:] = DEGRADED_WEIGHT, 1 - sample.severity
        else:
            target[0] = photograph.target
            if photograph.dataset == "DeepDRiD" and sample.kind == "original":
                weight[0] = GRADED_WEIGHT
            elif photograph.is_myopic:
                weight[0] = MYOPIC_WEIGHT
    return torch.from_numpy(targets), torch.from_numpy(weights)


def fit_gradable(layer: nn.Linear, inputs: Tensor, targets: Tensor, weights: Tensor) -> None:
    """Fit `layer` as a logistic regression with an L2 penalty."""
    optimizer = torch.optim.LBFGS(layer.parameters(), max_iter=150, line_search_fn="strong_wolfe")

    def compute_loss() -> Tensor:
        optimizer.zero_grad()
        loss = F.binary_cross_entropy_with_logits(layer(inputs)[:, 0], targets, weights)
        loss = loss / weights.mean() + GRADABLE_PENALTY * layer.weight.square().sum()
        loss.backward()
        return loss

    optimizer.step(compute_loss)


def fit_fundus(
    head: QualityHead, inputs: Tensor, targets: Tensor, weights: Tensor, noise_scale: Tensor
) -> None:
    """Fit the is-fundus layers, adding Gaussian noise of `noise_scale` to `inputs`."""
    layers = nn.Sequential(head.fundus_hidden, nn.ReLU(), head.fundus_output)
    optimizer = torch.optim.Adam(layers.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=FUNDUS_STEP_COUNT)
    noise = torch.randn(2 * len(inputs), inputs.shape[1]) * noise_scale
    for start in torch.randint(len(inputs), (FUNDUS_STEP_COUNT,)).tolist():
        logits = layers(inputs + noise[start : start + len(inputs)])[:, 0]
        loss = F.binary_cross_entropy_with_logits(logits, targets, weights)
        penalty = (
            head.fundus_hidden.weight.square().sum() + head.fundus_output.weight.square().sum()
        )
        optimizer.zero_grad()
        (loss + FUNDUS_PENALTY * penalty).backward()
        optimizer.step()
        schedule.step()


def fit_head(
    widths: Sequence[int], features: Tensor, targets: Tensor, weights: Tensor
) -> QualityHead:
    """Fit a head to (N, sum(widths)) pooled features, and fold their standardization into it."""
    torch.manual_seed(0)
    logarithms = torch.log(features + LOG_OFFSET)
    positives = logarithms[targets[:, 1] > 0]
    mean, deviation = positives.mean(0), positives.std(0) + FEATURE_NOISE
    inputs = (logarithms - mean) / deviation
    head = QualityHead(widths)
    fit_gradable(
        head.gradable, inputs[:, : head.gradable.in_features], targets[:, 0], weights[:, 0]
    )
    fit_fundus(head, inputs, targets[:, 1], weights[:, 1], FEATURE_NOISE / deviation)
    head.requires_grad_(False)
    for layer in (head.gradable, head.fundus_hidden):
        # Rounding the weight first lets the bias absorb the mean of the float16 error.
        layer.weight.copy_((layer.weight / deviation[: layer.in_features]).half())
        layer.bias.sub_(layer.weight @ mean[: layer.in_features])
    return head


def get_fold_index(photograph: Photograph) -> int:
    """Return the index in `FOLDS` of the fold that holds `photograph` out."""
    patient_index = zlib.crc32(photograph.path.name.split("_")[0].encode()) % len(FOLDS)
    return next((i for i, fold in enumerate(FOLDS) if photograph.dataset in fold), patient_index)


def predict_held_out(widths: Sequence[int], samples: Sequence[Sample], features: Tensor) -> Tensor:
    """Return (N, 2) logits, each from a head that was fitted without the sample's fold."""
    targets, weights = compute_targets(samples)
    fold_indices = torch.tensor([get_fold_index(sample.photograph) for sample in samples])
    logits = torch.zeros(len(samples), 2)
    for index in range(len(FOLDS)):
        kept = fold_indices != index
        head = fit_head(widths, features[kept], targets[kept], weights[kept])
        logits[~kept] = head.classify_features(features[~kept])
    return logits


def compute_threshold(samples: Sequence[Sample], held_out_logits: Tensor) -> float:
    """Return the gradable logit that rejects `REJECTED_SHARE` of the ordinary photographs."""
    is_ordinary = [
        sample.kind == "original"
        and sample.photograph.target == 1
        and not sample.photograph.is_myopic
        for sample in samples
    ]
    return float(held_out_logits[torch.tensor(is_ordinary), 0].quantile(REJECTED_SHARE))


def main() -> None:
    """Extract features, fix the threshold by cross-validation, then fit and save the head."""
    options = create_parser(__doc__).parse_args()
    bundle = open_bundle(options.model)
    network = load_network(bundle)
    photographs = list(list_photographs(options.data))[:: options.stride]
    samples = select_samples(photographs, bundle.card.network)
    features = torch.from_numpy(extract_features(network, samples, options.data))
    widths = [stage[0][0].out_channels for stage in network.encoder]
    threshold = compute_threshold(samples, predict_held_out(widths, samples, features))
    network.quality_head = fit_head(widths, features, *compute_targets(samples))
    network.quality_head.gradable.bias.sub_(threshold)
    print(f"{len(samples)} samples; subtracted {threshold:.2f} from the gradable bias")
    save_model(network, bundle, [photograph.path for photograph in photographs], options)


if __name__ == "__main__":
    main()
