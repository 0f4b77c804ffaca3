"""STARE: vessels in 20 scanned slides."""

from vasculum.datasets.records import Part
from vasculum.datasets.spec import DatasetSpec

_PARTS: dict[str, Part] = {
    **{f"im{number:04}": "train" for number in (1, 2, 3, 4, 5, 44, 77, 81, 82, 139)},
    **{f"im{number:04}": "test" for number in (162, 163, 235, 236, 239, 240, 255, 291, 319, 324)},
}

# Its three tar files have no directories of their own, so all files may be at the top level.
SPEC = DatasetSpec(
    name="STARE",
    list_parts=lambda _: _PARTS,
    image="stare-images/{name}.ppm|{name}.ppm",
    labels={"vessels": "labels-ah/{name}.ah.ppm|{name}.ah.ppm"},
    second_labels={"vessels": "labels-vk/{name}.vk.ppm|{name}.vk.ppm"},
    split="im0001-im0139 train, im0162-im0324 test",
    annotator="Hoover (ah)",
    terms="freely downloadable; no licence known",
    credit="Hoover, Kouznetsova and Goldbaum, IEEE TMI 19(3):203-210, 2000",
)
