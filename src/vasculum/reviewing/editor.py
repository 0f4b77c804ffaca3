"""Edits one image, whose network outputs stay in memory so that no edit runs a network."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from PIL import Image

from vasculum.batch.processing import get_keypoint_overrides
from vasculum.errors import ImageError
from vasculum.inference.predictor import Prediction
from vasculum.outputs.registry import get_mask_output
from vasculum.pipeline.overrides import load_override
from vasculum.reporting.view_data import Stretch
from vasculum.reviewing import changes, mask_edits
from vasculum.reviewing.changes import RefusalError
from vasculum.reviewing.edit_state import EditState
from vasculum.reviewing.omissions import toggle_omission
from vasculum.visualization import encode_png


class ImageEditor:
    """Turns edits into states, and states into predictions. It stores nothing.

    Args:
        prediction: The model's, without overrides.
    """

    def __init__(self, prediction: Prediction) -> None:
        self._prediction, self._image = prediction, prediction.image
        self._masks: dict[str, tuple[bytes, np.ndarray]] = {}  # the last file and mask by name

    def get_prediction(self, state: EditState) -> Prediction:
        """Return the prediction with the edits of `state`, as `measure` would read them.

        Raises:
            ImageError: If a mask is invalid.
        """
        for name, png in state.pngs.items():
            if name not in self._masks or self._masks[name][0] != png:
                self._masks[name] = png, load_override(self._image, name, _open_png(name, png))
        masks = {name: self._masks[name][1] for name in state.pngs}
        overrides = masks | get_keypoint_overrides(state.corrections)
        self._prediction = self._prediction.with_overrides(overrides)
        return self._prediction

    def apply_edit(
        self, state: EditState, edit: changes.Edit, stretches: Sequence[Stretch]
    ) -> EditState:
        """Return `state`, whose equivalents were measured on `stretches`, after `edit`.

        Raises:
            RefusalError: If `edit` hits nothing, or gives an impossible result.
            ImageError: If it gives a mask that `measure` would refuse.
        """
        prediction, fov_mask = self.get_prediction(state), self._image.fov_mask
        match edit:
            case changes.LateralityChange(laterality=laterality):
                return replace(state, corrections=replace(state.corrections, laterality=laterality))
            case changes.FoveaChange(point=(x, y)):
                height, width = fov_mask.shape
                if not (0 <= x <= width - 1 and 0 <= y <= height - 1 and fov_mask[int(y), int(x)]):
                    raise RefusalError("The fovea must lie in the field of view.")
                return replace(state, corrections=replace(state.corrections, fovea=(x, y)))
            case changes.VesselChange(type="omit"):
                points = toggle_omission(state.corrections.omitted_vessels, stretches, edit)
                return replace(
                    state, corrections=replace(state.corrections, omitted_vessels=points)
                )
            case changes.EllipseChange(name=name):
                bounds = prediction["disc"] if name == "cup" else fov_mask
                mask = mask_edits.draw_ellipse(fov_mask.shape, edit.box) & bounds
                if not mask.any():
                    region = "disc" if name == "cup" else "field of view"
                    raise RefusalError(f"The {name} must lie in the {region}.")
                return self._replace_masks(state, {name: mask})
            case changes.StrokeChange():
                labels = mask_edits.paint_stroke(prediction["arteries-veins"], edit, fov_mask)
            case changes.VesselChange():
                diameter = self._image.fov.diameter
                labels = mask_edits.edit_vessel(prediction["arteries-veins"], edit, diameter)
        # Both become edits, so that neither this model nor a later one reclassifies other vessels.
        return self._replace_masks(state, {"vessels": labels > 0, "arteries-veins": labels})

    def _replace_masks(self, state: EditState, masks: Mapping[str, np.ndarray]) -> EditState:
        pngs = dict(state.pngs)
        for name, mask in masks.items():
            if name in pngs and np.array_equal(mask, self._masks[name][1]):
                continue
            pixels = get_mask_output(name).encode(mask)
            pngs[name] = encode_png(pixels)
            self._masks[name] = pngs[name], load_override(self._image, name, pixels)
        return replace(state, pngs=pngs)


def _open_png(name: str, png: bytes) -> Image.Image:
    try:
        (image := Image.open(io.BytesIO(png))).load()
    except OSError as error:
        raise ImageError(f"the {name} mask is damaged; delete it, and run measure") from error
    return image
