"""DRIVE: vessels in 40 images from diabetic retinopathy screening."""

from vasculum.datasets.records import Part
from vasculum.datasets.spec import DatasetSpec

_PARTS: dict[str, Part] = {
    **{f"{number:02}_test": "test" for number in range(1, 21)},
    **{f"{number:02}_training": "train" for number in range(21, 41)},
}

SPEC = DatasetSpec(
    name="DRIVE",
    list_parts=lambda _: _PARTS,
    image="images/{name}.tif",
    labels={"vessels": "1st_manual/{name:.2}_manual1.gif"},
    second_labels={"vessels": "2nd_manual/{name:.2}_manual2.gif"},
    fov="mask/{name}_mask.gif",
    split="official: 21-40 train, 01-20 test",
    annotator="first observer",
    terms="no licence stated; formerly for research and education only",
    credit="Staal et al., IEEE TMI 23(4):501-509, 2004",
)
