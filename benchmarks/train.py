"""Measure the training rate of a recipe, augmentation included, on synthetic data.

python benchmarks/train.py
python benchmarks/train.py --device cuda --recipe peng --steps 200
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from common import SIZES, write_images
from torch import Tensor, nn

from vasculum.datasets.records import Example
from vasculum.io.av_labels import ARTERY, VEIN, encode_av_colors
from vasculum.networks.devices import describe_device, resolve_device
from vasculum.networks.layers.dropblock import DropBlock
from vasculum.networks.registry import create_network
from vasculum.training.cache import FrameCache
from vasculum.training.dataloader import BatchRequest, DataLoader
from vasculum.training.distributed import DistributedContext
from vasculum.training.loop import configure_backends
from vasculum.training.losses import Criterion
from vasculum.training.planning import TrainingPhase, plan_phase
from vasculum.training.preparation import prepare_frames
from vasculum.training.recipe import load_recipe
from vasculum.training.sampling import Sampler
from vasculum.training.trainer import Trainer

IMAGE_COUNT, WARMUP_STEPS = 10, 6

type Step = Callable[[BatchRequest], Tensor]


class PooledDropBlock(nn.Module):
    """DropBlock as it is usually written: a random number for each pixel, then max pooling."""

    def forward(self, x: Tensor) -> Tensor:
        height, width = x.shape[2:]
        rate = 0.1 / 49 * height * width / ((height - 6) * (width - 6))
        seeds = (torch.rand(*x.shape[:2], height - 6, width - 6, device=x.device) < rate).float()
        mask = 1 - F.max_pool2d(F.pad(seeds, (3, 3, 3, 3)), 7, stride=1, padding=3)
        return x * mask * (mask.numel() / mask.sum().clamp(min=1))


def create_examples(directory: Path) -> list[Example]:
    """Return images with a label for every spatial output. Their content does not affect timing."""
    width, height = SIZES["DRIVE"]
    mask = cv2.circle(np.zeros((height, width), np.uint8), (200, 300), 40, (255,), cv2.FILLED)
    classes = np.where(np.arange(width) < 200, ARTERY, VEIN).astype(np.uint8) & mask
    cv2.imwrite(mask_path := directory / "mask.png", mask)
    cv2.imwrite(classes_path := directory / "classes.png", encode_av_colors(classes))
    labels = dict.fromkeys(["vessels", "disc", "cup"], mask_path)
    labels |= {"arteries-veins": classes_path, "fovea": 350 + 300j}
    paths = sorted(write_images(directory / "images", SIZES["DRIVE"], IMAGE_COUNT).iterdir())
    # A recipe treats some data sets in their own way; STARE gets an auxiliary head, and 512 pixels.
    return [Example("STARE", path.stem, path, labels, part="train") for path in paths]


def create_plain_step(phase: TrainingPhase, loader: DataLoader) -> Step:
    """Return a step as it is usually written: eager, float32, AdamW, the default memory format."""
    network = create_network(phase.recipe.network).to(loader.context.device)
    for name, module in list(network.named_modules()):
        if isinstance(module, DropBlock):
            network.set_submodule(name, PooledDropBlock())
    optimizer, criterion = (
        torch.optim.AdamW(network.parameters()),
        Criterion(phase.recipe, ["vessels"]),
    )

    def run_step(request: BatchRequest) -> Tensor:
        batch = loader.build_batch(loader.send_request(request))
        logits = {"vessels": network(batch.inputs[0].contiguous())}
        loss = criterion(logits, batch.targets, batch.weights, batch.styles)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.detach()

    return run_step


def measure_seconds(run_step: Step, loader: DataLoader, step_count: int) -> float:
    """Return the mean duration of `run_step`, after compilation and warm-up."""
    for count in (WARMUP_STEPS, step_count):
        start_time = time.perf_counter()
        results = [run_step(request) for request in loader.generate_requests(range(count))]
        results[-1].item()  # waits for the device
    return (time.perf_counter() - start_time) / step_count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--recipe", help="by default, MAF-Net with AdamW beside the plain form")
    parser.add_argument("--steps", type=int, default=30)
    options = parser.parse_args()
    recipe = load_recipe(options.recipe or {"optimiser": {"method": "adamw"}})
    context = DistributedContext(resolve_device(options.device))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        examples = create_examples(directory := Path(name))
        phase = plan_phase(create_network(recipe.network), recipe, 0, examples)
        cache = FrameCache(
            prepare_frames(examples, phase.recipe, phase.strides, directory / "cache")
        )
        loader = DataLoader(Sampler(cache, cache.frames, phase.recipe, 0), context)
        height, width = loader.sampler.shape
        print(f"{describe_device(context.device)}; batches of {recipe.batch}, {width} x {height}\n")
        print("| Form | Steps a second | Megapixels a second |\n|---|---|---|")

        def print_rate(title: str, run_step: Step) -> None:
            rate = 1 / measure_seconds(run_step, loader, options.steps)
            print(f"| {title} | {rate:.1f} | {rate * recipe.batch * height * width / 1e6:.2f} |")

        phases = {"Recipe": phase}
        if not options.recipe:
            print_rate("Plain", create_plain_step(phase, loader))
            phases = {"Recipe, float32": phase.with_recipe(precision="float32"), **phases}
        for title, each in phases.items():
            trainer = Trainer(replace(each, network=create_network(recipe.network)), loader)
            with configure_backends(trainer):
                print_rate(title, lambda request, trainer=trainer: trainer.run_step(request, 1e-3))
        if context.device.type == "cpu":
            print_rate("Batches alone", lambda request: loader.build_batch(request).styles[0])


if __name__ == "__main__":
    main()
