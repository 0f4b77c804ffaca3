"""The center of the fovea."""

from vasculum.outputs.base import KeypointOutput

SPEC = KeypointOutput()
