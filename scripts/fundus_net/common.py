"""What both CPU stages of FundusNet's training share: arguments, data sets and the export."""

import argparse
import os
from collections.abc import Iterable
from pathlib import Path

from torch import nn

from vasculum.datasets.loading import load_datasets
from vasculum.datasets.records import Example
from vasculum.io.readers import hash_pixels, read_rgb
from vasculum.models.repository import ModelBundle, write_bundle
from vasculum.networks.onnx_export import export_network
from vasculum.networks.quantization import quantize_network
from vasculum.transforms.image import load_image
from vasculum.transforms.input_spec import InputSpec
from vasculum.transforms.preprocessing import build_network_inputs
from vasculum.utils.filesystem import hash_bytes

_CALIBRATION_IMAGES = (
    "HRF/images/01_dr.JPG",
    "reduced/PALM/images/P0166.jpg",
    "DRIVE/training/images/21_training.tif",
    "CHASE_DB1/Image_01L.jpg",
    "STARE/stare-images/im0001.ppm.gz",
    "reduced/FIVES/images/train_230_D.jpg",
    "reduced/G1020/images/image_0.jpg",
    "reduced/GAVE/images/train_g_001.jpg",
)


def create_parser(description: str) -> argparse.ArgumentParser:
    """Return a parser of the input model, the output directory and the data directory."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("model", help="a model directory or a finished run of FundusNet")
    parser.add_argument("output", type=Path, help="the model directory to write")
    parser.add_argument("--data", type=Path, default=os.environ.get("VASCULUM_DATA", "."))
    parser.add_argument("--stride", type=int, default=1, help="use every Nth image, for a trial")
    return parser


def list_examples(directory: Path) -> list[Example]:
    """Return the training and validation examples of the data set in `directory`."""
    split, parts = directory / "split.csv", ["train", "validation"]
    if not split.is_file():
        return list(load_datasets([directory], parts)[0].examples)
    # The table's order determines which images and augmentations the scripts select.
    table, (dataset,) = split.read_text(), load_datasets([directory], parts, split)
    return sorted(dataset.examples, key=lambda example: table.index(f"\n{example.image_path.name}"))


def quantize_weights(weights: bytes, frame: InputSpec, data_directory: Path) -> bytes:
    """Return the ONNX `weights` in int8, calibrated on images from eight cameras."""
    images = (load_image(data_directory / path) for path in _CALIBRATION_IMAGES)
    inputs = (build_network_inputs(frame, image.preprocess(frame)[1]) for image in images)
    return quantize_network(weights, inputs)


def save_model(
    network: nn.Module, parent: ModelBundle, paths: Iterable[Path], options: argparse.Namespace
) -> None:
    """Write `network` with the card of `parent`, without its scores and with `paths` as seen."""
    card = parent.card
    weights = export_network(network, card.frame.multiple)
    weights = quantize_weights(weights, card.frame, options.data)
    changes = {
        "name": options.output.name,
        "weights_sha256": hash_bytes(weights),
        "parents": [*card.parents, f"{card.name} {card.version}"],
        "scores": {},
        "seen": sorted({*card.seen, *(hash_pixels(read_rgb(path)) for path in paths)}),
    }
    write_bundle(options.output, card.model_copy(update=changes), weights)
