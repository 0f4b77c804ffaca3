"""The optic cup, which lies inside the disc."""

from vasculum.io.masks import decode_cup_mask
from vasculum.outputs.base import MaskOutput
from vasculum.postprocessing.optic_disc import clip_to_disc, select_cup

SPEC = MaskOutput(
    decode=decode_cup_mask,
    postprocess=select_cup,
    adapt_override=clip_to_disc,
    dependencies=("disc",),
    max_coverage=0.25,
)
