"""Time `segment` as a whole process, files in and files out, beside the baseline."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from common import COMMAND, SIZES, describe_machine, run_process, time_baseline, write_images

import vasculum
from vasculum.models.repository import DEFAULT_MODEL


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--count", type=int, default=200, help="photographs in a directory")
    options = parser.parse_args()

    baseline = time_baseline()
    model_name = vasculum.load_model(options.model).card.name
    print(f"{model_name}; {describe_machine()}; baseline {baseline:.3f} s\n")
    print("| Job | Seconds an image | Baselines |\n|---|---|---|")

    def print_row(job: str, seconds: float) -> None:
        print(f"| {job} | {seconds:.3f} | {seconds / baseline:.2f} |", flush=True)

    def time_segment(source: Path) -> float:
        with tempfile.TemporaryDirectory() as output_directory:
            return run_process(
                COMMAND, "segment", source, "-o", output_directory, "--model", options.model
            ).seconds

    print_row(
        "`--help`", statistics.median(run_process(COMMAND, "--help").seconds for _ in range(3))
    )
    for name in ("DRIVE", "HRF"):
        with tempfile.TemporaryDirectory() as directory:
            photos = write_images(Path(directory) / "photos", SIZES[name], options.count)
            files, size = sorted(photos.iterdir()), "{} × {}".format(*SIZES[name])
            print_row(
                f"One image, {size}, cold start", statistics.median(map(time_segment, files[:3]))
            )
            print_row(f"{options.count} images, {size}", time_segment(photos) / options.count)
            times = []
            for file in files[:7]:
                start_time = time.perf_counter()
                vasculum.segment(file, model=options.model).mask.any()
                times.append(time.perf_counter() - start_time)
            print_row(f"`vasculum.segment(path).mask`, {size}", statistics.median(times))


if __name__ == "__main__":
    main()
