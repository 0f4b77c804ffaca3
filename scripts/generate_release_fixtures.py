"""Write tests/compatibility/v1: files in each stored format, as commit 9563105 wrote them.

The commit is extracted to a temporary directory, and this script runs again in a subprocess that
imports that copy of the package. Inputs are synthetic, or derived from the CC0 photograph
`skimage.data.retina()`. It needs the `train` extra and the Git history, and takes about a minute.

Usage: python scripts/generate_release_fixtures.py
"""

import hashlib
import io
import json
import lzma
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest import mock

import cv2
import numpy as np
import skimage.data
from PIL import Image

import vasculum

RELEASE_COMMIT = "9563105"
REPOSITORY = Path(__file__).resolve().parent.parent
OUTPUT_DIRECTORY = REPOSITORY / "tests" / "compatibility" / "v1"
# Result databases store absolute source paths, so fixtures are built under a neutral one.
STUDY_DIRECTORY = Path("/tmp/study")
MAX_TOTAL_BYTES = 2_000_000

TASKS = ("vessels", "arteries-veins", "disc")
IMAGE_SIZE = 288
CHECKPOINT_STEP = 40
VESSEL_RECIPE = """\
network = "half-unet-8"
steps = 60
batch = 4
patch = 64
precision = "float32"
frame = { size = 160 }
optimiser = { method = "muon", rate = 0.01 }
augmentation = { style = "none" }
"""
ANATOMY_RECIPE = {
    "extends": "recipe.toml",
    "steps": 300,
    "threshold": 0.5,
    "flips": True,
    "frame": {"size": 96, "channels": "rg"},
    "optimiser": {"rate": 0.03},
}
METADATA = """\
image,microns_per_pixel,patient,camera
predicted.png,41.5,0012,Canon
edited.png,,0013,Topcon
left/supplied.png,39.25,0014,Zeiß
corrupt.png,,0015,Canon
"""


def save_image(path: str, pixels: np.ndarray, **options: Any) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, optimize=True, **options)


def write_json(path: str, content: object) -> None:
    Path(path).write_text(json.dumps(content, indent=2) + "\n")


def generate_fundus(seed: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return a synthetic uint8 RGB photograph and its label image for each task."""
    rng = np.random.default_rng(seed)
    shape, centre = (IMAGE_SIZE, IMAGE_SIZE), np.full(2, IMAGE_SIZE // 2)
    field = cv2.circle(np.zeros(shape, np.uint8), centre.tolist(), IMAGE_SIZE // 2 - 6, 1, -1)
    disc_centre = centre + rng.integers(-30, 31, 2)
    disc = cv2.circle(np.zeros(shape, np.uint8), disc_centre.tolist(), 20, 255, -1)
    photograph = np.full((*shape, 3), (200, 110, 50), np.uint8)
    photograph[disc > 0] = 250, 210, 130
    classes = np.zeros((*shape, 3), np.uint8)
    radii = np.linspace(6, 190, 40)
    for index in range(10):
        angles = 2 * np.pi * index / 10 + 0.12 * np.sin(radii / 25 + rng.uniform(0, 6))
        points = disc_centre + radii[:, None] * np.stack([np.cos(angles), np.sin(angles)], axis=1)
        curve, thickness = [points.astype(np.int32)], int(rng.integers(2, 5))
        is_artery = index % 2 == 0
        colour = (195, 70, 40) if is_artery else (125, 50, 40)
        cv2.polylines(photograph, curve, False, colour, thickness)
        cv2.polylines(classes, curve, False, (255, 0, 0) if is_artery else (0, 0, 255), thickness)
    classes *= field[..., None]
    labels = {"vessels": classes.max(axis=2), "arteries-veins": classes, "disc": disc}
    # Uniform areas are flagged. Horizontal stripes avoid that, and compress better than noise.
    photograph[..., 1] += (np.arange(IMAGE_SIZE)[:, None] // 4 % 2 * 2).astype(np.uint8)
    return photograph * field[..., None], labels


def write_dataset() -> None:
    for seed, part in enumerate(["train"] * 4 + ["val"] + ["test"] * 2):
        photograph, labels = generate_fundus(seed)
        for directory, pixels in {"images": photograph, **labels}.items():
            save_image(f"dataset/{directory}/{part}/eye{seed}.png", pixels)
    Path("recipe.toml").write_text(VESSEL_RECIPE)


def write_training_runs() -> None:
    """Train one recipe twice: to its last step, and interrupted after `CHECKPOINT_STEP`."""
    vasculum.train("dataset", "training/finished", recipe="recipe.toml", device="cpu")
    # These internal names are those of RELEASE_COMMIT, which checkpoints by elapsed time.
    loop = import_module("vasculum.training.loop")
    save_checkpoint = loop.RunFolder.save

    def save_and_interrupt(run: Any, trainer: Any, history: Any) -> None:
        if len(history.losses) == CHECKPOINT_STEP:
            save_checkpoint(run, trainer, history)
            raise KeyboardInterrupt

    with (
        mock.patch.object(loop, "_SECONDS_BETWEEN_CHECKPOINTS", -1),
        mock.patch.object(loop.RunFolder, "save", save_and_interrupt),
        suppress(KeyboardInterrupt),
    ):
        vasculum.train("dataset", "training/unfinished", recipe="recipe.toml", device="cpu")


def write_models() -> None:
    """Write a model directory for each task, with its version and its output on a test image."""
    shutil.copytree("training/finished/model", "models/vessels")
    for task, network in {"arteries-veins": "half-unet-6", "disc": "half-unet-4"}.items():
        recipe = ANATOMY_RECIPE | {"task": task, "network": network, "int8": task != "disc"}
        vasculum.train("dataset", f"scratch/tiny-{task}", recipe=recipe, device="cpu")
        shutil.copytree(f"scratch/tiny-{task}/model", f"models/{task}")
    versions = {task: vasculum.load_model(f"models/{task}").card.version for task in TASKS}
    write_json("models/versions.json", versions)
    vasculum.measure(
        "dataset/images/test/eye5.png",
        "scratch/outputs",
        probability=True,
        workers=1,
        **get_model_options(),
    )
    for layer in (*TASKS, "probability"):
        shutil.copytree(f"scratch/outputs/{layer}", f"model-outputs/{layer}")


def get_model_options() -> dict[str, Any]:
    names = ("model", "artery_vein_model", "disc_model")
    return {name: f"models/{task}" for name, task in zip(names, TASKS, strict=True)}


def write_network_signatures() -> None:
    """Write a checksum of each network's state dict keys and shapes, in their order."""
    signatures = {}
    for name in import_module("vasculum.networks.registry").NETWORKS:
        weights = vasculum.create_network(name).state_dict()
        shapes = json.dumps({key: list(tensor.shape) for key, tensor in weights.items()})
        signatures[name] = hashlib.sha256(shapes.encode()).hexdigest()[:16]
    write_json("network-signatures.json", signatures)


def write_result_directory() -> None:
    """Measure a predicted, an edited, a supplied and a corrupt input, and write the report."""
    for seed, name in enumerate(["predicted.png", "edited.png", "left/supplied.png"], 10):
        photograph, labels = generate_fundus(seed)
        save_image(f"cohort/photos/{name}", photograph)
    for task, label in labels.items():
        save_image(f"cohort/masks/{task}/left/supplied.png", label)
    Path("cohort/photos/corrupt.png").write_bytes(
        Path("cohort/photos/edited.png").read_bytes()[:99]
    )
    Path("cohort/metadata.csv").write_text(METADATA, encoding="utf-8")
    options = {"masks": "cohort/masks", "segments": True, "workers": 1, **get_model_options()}
    vasculum.measure(
        "cohort/photos",
        "cohort/results",
        metadata="cohort/metadata.csv",
        microns_per_pixel=40,
        **options,
    )
    mask = np.array(Image.open("cohort/results/vessels/edited.png").convert("L"))
    mask[: IMAGE_SIZE // 4] = 0
    save_image("cohort/results/vessels/edited.png", mask)
    vasculum.measure("cohort/photos", "cohort/results", **options)
    vasculum.report("cohort/results")
    vasculum.measure("cohort/photos/predicted.png", "cohort/default-results", workers=1)


def write_evaluation() -> None:
    vasculum.evaluate("dataset", "models/vessels", output="evaluation")
    for figure in Path("evaluation").glob("*.png"):  # large, and never read back
        figure.unlink()


def write_experiment() -> None:
    """Write each type of result file. Tables depend on neither `runs/` nor `figures/`."""
    shutil.copytree("dataset", "scratch/data/DRIVE", ignore=shutil.ignore_patterns(*TASKS[1:]))
    vasculum.reproduce(
        ["wang-ablation", "peng-7"],
        "experiment",
        data="scratch/data",
        recipe="recipe.toml",
        steps=30,
        networks="half-unet",
        only=["half-unet", "DRIVE"],
        width=8,
        device="cpu",
    )
    shutil.rmtree("experiment/runs")
    shutil.rmtree("experiment/figures")


def write_references() -> None:
    """Write masks and tables for two variants of the real photograph."""
    retina, photos = skimage.data.retina(), "reference/photos"
    variants = {
        "small": cv2.resize(retina, (448, 448), interpolation=cv2.INTER_AREA),
        "mirrored": cv2.resize(retina, (700, 700), interpolation=cv2.INTER_AREA)[50:-50, ::-1],
    }
    for name, pixels in variants.items():
        save_image(f"{photos}/{name}.jpg", pixels, quality=85)
    vasculum.measure(photos, "scratch/default", workers=1)
    for task in TASKS:
        shutil.copytree(f"scratch/default/{task}", f"reference/masks/{task}")

    vasculum.segment(photos, "scratch/maf-net", model="maf-net", workers=1)
    shutil.copytree("scratch/maf-net/vessels", "reference/maf-net")

    scales = Path("reference/scales.csv")
    scales.write_text("image,microns_per_pixel\nsmall.jpg,24\nmirrored.jpg,15.5\n")
    vasculum.measure(
        photos,
        "scratch/supplied",
        masks="reference/masks",
        metadata=scales,
        segments=True,
        workers=1,
    )
    shutil.copy("scratch/supplied/measurements.csv", "reference/measurements.csv")
    segments = Path("scratch/supplied/segments.csv").read_bytes()
    Path("reference/segments.csv.xz").write_bytes(lzma.compress(segments))


def write_fixtures(release_directory: Path) -> None:
    """Write every fixture into the working directory, with the package in `release_directory`."""
    if not Path(vasculum.__file__).is_relative_to(release_directory):
        raise SystemExit(f"Imported {vasculum.__file__}, expected one in {release_directory}.")
    write_dataset()
    write_training_runs()
    write_models()
    write_network_signatures()
    write_result_directory()
    write_evaluation()
    write_experiment()
    write_references()
    shutil.rmtree("scratch")
    for path in Path().rglob(".lock"):
        path.unlink()


def validate_fixtures(release_directory: Path) -> None:
    """Exit if a file contains a local path, or if all together exceed `MAX_TOTAL_BYTES`."""
    local_paths = {REPOSITORY, release_directory, Path(sys.prefix), Path(sys.base_prefix)}
    contents = {path: path.read_bytes() for path in STUDY_DIRECTORY.rglob("*") if path.is_file()}
    for path, content in contents.items():
        for local_path in local_paths:
            if os.fsencode(local_path) + b"/" in content:
                raise SystemExit(f"{path} contains the local path {local_path}.")
    if (total_bytes := sum(map(len, contents.values()))) > MAX_TOTAL_BYTES:
        raise SystemExit(f"The fixtures take {total_bytes} bytes; the limit is {MAX_TOTAL_BYTES}.")


def extract_release(release_directory: Path) -> None:
    command = ["git", "archive", RELEASE_COMMIT, "src"]
    archive = subprocess.run(command, cwd=REPOSITORY, stdout=subprocess.PIPE, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(release_directory, filter="data")


def main() -> None:
    if sys.argv[1:2] == ["--release-directory"]:
        write_fixtures(Path(sys.argv[2]))
        return
    if sys.argv[1:]:
        raise SystemExit(__doc__)
    if STUDY_DIRECTORY.exists():
        raise SystemExit(f"The build directory {STUDY_DIRECTORY} already exists. Move it first.")
    STUDY_DIRECTORY.mkdir()
    try:
        with tempfile.TemporaryDirectory() as temporary_directory:
            release_directory = Path(temporary_directory).resolve()
            extract_release(release_directory)
            overrides = {"PYTHONPATH": str(release_directory / "src"), "OMP_NUM_THREADS": "1"}
            subprocess.run(
                [
                    sys.executable,
                    Path(__file__).resolve(),
                    "--release-directory",
                    release_directory,
                ],
                cwd=STUDY_DIRECTORY,
                env=os.environ | overrides,
                check=True,
            )
            validate_fixtures(release_directory)
        shutil.rmtree(OUTPUT_DIRECTORY, ignore_errors=True)
        shutil.copytree(STUDY_DIRECTORY, OUTPUT_DIRECTORY)
    finally:
        shutil.rmtree(STUDY_DIRECTORY)


if __name__ == "__main__":
    main()
