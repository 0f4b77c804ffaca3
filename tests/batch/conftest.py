import shutil
from functools import partial

import cv2
import pytest
from helpers import save_image
from phantoms import Pose, create_ray, paint_av_colors

import vasculum
from vasculum.batch import execution
from vasculum.executors.local import open_thread_executor


@pytest.fixture
def threaded_workers(monkeypatch):
    """Runs jobs in this process, which saves a worker's start-up on each call."""
    monkeypatch.setattr(execution, "open_process_executor", open_thread_executor)
    thread_count = cv2.getNumThreads()
    yield
    cv2.setNumThreads(thread_count)


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def photos(retina, tmp_path):
    """A directory with `a.png` and `b.png`."""
    save_image(tmp_path / "photos/a.png", retina, compress_level=1)
    save_image(tmp_path / "photos/b.png", retina[:, ::-1], compress_level=1)
    return tmp_path / "photos"


@pytest.fixture
def segment(quick_model, threaded_workers):
    return partial(vasculum.segment, model=quick_model, workers=1)


@pytest.fixture(scope="session")
def measured_study(quick_model, tmp_path_factory):
    """`photos`, `masks` and `out` of three phantoms, whose arteries are 6, 8 and 10 pixels wide."""
    directory, pose = tmp_path_factory.mktemp("study"), Pose()
    for name, artery_width in {"left/007.png": 6, "left/a.png": 8, "right/a.png": 10}.items():
        arteries, veins = (
            pose.draw_lines(
                *((create_ray(first_angle + 60 * index, 55, 300), width) for index in range(6))
            )
            for first_angle, width in [(5, artery_width), (35, 12)]
        )
        save_image(directory / "photos" / name, pose.render_image(arteries | veins))
        save_image(directory / "masks/vessels" / name, arteries | veins)
        save_image(directory / "masks/arteries-veins" / name, paint_av_colors(arteries, veins))
        save_image(directory / "masks/disc" / name, pose.draw_ellipse(0, 50))
    options = {"masks": directory / "masks", "model": quick_model, "workers": 1}
    vasculum.measure(directory / "photos", directory / "out", **options)
    return directory


@pytest.fixture
def measure(measured_study, quick_model, threaded_workers, tmp_path):
    """Copies `measured_study` to `tmp_path`, and returns a function that measures the copy."""
    shutil.copytree(measured_study, tmp_path, dirs_exist_ok=True)

    def measure_study(inputs=tmp_path / "photos", **options):
        defaults = {"masks": tmp_path / "masks", "model": quick_model, "workers": 1}
        return vasculum.measure(inputs, tmp_path / "out", **defaults | options)

    assert measure_study().already_done == 3
    return measure_study
