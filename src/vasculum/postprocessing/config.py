"""The post-processing settings of one output, as stored on a model card."""

from typing import Annotated

from pydantic import Field

from vasculum.utils.config import FrozenConfig


class OutputConfig(FrozenConfig):
    """How one output's logits become a prediction.

    Attributes:
        threshold: The lowest probability of a mask's pixel, a keypoint's peak or a positive scalar.
        grey_shift: Added to the logits of a grayscale image. A network that infers an annotator's
            style from a camera's colors over- or under-segments without them.
        shortest_piece: Shorter connected components are removed from a mask; as a fraction of the
            field of view's diameter.
    """

    threshold: Annotated[float, Field(gt=0, lt=1)]
    grey_shift: float = 0.0
    shortest_piece: Annotated[float, Field(ge=0)] = 0.0
