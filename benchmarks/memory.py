"""Peak memory: of each network segmenting a 1008 x 1008 frame, and of training on many images."""

import argparse
import os
import tempfile
from pathlib import Path

from common import COMMAND, SIZES, describe_machine, run_process, write_images

import vasculum
from vasculum.models.repository import DEFAULT_MODEL, open_bundle, write_bundle
from vasculum.networks.onnx_export import export_network
from vasculum.transforms.input_spec import InputSpec
from vasculum.utils.filesystem import hash_bytes

# The rest of the registry are parts or ablations of these, and smaller.
NETWORKS = "unet resunet attention-unet r2u-net unet++ sa-unet cs2-net liot maf-net maf-net-literal"
NETWORKS += " mafe-net shared-encoder msaf-unet half-unet"


def measure_segment_memory(name: str, directory: Path) -> float:
    weights = export_network(vasculum.create_network(name))
    changes = {"weights_sha256": hash_bytes(weights), "frame": InputSpec(kind="resize", size=1008)}
    changes |= {"vessel_widths": [], "additional_outputs": {}}
    write_bundle(
        directory / "model", open_bundle(DEFAULT_MODEL).card.model_copy(update=changes), weights
    )
    photos = write_images(directory / "photos", SIZES["DRIVE"], 1)
    return run_process(
        COMMAND, "segment", photos, "-o", directory / "out", "--model", directory / "model"
    ).worker_megabytes


def measure_training_memory(count: int, directory: Path) -> float:
    files = sorted(write_images(directory / "set/images", SIZES["HRF"], count).iterdir())
    vasculum.segment(files[:10], directory / "labels")
    (directory / "set/vessels").mkdir()
    for index, file in enumerate(files):
        label = directory / "labels/vessels" / f"{files[index % 10].stem}.png"
        os.link(label, directory / "set/vessels" / f"{file.stem}.png")
    return run_process(
        COMMAND, "train", directory / "set", "-o", directory / "run", "--steps", 99
    ).megabytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", nargs="*", default=NETWORKS.split())
    parser.add_argument("--images", type=int, nargs="*", default=[100, 1000])
    options = parser.parse_args()

    print(f"{describe_machine()}\n\n| Job | Peak MB |\n|---|---|")
    for name in options.networks:
        with tempfile.TemporaryDirectory() as directory:
            megabytes = measure_segment_memory(name, Path(directory))
        print(f"| Segmenting with `{name}` | {megabytes:.0f} |", flush=True)
    for count in options.images:
        with tempfile.TemporaryDirectory() as directory:
            megabytes = measure_training_memory(count, Path(directory))
        print(f"| Training on {count:,} images | {megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    main()
