"""HRF: vessels in 15 eyes each with diabetic retinopathy, with glaucoma, and with neither."""

from vasculum.datasets.spec import DatasetSpec

SPEC = DatasetSpec(
    name="HRF",
    list_parts=lambda _: {
        f"{number:02}_{group}": "train" if number <= 5 else "test"
        for number in range(1, 16)
        for group in ("dr", "g", "h")
    },
    image="images/{name}.jpg",
    labels={"vessels": "manual1/{name}.tif"},
    fov="mask/{name}_mask.tif",
    split="01-05 of each group train, 06-15 test",
    annotator="manual1",
    terms="CC BY 4.0",
    credit="Budai et al., Int. J. Biomed. Imaging 2013:154860",
)
