"""The result of `vasculum.measure` for one image."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from vasculum.errors import UsageError
from vasculum.inference.predictor import Predictor
from vasculum.io.av_labels import decode_av_colors, encode_av_colors
from vasculum.morphometry.options import MeasurementOptions
from vasculum.morphometry.pixel_spacing import find_implausible_scales
from vasculum.morphometry.schema import CellValue
from vasculum.morphometry.table_rows import (
    accept_scale,
    build_region_rows,
    build_rows,
    build_vessel_width_rows,
)
from vasculum.pipeline.features import measure_prediction
from vasculum.pipeline.overrides import load_override
from vasculum.transforms.image import ImageSource, load_image
from vasculum.utils.dataframes import create_dataframe
from vasculum.visualization import (
    MASK_COLORS,
    NOTEBOOK_SIZE,
    colorize_av_labels,
    downscale_image,
    draw_contour,
    encode_png,
    mask_background,
)

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True, eq=False, repr=False)
class Measurement(Mapping[str, CellValue]):
    """One image's row of `measurements.csv`, as in `result["crae_b_px"]`, and its masks.

    Attributes:
        row: The row as a dict. A value that is unavailable is None, and `message` says why.
        segments: A row for each vessel segment.
        vessel_widths: A row for each vessel that was considered for an equivalent.
        regions: A row for each quadrant and ETDRS subfield, if they were requested.
        may_contain_text: Whether burned-in text could be visible in the field of view.
        photograph: The image as decoded: (H, W, 3) uint8 RGB.
        field_of_view: (H, W) booleans.
        mask: The vessels, as (H, W) booleans.
        arteries_veins: (H, W, 3) uint8: red artery, blue vein, green crossing, white undecided.
        disc: The optic disc, as (H, W) booleans.
        cup: The optic cup, as (H, W) booleans.
    """

    row: dict[str, CellValue]
    segments: list[dict[str, CellValue]]
    vessel_widths: list[dict[str, CellValue]]
    regions: list[dict[str, CellValue]]
    may_contain_text: bool
    photograph: np.ndarray
    field_of_view: np.ndarray
    mask: np.ndarray
    arteries_veins: np.ndarray
    disc: np.ndarray
    cup: np.ndarray

    def __getitem__(self, column: str) -> CellValue:
        return self.row[column]

    def __iter__(self) -> Iterator[str]:
        return iter(self.row)

    def __len__(self) -> int:
        return len(self.row)

    def __repr__(self) -> str:
        return f"<Measurement of {len(self)} columns, {self.status}>"

    @property
    def status(self) -> str:
        """`ok` or `flagged`."""
        return str(self["status"])

    @property
    def message(self) -> str:
        """Why the image is flagged, and why any value is missing."""
        return str(self["message"])

    def overlay(self) -> np.ndarray:
        """Return the image as uint8 RGB, with arteries yellow, veins blue and the disc outlined."""
        return self._draw_overlay(self.field_of_view)

    def _draw_overlay(self, visible_mask: np.ndarray) -> np.ndarray:
        overlay = mask_background(self.photograph, visible_mask)
        overlay[self.mask] = colorize_av_labels(decode_av_colors(self.arteries_veins))[self.mask]
        for name, mask in ("disc", self.disc), ("cup", self.cup):
            contour = draw_contour(mask, MASK_COLORS[name])
            overlay = np.where(contour[..., 3:] > 127, contour[..., :3], overlay)
        return overlay

    def to_pandas(self) -> pandas.DataFrame:
        """Return `row` as a data frame of one row. It needs the `tables` extra."""
        return create_dataframe(list(self.row), [self.row])

    def _repr_png_(self) -> bytes:
        # A notebook stores this picture unasked, and notebooks get shared.
        visible_mask = (
            np.zeros_like(self.field_of_view) if self.may_contain_text else self.field_of_view
        )
        return encode_png(downscale_image(self._draw_overlay(visible_mask), NOTEBOOK_SIZE))


def measure_image(
    source: ImageSource,
    predictor: Predictor,
    masks: Mapping[str, ImageSource],
    options: MeasurementOptions,
) -> Measurement:
    """Measure one image. `vasculum.measure` describes the arguments and the exceptions."""
    image = load_image(source)
    overrides = {name: load_override(image, name, mask) for name, mask in masks.items()}
    prediction = predictor.predict(image, overrides)
    width_method = options.width_method or ("mask" if "vessels" in masks else None)
    options = replace(options, with_segments=True, width_method=width_method)
    features = measure_prediction(prediction, options)
    scale, modifiers = options.scale, options.scale_modifiers
    if scale and (errors := find_implausible_scales([("", features.values, scale)])):
        raise UsageError(f"Invalid microns_per_pixel: {errors[scale]}.")
    accepted_scale, _ = accept_scale(features.values, scale, modifiers=modifiers)
    return Measurement(
        *build_rows(features, scale, modifiers=modifiers),
        vessel_widths=build_vessel_width_rows(features, accepted_scale),
        regions=build_region_rows(features, accepted_scale),
        may_contain_text=image.may_contain_text,
        photograph=image.rgb,
        field_of_view=image.fov_mask,
        mask=prediction.vessel_mask,
        arteries_veins=encode_av_colors(prediction["arteries-veins"]),
        disc=prediction["disc"],
        cup=prediction["cup"],
    )
