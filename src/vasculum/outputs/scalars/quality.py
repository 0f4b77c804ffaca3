"""The probability that the vessels can be seen well enough to measure them."""

from vasculum.outputs.base import ScalarOutput

SPEC = ScalarOutput()
