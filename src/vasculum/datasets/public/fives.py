"""FIVES: vessels in 800 images of healthy eyes and of three diseases."""

from vasculum.datasets.labels import LabelFormat
from vasculum.datasets.records import Part
from vasculum.datasets.spec import DatasetSpec, FileIndex

_PARTS: tuple[Part, ...] = ("train", "test")


def _list_parts(index: FileIndex) -> dict[str, Part]:
    # Both parts number their files from 1, so a name needs its directory.
    return {
        f"{part}/{stem}": part
        for part in _PARTS
        for stem in index.list_stems(f"{part}/*", r"\d+_[ADGN]")
    }


SPEC = DatasetSpec(
    name="FIVES",
    list_parts=_list_parts,
    image="{directory}/Original/{stem}.png",
    labels={"vessels": "{directory}/Ground truth/{stem}.png|{directory}/Ground*truth/{stem}.png"},
    label_formats={"vessels": LabelFormat(skips_empty=True)},  # two training masks are empty
    split="official: train/ and test/",
    annotator="the consensus of Jin et al.",
    terms="CC BY 4.0",
    credit="Jin et al., Sci. Data 9:475, 2022",
)
