"""Fine-tune FundusNet's vessel decoder on the CPU. Its other outputs do not change.

    python scripts/fundus_net/fine_tune_vessels.py MODEL OUTPUT --data DATA

The decoder's frozen inputs are computed once and held in memory, which takes about 3 GB.
"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from common import create_parser, list_examples, save_model
from torch import Tensor

from vasculum.datasets.records import Example
from vasculum.inference.backends.torch_backend import load_network
from vasculum.io.masks import mask_to_uint8
from vasculum.io.readers import read_rgb
from vasculum.models.repository import open_bundle
from vasculum.morphometry.skeletonization import skeletonize_mask
from vasculum.networks.nets.fundus_net import FundusNet
from vasculum.transforms.input_spec import InputSpec
from vasculum.transforms.preprocessing import build_network_inputs


class Schedule(NamedTuple):
    step_count: int
    learning_rate: float
    image_strides: tuple[int, int]  # every Nth image of a full-size set, and of a reduced one


SCHEDULES = {
    "fundus-net": Schedule(4000, 2e-2, (1, 1)),
    "large-fundus-net": Schedule(900, 4e-3, (2, 4)),  # fewer images, to save CPU time
}
FULL_SIZE_SHARES = {"DRIVE": 2, "STARE": 2, "CHASE_DB1": 1, "HRF": 4.5}
SAMPLING_SHARES = FULL_SIZE_SHARES | {"FIVES": 2.5, "GAVE": 0.5}
DISTILLATION_SHARE = 0.15  # of the original network's probability in the target
CENTERLINE_WEIGHT = 2  # added to the loss weight on the label's centerline
BATCH_SIZE = 16
CROP_SIZE = 24  # at stride 4


def select_examples(data_directory: Path, schedule: Schedule) -> Iterator[Example]:
    """Yield the training images."""
    for name in SAMPLING_SHARES:
        is_reduced = name not in FULL_SIZE_SHARES
        examples = list_examples(data_directory / (f"reduced/{name}" if is_reduced else name))
        for example in examples[:: schedule.image_strides[is_reduced]]:
            # The label of DRIVE's image 34 also marks choroidal vessels.
            if example.part == "train" and example.name != "34_training":
                yield example


def compute_arrays(network: FundusNet, frame: InputSpec, example: Example) -> list[np.ndarray]:
    """Return the decoder's inputs at strides 2 and 4, the vessel logits, and the target planes.

    Each is (h, w, c). The planes are uint8: vessel share, field of view, and centerline.
    """
    image = example.load_image()
    transform, preprocessed = image.preprocess(frame)
    outputs = []
    hooks = [
        module.register_forward_hook(lambda _, __, output: outputs.append(output))
        for module in (network.encoder[0], network.decoder[1])
    ]
    inputs = (stack_batch([values]) for values in build_network_inputs(frame, preprocessed))
    outputs.append(network(*inputs)["vessels"])
    for hook in hooks:
        hook.remove()

    label = example.read_label("vessels", image.fov.shape)
    # The downscaled labels of a reduced set hold each pixel's vessel share.
    is_reduced = example.dataset not in FULL_SIZE_SHARES
    share = read_rgb(example.labels["vessels"])[..., 0] if is_reduced else mask_to_uint8(label)
    centerline = np.zeros(transform.shape, np.uint8)
    for y, x in np.argwhere(skeletonize_mask(np.pad(label & image.fov_mask, 1))) - 1:
        point = transform.forward_point(complex(x, y))
        centerline[round(point.imag), round(point.real)] = 255
    planes = np.dstack([transform.forward(share), preprocessed.fov_mask * 255, centerline])
    return [*(each[0].permute(1, 2, 0).half().contiguous().numpy() for each in outputs), planes]


def stack_batch(arrays: list[np.ndarray]) -> Tensor:
    """Return (h, w, c) `arrays` as one (N, c, h, w) float32 tensor."""
    return torch.from_numpy(np.stack(arrays)).float().permute(0, 3, 1, 2)


def crop_arrays(arrays: list[np.ndarray], rng: np.random.Generator) -> list[np.ndarray]:
    """Return the same random crop of each result of `compute_arrays`."""
    y, x = (rng.integers(side - CROP_SIZE) for side in arrays[1].shape[:2])
    return [
        values[scale * y : scale * (y + CROP_SIZE), scale * x : scale * (x + CROP_SIZE)]
        for values, scale in zip(arrays, (2, 1, 4, 4), strict=True)
    ]


def fine_tune_decoder(
    network: FundusNet, frame: InputSpec, examples: list[Example], schedule: Schedule
) -> None:
    """Train the last decoder level and the vessel head, with frozen batch statistics."""
    network.requires_grad_(False).to(memory_format=torch.channels_last)
    arrays = [compute_arrays(network, frame, example) for example in examples]
    counts = Counter(example.dataset for example in examples)
    shares = np.array([SAMPLING_SHARES[each.dataset] / counts[each.dataset] for each in examples])
    projection, decoder, head = network.projections[0], network.decoder[0], network.vessel_head
    trained = torch.nn.ModuleList([projection, decoder, head]).requires_grad_()
    optimizer = torch.optim.Adam(trained.parameters())
    scheduler = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, schedule.learning_rate, schedule.step_count, pct_start=0.1
    )
    rng, interior = np.random.default_rng(0), np.s_[..., 4:-4, 4:-4]  # clear of the zero padding
    for _ in range(schedule.step_count):
        indices = rng.choice(len(examples), BATCH_SIZE, p=shares / shares.sum())
        crops = [crop_arrays(arrays[index], rng) for index in indices]
        skip, coarse, original, planes = map(stack_batch, zip(*crops, strict=True))
        features = decoder(skip + F.interpolate(projection(coarse), scale_factor=2))
        logits = F.pixel_shuffle(head(features), 2)[interior]
        label, inside, centerline = (planes[interior] / 255).contiguous().split(1, dim=1)
        target = torch.lerp(label, original[interior].sigmoid(), DISTILLATION_SHARE)
        weight = inside * (1 + CENTERLINE_WEIGHT * centerline)
        optimizer.zero_grad()
        F.binary_cross_entropy_with_logits(logits, target, weight).backward()
        optimizer.step()
        scheduler.step()


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--steps", type=int, help="by default, those of the bundled model")
    options = parser.parse_args()
    bundle = open_bundle(options.model)
    network, schedule = load_network(bundle), SCHEDULES[bundle.card.network]
    schedule = schedule._replace(step_count=options.steps or schedule.step_count)
    examples = list(select_examples(options.data, schedule))[:: options.stride]
    fine_tune_decoder(network, bundle.card.frame, examples, schedule)
    save_model(network, bundle, [example.image_path for example in examples], options)


if __name__ == "__main__":
    main()
