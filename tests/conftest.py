import os
from pathlib import Path

# Tests run in parallel, and OpenMP threads that spin-wait for a busy core slow them all.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")

import cv2
import pytest
import skimage.data
from helpers import QUICK_RECIPE, copy_model, make_synthetic_dataset
from hypothesis import settings

import vasculum

settings.register_profile("seeded", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_directory():
    """The directory that holds the public data sets."""
    if not os.environ.get("VASCULUM_DATA"):
        pytest.skip("VASCULUM_DATA is not set")
    return Path(os.environ["VASCULUM_DATA"]).resolve()


@pytest.fixture(scope="session")
def retina():
    """A real photograph, 600 x 600 pixels, of a left eye. Its field of view touches the edges."""
    photograph = cv2.resize(skimage.data.retina(), (600, 600), interpolation=cv2.INTER_AREA)
    photograph.flags.writeable = False
    return photograph


@pytest.fixture(scope="session")
def quick_model(tmp_path_factory):
    """The default model in a small frame, for tests that are not about accuracy."""
    directory = tmp_path_factory.mktemp("models") / "quick"
    default = vasculum.load_model()
    frame = default.card.frame.model_dump() | {"size": 448}
    return copy_model(default.directory, directory, name="quick", frame=frame, vessel_widths=[])


@pytest.fixture(scope="session")
def synthetic_dataset(tmp_path_factory):
    return make_synthetic_dataset(tmp_path_factory.mktemp("data") / "drawn", range(8))


@pytest.fixture(scope="session")
def synthetic_test_dataset(tmp_path_factory):
    return make_synthetic_dataset(tmp_path_factory.mktemp("data") / "unseen", range(20, 24))


@pytest.fixture(scope="session")
def trained_run(synthetic_dataset, tmp_path_factory):
    """A finished training run on the synthetic data set."""
    run = tmp_path_factory.mktemp("runs") / "trained"
    vasculum.train(synthetic_dataset, run, recipe=QUICK_RECIPE, device="cpu")
    return run
