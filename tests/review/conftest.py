import shutil

import pytest
from helpers import save_image

import vasculum


@pytest.fixture(scope="module")
def study_directory(tmp_path_factory, retina, quick_model):
    """`photos/`, and their results in `out/` and in `pristine/`. `cropped.png` has no surround."""
    root = tmp_path_factory.mktemp("study")
    save_image(root / "photos/a.png", retina)
    save_image(root / "photos/cropped.png", retina[150:450, 150:450])
    (root / "photos/broken.png").write_text("not an image")
    vasculum.measure(root / "photos", root / "out", model=quick_model, workers=1)
    shutil.copytree(root / "out", root / "pristine")
    return root
