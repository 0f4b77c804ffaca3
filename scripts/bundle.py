"""Score a model on the public data sets, and put it into the package with those scores.

    python scripts/bundle.py runs/maf-net --data DATA
    python scripts/bundle.py fast --task disc --task cup

The card's name gives the bundled model its name. Every metric is printed, for docs/models.md.
"""

import argparse
import os
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from PIL import Image

import vasculum
from vasculum.datasets.loading import load_datasets
from vasculum.evaluation.summary import Evaluation
from vasculum.io.readers import read_rgb
from vasculum.models.repository import BUNDLED_DIRECTORY, open_bundle, write_bundle


class Benchmark(NamedTuple):
    """One part of a data set, given by its `path` under the data directory."""

    task: str
    path: str
    part: str = "test"
    allow_seen: bool = False
    is_green: bool = False  # RITE only: its images are reduced to their green channel

    @property
    def card_key(self) -> str:
        """The key in the card's `scores`."""
        task = "" if self.task == "vessels" else f", {self.task}"
        return self.part + task + (", green channel" if self.is_green else "")


BENCHMARKS = (
    *(Benchmark("vessels", path) for path in ("DRIVE", "STARE", "CHASE_DB1", "HRF")),
    Benchmark("vessels", "reduced/FIVES"),
    Benchmark("arteries-veins", "RITE"),
    Benchmark("arteries-veins", "HRF-AV"),
    Benchmark("arteries-veins", "RITE", is_green=True),
    Benchmark("disc", "DRIONS-DB"),
    Benchmark("disc", "reduced/PAPILA"),
    Benchmark("cup", "reduced/PAPILA"),
    # FundusNet trained on 24 of these images, without their grades.
    Benchmark("quality", "reduced/DeepDRiD", allow_seen=True),
    # These sets have no test part. Their validation parts chose the thresholds.
    Benchmark("disc", "reduced/PALM", "validation", allow_seen=True),
    Benchmark("fovea", "reduced/IDRiD", "validation", allow_seen=True),
)


def evaluate_benchmark(benchmark: Benchmark, model: str, data_directory: Path) -> Evaluation:
    """Return the scores of `model` on `benchmark`."""
    directory = data_directory / benchmark.path
    with tempfile.TemporaryDirectory() as temporary:
        if benchmark.is_green:
            for name in ("RITE", "DRIVE"):  # RITE labels the images of DRIVE, which lies beside it
                shutil.copytree(data_directory / name, Path(temporary, name))
            directory = Path(temporary, "RITE")
            for example in load_datasets([directory], ["test"])[0].examples:
                green = read_rgb(example.image_path)[..., 1]
                example.image_path.unlink()  # the copy may be read-only
                Image.fromarray(green).save(example.image_path)
        split = directory / "split.csv"
        return vasculum.evaluate(
            directory,
            model,
            task=benchmark.task,
            split=split if split.is_file() else None,
            part=benchmark.part,
            allow_seen=benchmark.allow_seen,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a finished run, a model directory or a bundled model")
    parser.add_argument("--data", type=Path, default=os.environ.get("VASCULUM_DATA", "."))
    parser.add_argument("--task", action="append", help="by default, all of the model's outputs")
    options = parser.parse_args()

    bundle = open_bundle(options.model)
    scores = {key: dict(values) for key, values in bundle.card.scores.items()}
    for benchmark in BENCHMARKS:
        if benchmark.task in (options.task or bundle.card.outputs):
            evaluation = evaluate_benchmark(benchmark, options.model, options.data)
            print(f"# {benchmark.card_key}\n{evaluation}\n", flush=True)
            main_score = next(iter(evaluation["fov"]["pooled"].values()))
            name = Path(benchmark.path).name
            scores.setdefault(benchmark.card_key, {})[name] = round(main_score, 4)
    card = bundle.card.model_copy(update={"scores": scores})
    write_bundle(BUNDLED_DIRECTORY / card.name, card, bundle.weights_path.read_bytes())


if __name__ == "__main__":
    main()
