"""Write the tables of docs/columns.md from `vasculum.morphometry.schema`."""

from collections.abc import Sequence

from generated import update_page

from vasculum import reasons
from vasculum.morphometry import schema

SECTIONS = {
    "Vessels\n\nThese describe all vessels in the field of view. The prefixes `artery_` and\n"
    "`vein_` select one class (`artery_density`), and `_b` or `_c` before the unit a zone "
    "(`vein_width_b_px`).": [
        quantity._replace(name=schema.qualify_name(quantity.name, "", ""))
        for quantity in schema.VESSEL_QUANTITIES
    ],
    "The posterior pole": schema.POSTERIOR_QUANTITIES,
    "Caliber\n\nEach also exists for zone C, with `_c` in place of `_b`.": schema.ZONE_QUANTITIES,
    "Caliber from four vessels": schema.TOP4_QUANTITIES,
    "The eye and the photograph": [*schema.EYE_QUANTITIES, *schema.SCALE_QUANTITIES],
    "The optic nerve head": schema.DISC_SHAPE_QUANTITIES,
    "`regions.csv`": schema.REGION_QUANTITIES,
    "`segments.csv`": schema.SEGMENT_QUANTITIES,
    "`vessel_widths.csv`": schema.VESSEL_WIDTH_QUANTITIES,
}


def format_table(quantities: Sequence[schema.Quantity]) -> str:
    """Return a Markdown table with a row for each of `quantities`."""
    lines = ["| Column | Meaning | Unit |", "|---|---|---|"]
    for quantity in quantities:
        first, *others = schema.convert_units(
            [quantity._replace(name=quantity.name.format("b"))], {}
        )
        names = [first, *("_" + name.rpartition("_")[2] for name in others)]
        unit = {0: quantity.unit, 1: "length", -1: "1 / length"}[quantity.power]
        lines.append(
            f"| {', '.join(f'`{name}`' for name in names)} | {quantity.meaning} | {unit} |"
        )
    return "\n".join(lines)


def format_reason_codes() -> str:
    """Return a Markdown table of every code, with the status that it gives a row."""
    groups = {
        "`failed`": reasons.FAILURE_CODES,
        "`flagged`": reasons.FLAG_CODES,
        "": reasons.NOTE_CODES,
    }
    rows = [
        f"| `{code}` | {status} | {meaning} |"
        for status, codes in groups.items()
        for code, meaning in codes.items()
    ]
    return "\n".join(["| Code | Status | Meaning |", "|---|---|---|", *rows])


if __name__ == "__main__":
    sections = [f"## {title}\n\n{format_table(each)}" for title, each in SECTIONS.items()]
    sections.append(f"## Reason codes\n\n{format_reason_codes()}")
    update_page("columns.md", "\n\n".join(sections) + "\n")
