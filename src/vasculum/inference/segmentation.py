"""The result of `vasculum.segment` for one image."""

import numpy as np

from vasculum.inference.predictor import Prediction
from vasculum.visualization import NOTEBOOK_SIZE, downscale_image, draw_overlay, encode_png


class Segmentation:
    """The vessels of one image. Each array has the upright image's height and width.

    Attributes:
        photograph: The image as decoded: uint8 RGB.
        mask: Booleans: where `probability` reaches `threshold`.
        probability: float32 from 0 to 1. In a removed component, it is below `threshold`.
        field_of_view: Booleans: where the image shows the retina.
        threshold: The model's threshold.
        message: Why the image is flagged, or "".
        status: `ok`, or `flagged` if the image may not be a usable fundus photograph.
    """

    def __init__(self, prediction: Prediction) -> None:
        self.photograph, self.field_of_view = prediction.image.rgb, prediction.image.fov_mask
        self.mask: np.ndarray = prediction["vessels"]
        self.probability = prediction.get_probability("vessels")
        self.threshold = prediction.get_raw("vessels").config.threshold
        self._may_contain_text = prediction.image.may_contain_text
        self.message = "; ".join(prediction.warnings)
        self.status = "flagged" if self.message else "ok"

    def overlay(self) -> np.ndarray:
        """Return the image as uint8 RGB, with its vessels colored and its background black."""
        return draw_overlay(self.photograph, self.mask, self.field_of_view)

    def __repr__(self) -> str:
        height, width = self.mask.shape
        return f"<Segmentation of {width} x {height} pixels, {self.status}>"

    def _repr_png_(self) -> bytes:
        # A notebook stores this unasked, so it shows no pixel that may be burned-in text.
        visible = np.zeros_like(self.mask) if self._may_contain_text else self.field_of_view
        overlay = draw_overlay(self.photograph, self.mask, visible)
        return encode_png(downscale_image(overlay, NOTEBOOK_SIZE))
