"""The description of a network's input, as it is stored in recipes and model cards."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from vasculum.utils.config import FrozenConfig


def _validate_width_range(widths: list[float]) -> list[float]:
    if widths and not (len(widths) == 2 and widths[0] < widths[1]):
        raise ValueError(f"expected [minimum, maximum], as in [5, 15], or [], not {widths}")
    return widths


WidthRange = Annotated[list[Annotated[float, Field(ge=1)]], AfterValidator(_validate_width_range)]


class InputSpec(FrozenConfig):
    """How an image is preprocessed for a network. The resampled image is called the frame.

    Attributes:
        kind: `field` crops to the field of view and scales it to a diameter of `size`. `resize`
            resamples the whole image to `size` x `size`. `pad` pads it symmetrically with zeros,
            up to `size` x `size`.
        size: In pixels.
        normalise: Whether the input is each pixel's local contrast, or RGB / 255. `decomposed`
            gives the local contrast and the background as two inputs.
        channels: The color channels that are used; green replaces the others. Cameras differ far
            more in red than in green, and most of all in blue.
        multiple: The frame is padded with zeros until this divides both sides.
    """

    kind: Literal["field", "resize", "pad"] = "field"
    size: Annotated[int, Field(ge=64, le=4096)] = 768
    normalise: bool | Literal["decomposed"] = True
    channels: Literal["rgb", "rg", "g"] = "rgb"
    multiple: Literal[16, 32, 64, 128] = 16

    @property
    def masks_background(self) -> bool:
        """Whether input and output are zero outside the field of view, unlike in the papers."""
        return bool(self.normalise) or self.kind == "field"
