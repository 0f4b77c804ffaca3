"""Show how time and memory grow with the number of photographs, and what resuming costs.

The long rows use the default model in a 256-pixel frame. That shortens them about tenfold, and
exposes the run's own bookkeeping, which is what could grow.
"""

import argparse
import tempfile
from pathlib import Path

from common import COMMAND, SIZES, describe_machine, run_process, time_baseline, write_images

from vasculum.models.repository import DEFAULT_MODEL, open_bundle, write_bundle


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--large", type=int, nargs="*", default=[100, 1000], help="12-megapixel counts"
    )
    parser.add_argument("--small", type=int, nargs="*", default=[1000, 10_000])
    options = parser.parse_args()

    print(f"{describe_machine()}; baseline {time_baseline():.3f} s\n")
    print("| Photographs | Frame | Seconds an image | Run, MB | Worker, MB | Resuming, s |")
    print("|---|---|---|---|---|---|")
    bundle = open_bundle(DEFAULT_MODEL)
    cases = [(count, "12 megapixels", bundle.card.frame) for count in options.large]
    cases += [
        (count, "DRIVE", bundle.card.frame.model_copy(update={"size": 256}))
        for count in options.small
    ]
    for count, size, frame in cases:
        with tempfile.TemporaryDirectory() as temporary_directory:
            model, output_directory = (
                Path(temporary_directory) / "model",
                Path(temporary_directory) / "out",
            )
            changes = {} if frame == bundle.card.frame else {"frame": frame, "vessel_widths": []}
            write_bundle(
                model, bundle.card.model_copy(update=changes), bundle.weights_path.read_bytes()
            )
            photos = write_images(Path(temporary_directory) / "photos", SIZES[size], count)
            first_cost, resume_cost = (
                run_process(COMMAND, "segment", photos, "-o", output_directory, "--model", model)
                for _ in range(2)
            )
        print(
            f"| {count:,} of {SIZES[size][0]} × {SIZES[size][1]} | {frame.size} "
            f"| {first_cost.seconds / count:.4f} | {first_cost.megabytes:.0f} "
            f"| {first_cost.worker_megabytes:.0f} | {resume_cost.seconds:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
