"""RITE: arteries and veins in DRIVE's images."""

from dataclasses import replace

from vasculum.datasets.public import drive

SPEC = replace(
    drive.SPEC,
    name="RITE",
    labels={"arteries-veins": "av/{name}.png"},
    second_labels={},
    annotator="Hu et al., on the vessels of DRIVE's first observer (train) and second (test)",
    terms="given out on request; no licence known",
    credit="Hu, Abràmoff and Garvin, MICCAI 2013, 16(2):436-443; DRIVE's photographs",
    image_source=drive.SPEC.name,
)
