"""G1020: the optic disc in 1,020 clinical images, and the cup where one is visible."""

from functools import partial
from pathlib import Path

import numpy as np

from vasculum.datasets.labels import LabelFormat, Shape
from vasculum.datasets.spec import DatasetSpec, FileIndex
from vasculum.errors import ImageError
from vasculum.io.masks import max_over_channels, read_array

_RIM, _CUP = 1, 2


def _read_classes(path: Path, _: Shape, min_class: int) -> np.ndarray:
    classes = max_over_channels(read_array(path))
    if classes.max() > _CUP:
        raise ImageError(f"it has the value {classes.max()}; expected 0, 1 (rim) and 2 (cup)")
    return classes >= min_class


def _list_parts(index: FileIndex) -> dict[str, None]:
    names = (name for each in ("Images", "Masks") for name in index.list_stems(each, r"image_\d+"))
    return dict.fromkeys(sorted(names))


def _has_marker(directory: Path) -> bool:
    has_name = "g1020" in directory.resolve().name.lower()
    return has_name or any(child.name.lower().startswith("g1020") for child in directory.iterdir())


SPEC = DatasetSpec(
    name="G1020",
    list_parts=_list_parts,
    image="Images/{name}.jpg",
    labels=dict.fromkeys(("disc", "cup"), "Masks/{name}.png"),
    label_formats={
        "disc": LabelFormat(partial(_read_classes, min_class=_RIM)),
        "cup": LabelFormat(partial(_read_classes, min_class=_CUP), skips_empty=True),
    },
    split="none",
    annotator="Bajwa et al.",
    terms="research use",
    credit="Bajwa et al., IJCNN 2020",
    has_marker=_has_marker,
)
