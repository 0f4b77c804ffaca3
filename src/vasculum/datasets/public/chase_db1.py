"""CHASE_DB1: vessels in both eyes of 14 children."""

from vasculum.datasets.spec import DatasetSpec

SPEC = DatasetSpec(
    name="CHASE_DB1",
    list_parts=lambda _: {
        f"Image_{number:02}{eye}": "train" if number <= 10 else "test"
        for number in range(1, 15)
        for eye in "LR"
    },
    image="{name}.jpg|chase*/{name}.jpg",
    labels={"vessels": "{name}_1stHO.png|chase*/{name}_1stHO.png"},
    second_labels={"vessels": "{name}_2ndHO.png|chase*/{name}_2ndHO.png"},
    split="01L-10R train, 11L-14R test",
    annotator="first observer (1stHO)",
    terms="CC BY 4.0",
    credit="Fraz et al., IEEE TBME 59(9):2538-2548, 2012",
    get_person=lambda name: name[:-1],
)
