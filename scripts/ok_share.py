"""Count the usable photographs that `measure` and `segment` give the status `ok`.

    python scripts/ok_share.py fast --data DATA

`segment` applies the input checks alone; `measure` also flags low quality and implausible anatomy.
"""

import argparse
import csv
import os
from collections import Counter
from pathlib import Path

from tabulate import tabulate

import vasculum
from vasculum.datasets.loading import load_datasets


def list_groups(data_directory: Path) -> dict[str, list[Path]]:
    """Return the paths of each group of photographs."""

    def list_test_images(name: str, split: Path | None = None) -> list[Path]:
        (dataset,) = load_datasets([data_directory / name], ["test"], split)
        return [example.image_path for example in dataset.examples]

    reduced = data_directory / "reduced"
    with (reduced / "DeepDRiD/quality.csv").open(newline="") as file:
        good_names = {row["image"] for row in csv.DictReader(file) if row["overall"] == "1"}
    graded = list_test_images("reduced/DeepDRiD", reduced / "DeepDRiD/split.csv")
    return {
        "PALM, pathological myopia (seen)": sorted(reduced.glob("PALM/images/P*")),
        "DeepDRiD test, graded good": [path for path in graded if path.name in good_names],
        "DRIVE, STARE, CHASE_DB1 test": [
            path for name in ("DRIVE", "STARE", "CHASE_DB1") for path in list_test_images(name)
        ],
        "PAPILA test": list_test_images("reduced/PAPILA", reduced / "PAPILA/split.csv"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--data", type=Path, default=os.environ.get("VASCULUM_DATA", "."))
    options = parser.parse_args()

    model, rows = vasculum.load_model(options.model), []
    for group, paths in list_groups(options.data).items():
        counts = Counter()
        for path in paths:
            measurement = vasculum.measure(path, model=model)
            counts["measure"] += measurement.status == "ok"
            # `measure` includes the checks of `segment`, which therefore runs only after a flag.
            counts["segment"] += measurement.status == "ok" or model.segment(path).status == "ok"
            if measurement.status != "ok":
                print(f"{path.name}: {measurement.message}", flush=True)
        rows.append([group, len(paths), counts["segment"], counts["measure"]])
    print(tabulate(rows, ["Photographs", "Count", "ok in segment", "ok in measure"], "github"))


if __name__ == "__main__":
    main()
