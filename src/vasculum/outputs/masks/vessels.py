"""The retinal vessels."""

from vasculum.metrics.scorings import VESSEL_SCORING
from vasculum.outputs.base import MaskOutput

SPEC = MaskOutput(scoring=VESSEL_SCORING)
