"""Score HRF's 30 test predictions with `evaluate`, and the same pixels with scikit-learn.

scikit-learn gets the pixels inside the field already in memory, and gives Dice and ROC AUC.
`evaluate` is timed as a whole process: reading, every score in both regions, and the intervals.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
from common import COMMAND, describe_machine, run_process
from sklearn.metrics import f1_score, roc_auc_score

import vasculum
from vasculum.datasets.loading import load_datasets
from vasculum.io.masks import read_mask


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("VASCULUM_DATA", "."))
    hrf = parser.parse_args().data / "HRF"

    labels, probabilities = [], []
    with tempfile.TemporaryDirectory() as directory:
        for example in load_datasets([hrf], ["test"])[0].examples:
            probability = vasculum.segment(example.image_path).probability
            fov_mask = read_mask(example.fov_path)
            np.save(Path(directory) / f"{example.name}.npy", probability)
            labels.append(example.read_label("vessels", probability.shape)[fov_mask])
            probabilities.append(probability[fov_mask])
        cost = run_process(COMMAND, "evaluate", hrf, "--predictions", directory)
        scores = vasculum.evaluate(hrf, predictions=directory)["fov"]["pooled"]

    label, probability = np.concatenate(labels), np.concatenate(probabilities)
    del labels, probabilities
    start_time = time.perf_counter()
    dice, auc = f1_score(label, probability >= 0.5), roc_auc_score(label, probability)
    reference_seconds = time.perf_counter() - start_time
    print(f"{describe_machine()}; {len(label):,} pixels inside the field\n")
    print("| Scorer | Seconds | Peak MB | Dice | ROC AUC |\n|---|---|---|---|---|")
    print(f"| scikit-learn | {reference_seconds:.1f} | | {dice:.6f} | {auc:.6f} |")
    print(
        f"| `vasculum evaluate` | {cost.seconds:.1f} | {cost.megabytes:.0f} "
        f"| {scores['dice']:.6f} | {scores['auc']:.6f} |"
    )
    print(f"\nRatio: {reference_seconds / cost.seconds:.1f}")


if __name__ == "__main__":
    main()
