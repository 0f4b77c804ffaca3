"""Time each edit of `vasculum review` on a photograph of 12 megapixels, up to its new row."""

import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import skimage.data
from common import SIZES, describe_machine

import vasculum
from vasculum.reviewing.changes import ChangeRequest
from vasculum.reviewing.session import ReviewSession
from vasculum.utils.system import configure_allocator

IMAGE = "retina.jpg"


def main() -> None:
    configure_allocator(256)
    width, height = SIZES["12 megapixels"]
    margin = (width - height) // 2
    pixels = cv2.resize(skimage.data.retina(), (height, height), interpolation=cv2.INTER_CUBIC)
    pixels = np.pad(pixels, [(0, 0), (margin, margin), (0, 0)])
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        cv2.imwrite(str(directory / IMAGE), pixels[..., ::-1])
        vasculum.measure(directory / IMAGE, directory / "out", workers=1)
        session = ReviewSession(directory / "out", "benchmark")
        session.prepare_editor(IMAGE)
        details = session.read_row(IMAGE)["_details"]
        first, second = (stretch.points[2] for stretch in details["stretches"][:2])
        center = [width / 2, height / 2]
        changes = [
            {"type": "omit", "point": first, "tolerance": 10},
            {"type": "swap", "point": second, "tolerance": 10},
            {"type": "delete", "point": second, "tolerance": 10},
            {"type": "stroke", "paint": "vein", "points": [first, center], "diameter": 12},
            {"type": "ellipse", "name": "disc", "box": [x + 9 for x in details["boxes"]["disc"]]},
            {"type": "fovea", "point": center},
            {"type": "undo"},
            {"type": "reset"},
        ]
        print(describe_machine())
        for change in changes:
            request = ChangeRequest(image=IMAGE, revision=details["revision"], change=change)
            start_time, start_cpu_time = time.perf_counter(), time.process_time()
            details = session.apply_change(request)["_details"]
            seconds, cpu_seconds = (
                time.perf_counter() - start_time,
                time.process_time() - start_cpu_time,
            )
            print(f"{change['type']}: {seconds:.2f} s, {cpu_seconds:.2f} s of CPU")
            session.storage.write_pending_tables()


if __name__ == "__main__":
    main()
