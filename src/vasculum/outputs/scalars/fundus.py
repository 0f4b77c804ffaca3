"""The probability that the image is a fundus photograph."""

from vasculum.outputs.base import ScalarOutput

SPEC = ScalarOutput()
