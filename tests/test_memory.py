"""An image's arrays are freed with its result, without waiting for the garbage collector."""

import pytest
from helpers import assert_no_image_in_cycles, save_image

import vasculum

JOBS = {
    "segment": lambda path: vasculum.segment(path).probability,
    "measure": lambda path: vasculum.measure(path, width_method="image").row,
}


@pytest.mark.parametrize("name", JOBS)
def test_reference_cycles_hold_no_image(name, retina, tmp_path):
    save_image(path := tmp_path / "retina.jpg", retina)
    with assert_no_image_in_cycles():
        JOBS[name](path)
