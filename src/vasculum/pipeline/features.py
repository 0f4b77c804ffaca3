"""Measures one image from its outputs."""

from vasculum.inference.predictor import Prediction
from vasculum.morphometry import DEFAULT_WIDTH_METHOD
from vasculum.morphometry.disc_geometry import TRUNCATED_FRACTION, measure_disc
from vasculum.morphometry.disc_shape import add_disc_shape
from vasculum.morphometry.features import Landmarks, compute_features
from vasculum.morphometry.laterality import DICOM_LATERALITY
from vasculum.morphometry.options import MeasurementOptions
from vasculum.morphometry.pixel_spacing import DICOM_SCALE
from vasculum.morphometry.plausibility import check_plausibility, compute_tree_fraction
from vasculum.morphometry.records import ImageFeatures, drop_missing_values
from vasculum.morphometry.table_rows import accept_scale
from vasculum.postprocessing.laterality import (
    infer_laterality_from_disc,
    infer_laterality_from_fovea,
)
from vasculum.reasons import Reason


def measure_prediction(prediction: Prediction, options: MeasurementOptions) -> ImageFeatures:
    """Return an image's measurements in pixels."""
    quality = round(prediction["quality"], 3)
    landmarks = _locate_landmarks(prediction)
    features = compute_features(
        prediction.image,
        prediction.vessel_mask,
        prediction.segments,
        prediction["arteries-veins"],
        landmarks,
        options.with_segments,
        options.width_method or DEFAULT_WIDTH_METHOD,
        quality,
        omitted_points=options.omitted_points,
        with_regions=options.with_regions,
        microns_per_pixel=_resolve_grid_scale(prediction, landmarks, options),
    )
    add_disc_shape(features, prediction["disc"], prediction["cup"])
    features.add_values(
        tree_fraction=compute_tree_fraction(prediction.vessel_mask, prediction.image.fov.diameter)
    )
    features.warnings += check_plausibility(features)
    metadata = prediction.image.metadata
    is_gradable = quality >= prediction.get_raw("quality").config.threshold
    features.add_values(quality=quality, gradable=is_gradable)
    features.add_values(
        **{DICOM_SCALE: metadata.microns_per_pixel, DICOM_LATERALITY: metadata.laterality}
    )
    if not is_gradable:
        features.warnings.insert(
            0, Reason("ungradable", "the photograph is too poor to show its vessels")
        )
    features.warnings[:0] = prediction.warnings
    return features


def _resolve_grid_scale(
    prediction: Prediction, landmarks: Landmarks, options: MeasurementOptions
) -> float | None:
    values = {
        DICOM_SCALE: prediction.image.metadata.microns_per_pixel,
        "disc_diameter": landmarks.disc.diameter if landmarks.disc else None,
    }
    scale, _ = accept_scale(drop_missing_values(values), options.scale, "", options.scale_modifiers)
    return scale.microns_per_pixel if scale else None


def _locate_landmarks(prediction: Prediction) -> Landmarks:
    image, fovea = prediction.image, prediction["fovea"]
    disc, laterality = measure_disc(prediction["disc"], image.fov_mask), None
    if disc and fovea is not None:
        laterality = infer_laterality_from_fovea(disc, fovea)
    elif disc and disc.hidden_fraction <= TRUNCATED_FRACTION:
        laterality = infer_laterality_from_disc(
            image.rgb, prediction["disc"], prediction.vessel_mask
        )
    return Landmarks(disc, fovea, laterality)
