"""Time every command and its API call once, on a small directory and on one of large photographs.

`reproduce` is timed only if VASCULUM_DATA holds the public sets.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cv2
from common import COMMAND, SIZES, describe_machine, run_process, time_baseline, write_images

import vasculum
from vasculum.batch.database import open_database
from vasculum.batch.records import InputRecord

# Each takes a data set's directory and one for results: as a command line, and as a call.
MEASURE_JOB = (
    "measure {0}/images -o {1}/m --metadata {0}/visits.csv",
    lambda d, o: vasculum.measure(d / "images", o / "m", metadata=d / "visits.csv"),
)
JOBS = {
    "`segment`": (
        "segment {0}/images -o {1}/s",
        lambda d, o: vasculum.segment(d / "images", o / "s"),
    ),
    "`measure`": MEASURE_JOB,
    "`measure`, repeated": MEASURE_JOB,
    "`report`": ("report {1}/m", lambda _, o: vasculum.report(o / "m")),
    "`summarize`": ("summarize {1}/m", lambda _, o: vasculum.summarize(o / "m")),
    "`compare`": ("compare {1}/m", lambda _, o: vasculum.compare(o / "m")),
    "`evaluate --model`": ("evaluate {0} --model fast", lambda d, _: vasculum.evaluate(d, "fast")),
    "`evaluate --predictions -o`": (
        "evaluate {0} --predictions {1}/s/vessels -o {1}/e",
        lambda d, o: vasculum.evaluate(d, predictions=o / "s/vessels", output=o / "e"),
    ),
    "`train --steps 2`": (
        "train {0} -o {1}/t --steps 2",
        lambda d, o: vasculum.train(d, o / "t", steps=2),
    ),
}


def time_call(call: Callable[..., object], *arguments: object, **options: object) -> float:
    start_time = time.perf_counter()
    call(*arguments, **options)
    return time.perf_counter() - start_time


def print_row(job: str, *seconds: float) -> None:
    print("|", job, *(f"| {s:.2f}" for s in seconds), "|", flush=True)


def write_dataset(directory: Path, size: tuple[int, int], count: int) -> Path:
    """Write a data set. It is model-labelled from blurred copies, so that there are errors."""
    (directory / "vessels").mkdir(parents=True)
    for path in write_images(directory / "images", size, count).iterdir():
        blurred = cv2.blur(cv2.imread(str(path), cv2.IMREAD_COLOR_RGB), (size[0] // 150,) * 2)
        mask = vasculum.segment(blurred).mask
        cv2.imwrite(str(directory / "vessels" / f"{path.stem}.png"), mask.view("u1") * 255)
    rows = [f"{index:06}.jpg,{index // 2},left,{index % 2}" for index in range(count)]
    (directory / "visits.csv").write_text("\n".join(["image,participant,eye,visit", *rows]))
    return directory


def replicate_first_row(directory: Path, count: int) -> None:
    """Add copies of a result directory's first row, as if earlier calls had measured as many."""
    with open_database(directory) as database:
        first = database.list_inputs()[0].image
        segmentation, measurement = (
            database.get_segmentation(first),
            database.get_measurement(first),
        )
        for name in (f"earlier/{index}.png" for index in range(count)):
            database.add_input(InputRecord(name, name), name, directory / name)
            database.set_segmentation(name, segmentation)
            database.set_measurement(name, measurement)
        database.commit()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=10, help="how many large photographs")
    count = parser.parse_args().count

    print(f"{describe_machine()}; baseline {time_baseline():.3f} s\n")
    print("| Job | Command | API |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as temporary_directory:
        root = Path(temporary_directory)
        print_row(
            "`models`; `load_model`",
            run_process(COMMAND, "models").seconds,
            time_call(vasculum.load_model),
        )
        network = time_call(vasculum.create_network, "mafe-net")
        print_row("`networks`; `create_network`", run_process(COMMAND, "networks").seconds, network)
        demo = run_process(COMMAND, "demo", "-o", root / "a").seconds
        print_row("`demo`", demo, time_call(vasculum.demo, root / "b"))
        if os.environ.get("VASCULUM_DATA"):
            line = ["reproduce", "peng-6", "--steps=2", "--only=STARE", "--only=maf-net"]
            options = {"steps": 2, "only": ["STARE", "maf-net"]}
            for job in ("`reproduce --steps 2`, one cell", "The same, repeated"):
                call = time_call(vasculum.reproduce, "peng-6", root / "c", **options)
                print_row(job, run_process(COMMAND, *line, "-o", root / "d").seconds, call)

        datasets = [
            write_dataset(root / "small", SIZES["DRIVE"], 4),
            write_dataset(root / "large", SIZES["12 megapixels"], count),
        ]
        print(f"\n| Job | 4 small: command | API | {count} large: command | API |")
        print("|---|--:|--:|--:|--:|")
        for job, (line, call) in JOBS.items():
            seconds = []
            for data in datasets:
                arguments = [word.format(data, f"{data}-command") for word in line.split()]
                seconds += [
                    run_process(COMMAND, *arguments).seconds,
                    time_call(call, data, Path(f"{data}-api")),
                ]
            print_row(job, *seconds)

        replicate_first_row(output_directory := root / "small-api/m", 20_000)
        first, repeated = (
            run_process(COMMAND, "measure", datasets[0] / "images", "-o", output_directory)
            for _ in range(2)
        )
        print(
            f"\nA table of 20,000 rows: {first.seconds:.1f} s; unchanged, {repeated.seconds:.1f} s"
        )


if __name__ == "__main__":
    main()
