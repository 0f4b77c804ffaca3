"""DRIONS-DB: two experts' contours of the optic disc in 110 scanned slides."""

from functools import partial

from vasculum.datasets.labels import LabelFormat, read_contour_mask
from vasculum.datasets.spec import DatasetSpec

# The original misspells the directory as experts_anotation; some copies correct it.
SPEC = DatasetSpec(
    name="DRIONS-DB",
    list_parts=lambda _: {f"{n:03}": "train" if n <= 60 else "test" for n in range(1, 111)},
    image="images/image_{name}.jpg",
    labels={"disc": "experts_anotation/anotExpert1_{name}.txt|experts_*/anotExpert1_{name}.txt"},
    second_labels={"disc": "experts_*/anotExpert2_{name}.txt"},
    label_formats={"disc": LabelFormat(partial(read_contour_mask, delimiter=","), is_raster=False)},
    split="001-060 train, 061-110 test",
    annotator="expert 1",
    terms="research and education only",
    credit="Carmona et al., Artif. Intell. Med. 43(3):243-259, 2008",
)
