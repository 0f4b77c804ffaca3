"""HRF-AV: arteries and veins in HRF's images."""

from dataclasses import replace

from vasculum.datasets.public import hrf

SPEC = replace(
    hrf.SPEC,
    name="HRF-AV",
    labels={"arteries-veins": "{name}_AVmanual.png|hrf_av*/{name}_AVmanual.png"},
    annotator="Hemelings et al.",
    terms="no licence stated",
    credit="Hemelings et al., Comput. Med. Imaging Graph. 76:101636, 2019; HRF's photographs",
    image_source=hrf.SPEC.name,
)
