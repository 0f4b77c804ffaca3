"""The columns of the tables: their names, meanings and units."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

CellValue = float | int | bool | str | None
VESSEL_CLASSES, ZONE_NAMES = ("artery", "vein"), ("b", "c")
QUADRANTS = ("temporal", "superior", "nasal", "inferior")


class Quantity(NamedTuple):
    """A measured quantity. A length, or an inverse length, has a column in each of three units.

    Attributes:
        power: The exponent of length: 1, -1, or 0 for any other quantity, which has a `unit`.
    """

    name: str
    meaning: str
    unit: str = ""
    power: int = 0


def qualify_name(name: str, vessel_class: str, zone: str) -> str:
    """Return a name such as `vein_width_b`. Empty arguments mean all vessels, and the field."""
    prefix = vessel_class or ("vessel" if name == "density" else "")
    return "_".join(filter(None, [prefix, name, zone]))


_TORTUOSITY_QUANTITIES = (
    Quantity(
        "tortuosity_arc_chord",
        "Length over chord: of a segment, or for a region the mean over its vessels' turns",
        "ratio",
    ),
    Quantity("tortuosity_hart", "Hart's τ4: the mean absolute curvature", power=-1),
    Quantity("tortuosity_grisan", "Grisan's density of turns", power=-1),
)
VESSEL_QUANTITIES = (
    Quantity(
        "density", "Vessel pixels over the region's visible pixels, disc included", "fraction"
    ),
    Quantity("fractal_dimension", "The mask's box-counting dimension"),
    Quantity("width", "Edge to edge; the length-weighted mean of the segments' medians", power=1),
    *_TORTUOSITY_QUANTITIES,
    Quantity("bifurcations", "Of arteries and of veins; crossings do not count", "count"),
    Quantity("bifurcation_angle", "The mean angle between the two daughters", "degrees"),
)
ZONE_QUANTITIES = (
    Quantity("crae_{}", "Knudtson's artery equivalent, from the six widest", power=1),
    Quantity("crve_{}", "Knudtson's vein equivalent, from the six widest", power=1),
    Quantity("avr_{}", "CRAE over CRVE", "ratio"),
    Quantity("crae_{}_se", "The standard error of CRAE", power=1),
    Quantity("crve_{}_se", "The standard error of CRVE", power=1),
    Quantity("crae_{}_few", "CRAE from fewer than six arteries, which biases it low", power=1),
    Quantity("crve_{}_few", "CRVE from fewer than six veins, which biases it low", power=1),
    Quantity("avr_{}_few", "AVR where either equivalent is from fewer than six", "ratio"),
    Quantity("artery_count_{}", "Arteries that cross the zone", "count"),
    Quantity("vein_count_{}", "Veins that cross the zone", "count"),
    Quantity(
        "zone_{}_visible", "The fraction of the zone that lies in the field of view", "fraction"
    ),
)
TOP4_QUANTITIES = (
    Quantity("crae_top4", "Knudtson's artery equivalent, from the four widest", power=1),
    Quantity("crve_top4", "Knudtson's vein equivalent, from the four widest", power=1),
    Quantity("avr_top4", "`crae_top4` over `crve_top4`", "ratio"),
    Quantity("crae_top4_se", "The standard error of `crae_top4`", power=1),
    Quantity("crve_top4_se", "The standard error of `crve_top4`", power=1),
    Quantity("width_method", "What every width was measured in: `mask` or `image`"),
)
POSTERIOR_QUANTITIES = (
    Quantity(
        "vessel_density_posterior",
        "In the posterior pole: the circle around the fovea through the disc's center",
        "fraction",
    ),
    Quantity("fractal_dimension_posterior", "The box-counting dimension in the same circle"),
)
EYE_QUANTITIES = (
    Quantity("quality", "From 0 to 1: the model's probability that the vessels can be seen"),
    Quantity("gradable", "Whether `quality` reaches the model's threshold"),
    Quantity("tree_fraction", "Vessel pixels in components spanning 20% of the field", "fraction"),
    Quantity("eye", "Laterality, `left` or `right`: from the metadata, DICOM or else the image"),
    Quantity("centring", "`disc`, `macula` or `other`: what lies near the field's center"),
    Quantity("field_diameter", "The diameter of the field of view's circle", power=1),
    Quantity("disc_x", "The disc's centroid, rightward from the first pixel's center", "pixels"),
    Quantity("disc_y", "The same, downward", "pixels"),
    Quantity("disc_diameter", "The diameter of a circle of the disc's area", power=1),
    Quantity("disc_width", "The disc's extent along x", power=1),
    Quantity("disc_height", "The disc's extent along y", power=1),
    Quantity("fovea_x", "The fovea, as `disc_x`", "pixels"),
    Quantity("fovea_y", "The fovea, as `disc_y`", "pixels"),
    Quantity("disc_fovea_distance", "From the disc's centroid to the fovea", power=1),
    Quantity("artery_temporal_angle", "At the disc, between the two arcades' arteries", "degrees"),
    Quantity("vein_temporal_angle", "The same for veins", "degrees"),
)
DISC_SHAPE_QUANTITIES = (
    Quantity("cup_disc_ratio_vertical", "`cup_height` over `disc_height`", "ratio"),
    Quantity("cup_disc_ratio_horizontal", "`cup_width` over `disc_width`", "ratio"),
    Quantity("cup_disc_ratio_area", "The cup's area over the disc's", "ratio"),
    Quantity("cup_width", "The cup's extent along x", power=1),
    Quantity("cup_height", "The cup's extent along y", power=1),
    *(
        Quantity(
            f"rim_width_{name}", f"From cup to disc margin; the {name} quadrant's mean", power=1
        )
        for name in QUADRANTS
    ),
    Quantity("disc_ovality", "Short over long axis of the ellipse of equal moments", "ratio"),
    Quantity(
        "disc_torsion",
        "The long axis against the normal of the disc-fovea axis; positive if its upper end leans "
        "toward the fovea. A nearly round disc has no meaningful torsion",
        "degrees",
    ),
    Quantity(
        "disc_fovea_angle", "Against the horizontal; positive if the fovea is lower", "degrees"
    ),
)
SCALE_QUANTITIES = (
    Quantity("microns_per_pixel", "The scale of the `_um` columns", "µm per pixel"),
    Quantity("scale_source", "`metadata`, `option`, `dicom`, `axial_length` or `disc_diameter`"),
)
SEGMENT_QUANTITIES = (
    Quantity("vessels", "The mask that it was traced in: `all`, `artery` or `vein`"),
    *(
        Quantity(f"{end}_{axis}", f"Where it {end}s", "pixels")
        for end in ("start", "end")
        for axis in "xy"
    ),
    Quantity("length", "Along its smoothed centerline", power=1),
    Quantity("width", "The median, away from junctions and ends", power=1),
    *_TORTUOSITY_QUANTITIES,
    Quantity("disc_distance", "From the disc's centroid to its midpoint", power=1),
)
REGION_MEASURES = ("density", "width", *(quantity.name for quantity in _TORTUOSITY_QUANTITIES))
REGION_QUANTITIES = (
    Quantity(
        "region",
        "A quadrant around the disc, such as `superior`, or an ETDRS subfield around the fovea: "
        "`etdrs_center`, `etdrs_inner_nasal`, `etdrs_outer_temporal` and so on",
    ),
    Quantity("vessels", "`all`, `artery` or `vein`"),
    Quantity("reason_codes", "Why cells of this row are empty"),
    Quantity("visible", "The fraction of an ETDRS subfield in the field of view", "fraction"),
    Quantity("grid_microns_per_pixel", "The scale that sized the ETDRS grid", "µm per pixel"),
    *(quantity for quantity in VESSEL_QUANTITIES if quantity.name in REGION_MEASURES),
)
VESSEL_WIDTH_QUANTITIES = (
    Quantity("vessel_class", "`artery` or `vein`"),
    Quantity("zone", "The equivalent that it was considered for: `b`, `c` or `top4`"),
    Quantity("rank", "Among the vessels of its class and zone; 1 is the widest"),
    Quantity("width", "Unrounded, so that Knudtson's formula reproduces the equivalent", power=1),
    Quantity("x", "Where it was measured, as `disc_x`", "pixels"),
    Quantity("y", "The same, as `disc_y`", "pixels"),
    Quantity("used", "Whether it went into the equivalent"),
)


def _qualify_vessel_quantities(vessel_class: str, zone: str) -> Iterator[Quantity]:
    for quantity in VESSEL_QUANTITIES:
        yield quantity._replace(name=qualify_name(quantity.name, vessel_class, zone))


IMAGE_QUANTITIES = (
    *_qualify_vessel_quantities("", ""),
    *POSTERIOR_QUANTITIES,
    *TOP4_QUANTITIES,
    *(
        quantity._replace(name=quantity.name.format(zone))
        for zone in ZONE_NAMES
        for quantity in ZONE_QUANTITIES
    ),
    *EYE_QUANTITIES,
    *DISC_SHAPE_QUANTITIES,
    *SCALE_QUANTITIES,
    *(
        quantity
        for zone in ("", *ZONE_NAMES)
        for vessel_class in ("", *VESSEL_CLASSES)
        if zone or vessel_class
        for quantity in _qualify_vessel_quantities(vessel_class, zone)
    ),
)


def convert_units(
    quantities: Sequence[Quantity],
    values: Mapping[str, CellValue],
    disc_diameter: float | None = None,
    microns_per_pixel: float | None = None,
) -> dict[str, CellValue]:
    """Return a table row with every column of `quantities`, rounded to six significant digits.

    Args:
        quantities: The row's quantities.
        values: In pixels, by the quantities' names. A missing one gives None in its columns.
        disc_diameter: In pixels; without it, the `_dd` columns are None.
        microns_per_pixel: Without it, the `_um` columns are None.
    """
    disc_diameters_per_pixel = disc_diameter and 1 / disc_diameter
    row: dict[str, CellValue] = {}
    for name, _, _, power in quantities:
        value = values.get(name)
        if not power:
            row[name] = _round_value(value)
            continue
        px_column, dd_column, um_column = _get_length_columns(name, power)
        row[px_column] = row[dd_column] = row[um_column] = None
        if isinstance(value, int | float):
            row[px_column] = _round_value(value)
            if disc_diameters_per_pixel:
                row[dd_column] = _round_value(value * disc_diameters_per_pixel**power)
            if microns_per_pixel:
                row[um_column] = _round_value(value * microns_per_pixel**power)
    row.pop("disc_diameter_dd", None)  # always 1
    return row


@cache
def _get_length_columns(name: str, power: int) -> tuple[str, ...]:
    return tuple(
        f"{name}_per_{unit}" if power < 0 else f"{name}_{unit}" for unit in ("px", "dd", "um")
    )


def _round_value(value: CellValue) -> CellValue:
    return float(f"{value:.6g}") if isinstance(value, float) else value
