"""The optic disc."""

from vasculum.io.masks import decode_disc_mask
from vasculum.outputs.base import MaskOutput
from vasculum.postprocessing.optic_disc import select_disc, validate_disc

SPEC = MaskOutput(
    decode=decode_disc_mask,
    postprocess=select_disc,
    adapt_override=validate_disc,
    dependencies=("vessels",),
    max_coverage=0.25,
)
