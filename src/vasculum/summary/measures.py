"""The main measures: the few columns of `measurements.csv` that a study usually analyzes."""

from vasculum.morphometry.schema import IMAGE_QUANTITIES, convert_units

_MAIN_QUANTITY_NAMES = (
    *("crae_top4", "crve_top4", "avr_top4", "crae_b", "crve_b", "avr_b"),
    *("vessel_density", "fractal_dimension", "width"),
    *("vessel_density_posterior", "fractal_dimension_posterior"),
    *("tortuosity_arc_chord", "artery_tortuosity_arc_chord", "vein_tortuosity_arc_chord"),
    "cup_disc_ratio_vertical",
)
_QUANTITIES = {quantity.name: quantity for quantity in IMAGE_QUANTITIES}
_COLUMNS = convert_units([_QUANTITIES[name] for name in _MAIN_QUANTITY_NAMES], {})

# Neither has lengths in pixels, which cannot be compared between cameras.
MAIN_MEASURES = tuple(column for column in _COLUMNS if not column.endswith(("_px", "_um")))
MICROMETER_MEASURES = tuple(column for column in _COLUMNS if column.endswith("_um"))
