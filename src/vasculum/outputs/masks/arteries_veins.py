"""The class of each vessel pixel: artery, vein, crossing or undecided."""

from vasculum.io.av_labels import decode_av_colors, encode_av_colors
from vasculum.metrics.scorings import AV_SCORING
from vasculum.outputs.base import MaskOutput
from vasculum.postprocessing.artery_vein import classify_vessels, transfer_av_labels
from vasculum.transforms.targets import encode_av_target

SPEC = MaskOutput(
    decode=decode_av_colors,
    encode=encode_av_colors,
    encode_target=encode_av_target,
    loss="artery_vein",
    postprocess=classify_vessels,
    adapt_override=lambda labels, context: transfer_av_labels(
        labels, context.vessel_mask, context.image.fov.diameter
    ),
    scoring=AV_SCORING,
    dependencies=("vessels",),
    has_threshold=False,
)
