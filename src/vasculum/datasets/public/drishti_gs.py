"""Drishti-GS: four experts' optic discs and cups in 101 disc-centered images."""

from pathlib import Path

import numpy as np

from vasculum.datasets.labels import LabelFormat, Shape
from vasculum.datasets.spec import DatasetSpec
from vasculum.io.masks import max_over_channels, read_array

_THREE_OF_FOUR = 191  # a soft map adds a quarter of 255 for each expert
_TRAINING_NUMBERS = (
    *(2, 4, 8, 10, 12, 15, 16, 17, 18, 22, 24, 26, 31, 32, 33, 35, 36, 37, 38, 40, 41, 42, 44),
    *(45, 46, 47, 49, 51, 57, 58, 60, 61, 62, 63, 64, 66, 68, 69, 75, 76, 80, 81, 84, 88, 89),
    *(90, 92, 94, 98, 101),
)


def _read_soft_map(path: Path, _: Shape) -> np.ndarray:
    return max_over_channels(read_array(path)) >= _THREE_OF_FOUR


SPEC = DatasetSpec(
    name="Drishti-GS",
    list_parts=lambda _: {
        f"drishtiGS_{number:03}": "train" if number in _TRAINING_NUMBERS else "test"
        for number in range(1, 102)
    },
    image="Images/{name}.png|*/{name}.png",  # some copies sort them into subdirectories
    labels={
        "disc": "SoftMap/{name}_ODsegSoftmap.png",
        "cup": "SoftMap/{name}_cupsegSoftmap.png",
    },
    label_formats=dict.fromkeys(("disc", "cup"), LabelFormat(_read_soft_map)),
    split="official: 50 train, 51 test",
    annotator="at least three of four experts",
    terms="free for research, after registration",
    credit="Sivaswamy et al., ISBI 2014, 53-56",
)
