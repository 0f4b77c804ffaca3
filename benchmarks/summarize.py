"""Time `vasculum summarize` on 100,000 photographs: both eyes of 50,000 participants.

One photograph is measured, and its values are repeated with noise, beside ten metadata columns.
"""

import argparse
import hashlib
import resource
import tempfile
from pathlib import Path

import numpy as np
import skimage.data
from common import COMMAND, describe_machine, run_process
from PIL import Image

import vasculum
from vasculum.batch.csv_export import write_measurement_tables
from vasculum.batch.database import open_database
from vasculum.batch.fingerprints import FINGERPRINT
from vasculum.batch.mask_store import MaskStore
from vasculum.batch.records import Annotation, InputRecord
from vasculum.batch.result_directory import MASK_LAYERS
from vasculum.morphometry.records import ImageFeatures
from vasculum.utils.filesystem import get_stat_signature


def create_study(directory: Path, row_count: int) -> None:
    """Fill `directory` as `measure` would. Each mask is a link to that of one photograph."""
    source_path, rng = directory.parent / "retina.jpg", np.random.default_rng(0)
    Image.fromarray(skimage.data.retina()).save(source_path)
    vasculum.measure([source_path], directory, microns_per_pixel=9, workers=1)
    with open_database(directory) as database:
        measurement = database.get_measurement(source_path.name)
        features = ImageFeatures.unpack(measurement.features)
        numbers = {key: x for key, x in features.values.items() if isinstance(x, float)}
        del numbers["field_diameter"]  # one scale must fit every field
        database.delete_input(source_path.name)
        for index in range(row_count):
            record = InputRecord(f"{index:06}.jpg", f"{index:06}.png")
            database.add_input(record, record.name, source_path.with_name(record.image))
            database.set_input_content(record, hashlib.sha256(b"%d" % index).hexdigest(), "1")
            for layer in MASK_LAYERS:
                (path := directory / layer / record.name).symlink_to("retina.png")
                database.confirm_write(f"{layer}/{record.name}", "", get_stat_signature(path))
            features.values[FINGERPRINT] = rng.bytes(len(features.values[FINGERPRINT]) // 2).hex()
            factors = rng.normal(1, 0.02, len(numbers)).tolist()
            features.values |= {
                k: x * f for (k, x), f in zip(numbers.items(), factors, strict=True)
            }
            features.values |= {"eye": ("right", "left")[index % 2], "gradable": index % 19 > 0}
            database.set_measurement(
                record.image, measurement._replace(features=features.pack()[0])
            )
            participant = index // 2
            cells = {"participant": f"{participant:06}", "visit": "baseline"}
            cells |= {f"number_{n}": f"{participant % (83 + n) + 0.5}" for n in range(4)}
            cells |= {f"category_{n}": f"group {participant % (2 + n)}" for n in range(4)}
            database.set_annotation(record.image, Annotation(option_scale=9, cells=cells))
        database.commit()
        write_measurement_tables(MaskStore(directory, database))


def get_child_cpu_seconds() -> float:
    """Return the CPU time of all child processes that have ended."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    row_count = parser.parse_args().rows
    print(f"{describe_machine()}; {row_count:,} rows\n")
    print("| Options | Seconds | CPU seconds | MB |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        create_study(directory := Path(scratch) / "out", row_count)
        for options in ([], ["--eye-rule", "mean", "--parquet"]):
            start = get_child_cpu_seconds()
            cost = run_process(COMMAND, "summarize", directory, *options)
            print(
                f"| {' '.join(options) or 'none'} | {cost.seconds:.1f} "
                f"| {get_child_cpu_seconds() - start:.1f} | {cost.megabytes:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
