"""PAPILA: two experts' contours of the optic disc and cup in both eyes of 244 people."""

from vasculum.datasets.labels import LabelFormat, read_contour_mask
from vasculum.datasets.records import Part
from vasculum.datasets.spec import DatasetSpec, FileIndex

_OUTPUTS = ("disc", "cup")


def _list_parts(index: FileIndex) -> dict[str, Part]:
    names = set(index.list_stems("FundusImages", r"RET\d{3}O[DS]"))
    # A contour without its image must be reported, not ignored.
    names |= {name[:8] for name in index.list_stems("Contours", r"RET\d{3}O[DS]_disc_exp1\.txt")}
    # It has no official split. The bundled models were trained on none of these test images.
    return {name: "train" if int(name[3:6]) % 5 else "test" for name in sorted(names)}


SPEC = DatasetSpec(
    name="PAPILA",
    list_parts=_list_parts,
    image="FundusImages/{name}.jpg",
    labels={output: f"Contours/{{name}}_{output}_exp1.txt" for output in _OUTPUTS},
    second_labels={output: f"Contours/{{name}}_{output}_exp2.txt" for output in _OUTPUTS},
    label_formats=dict.fromkeys(_OUTPUTS, LabelFormat(read_contour_mask, is_raster=False)),
    split="patient numbers divisible by 5 test, the others train",
    annotator="expert 1",
    terms="CC BY 4.0",
    credit="Kovalyk et al., Sci. Data 9:291, 2022",
    get_person=lambda name: name[:6],
)
