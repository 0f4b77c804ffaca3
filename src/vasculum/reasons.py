"""The codes of the column `reason_codes`: why a row failed or is flagged, or a cell is empty.

Users filter on the codes, so none is ever renamed or given another meaning.
"""

import json
from collections.abc import Iterable
from typing import Self

UNCODED = "uncoded"

# Each group is in descending order of importance, which is the order in a row.
FAILURE_CODES = {
    "unreadable_image": "The file cannot be read or decoded",
    "invalid_mask": "A supplied or edited mask is unreadable, or does not fit the photograph",
    "out_of_memory": "The worker ran out of memory",
    "worker_crashed": "The worker process died twice on this photograph",
    "internal_error": "An unexpected exception; please report it",
    "file_changed": "The file was replaced, or changed during the run",
    "file_missing": "The file is gone, and another row has the same photograph",
    "output_not_written": "An output file cannot be written, or a file of yours is at its path",
    "not_measured": "The masks changed after the last `measure`",
    "damaged_result": "The stored measurements are damaged",
}
FLAG_CODES = {
    "blank_image": "The image is blank",
    "image_too_small": "The field of view is too small to show vessels",
    "not_fundus": "The image does not look like a fundus photograph",
    "several_fields": "The image has several fields of view",
    "oval_field": "The image is stretched, so lengths and angles are distorted",
    "no_vessel_tree": "The vessel mask has hardly any connected tree",
    "ungradable": "`quality` is below the model's threshold",
    "image_rotated": "The fovea lies well above the disc, so the image may be upside down",
    "laterality_conflict": "The metadata, the DICOM header and the image disagree about the eye",
    "disc_ragged": "The disc's outline has concavities",
    "disc_not_round": "`disc_ovality` is below 0.5",
    "disc_size_unusual": "The disc's diameter is outside 0.55 to 1.75 times its camera's median",
    "disc_fovea_distance": "`disc_fovea_distance_dd` is outside 1.5 to 4.5",
    "tree_fragmented": "`tree_fraction` is below 0.7",
    "avr_high": "`avr_top4` or `avr_b` is above 0.95, so arteries and veins may be confused",
    "scale_rejected": "The scale is implausible, so the `_um` columns are empty",
    "metadata_damaged": "The stored metadata is damaged",
    "metadata_outdated": "The metadata row was first given for another photograph at this path",
    "edit_outdated": "A mask was edited on an earlier version of the photograph",
    "edit_kept": "An edited file was kept in place of the new output",
}
NOTE_CODES = {
    "duplicate": "An earlier row, named in `duplicate_of`, has the same photograph",
    "no_disc": "No disc was found, which empties every column that depends on it",
    "disc_hidden": "Most of the disc is outside the field of view, with the same effect",
    "disc_truncated": "The field's edge cuts the disc, so its extents and shape are empty",
    "no_fovea": "No fovea was found, which empties every column that depends on it",
    "no_cup": "No cup was found, so the cup-to-disc ratios and rim widths are empty",
    "no_vessel_classes": "No vessel is known to be an artery or a vein",
    "no_top4_artery": "Too few arteries for `crae_top4`",
    "no_top4_vein": "Too few veins for `crve_top4`",
    "top4_truncated": "Too little of the disc's surroundings is in view for the `top4` columns",
    "zone_outside": "A zone lies outside the field of view",
    "zone_truncated": "Too little of a zone is in view for its six-vessel equivalents",
    "few_arteries_b": "Fewer than six arteries cross zone B",
    "few_veins_b": "Fewer than six veins cross zone B",
    "few_arteries_c": "Fewer than six arteries cross zone C",
    "few_veins_c": "Fewer than six veins cross zone C",
    "posterior_truncated": "Too little of the posterior pole is in view for its columns",
    "too_few_vessels": "A region has too few vessels for a width, tortuosity or fractal dimension",
    "no_bifurcation": "A region has no bifurcation, so its `bifurcation_angle` is empty",
    "no_temporal_artery": "No upper and lower temporal artery, for `artery_temporal_angle`",
    "no_temporal_vein": "No upper and lower temporal vein, for `vein_temporal_angle`",
    "supplied_mask": "A mask came from `--masks`",
    "edited_mask": "A mask was edited in the result directory",
    "edited_fovea": "A grader placed the fovea",
    "omitted_vessels": "A grader left vessels out of the equivalents",
    "overlay_hidden": "The overlay omits the photograph, which may contain burned-in text",
    "no_scale": "No scale was given, so the `_um` columns are empty",
    UNCODED: "Version 0.1 stored the row without codes; see `message`",
}
REASON_CODES = FAILURE_CODES | FLAG_CODES | NOTE_CODES
_RANKS = {code: rank for rank, code in enumerate(REASON_CODES)}


class Reason(str):
    """A part of a row's `message`, which carries its code.

    Args:
        code: A key of `REASON_CODES`. The result of `join_reasons` has several, space-separated.
        text: The prose. It is empty if the code is too common to be worth a sentence.

    Raises:
        ValueError: If `code` is not registered.
    """

    code: str

    def __new__(cls, code: str, text: str = "") -> Self:
        if not all(each in _RANKS for each in code.split()):
            raise ValueError(f"code {code!r} is not in REASON_CODES")
        reason = super().__new__(cls, text)
        reason.code = code
        return reason

    def __reduce__(self) -> tuple[type[Self], tuple[str, str]]:
        return type(self), (self.code, str(self))


def get_code(reason: str) -> str:
    """Return the code of a `Reason`; that of plain text, as version 0.1 stored, is `UNCODED`."""
    if isinstance(reason, Reason):
        return reason.code
    return UNCODED if reason else ""


def join_reasons(*groups: Iterable[str]) -> Reason:
    """Return the reasons of `groups` as one: group by group, and by importance within each."""
    reasons = [reason for group in groups for reason in sorted(group, key=_get_rank)]
    codes = dict.fromkeys(code for reason in reasons for code in get_code(reason).split())
    return Reason(" ".join(codes), "; ".join(filter(None, reasons)))


def replace_text(reason: str, text: str) -> Reason:
    """Return `text` with the code of `reason`."""
    return Reason(get_code(reason), text)


def serialize_reason(reason: str) -> str:
    """Return the stored form of `reason`, which is empty if it has neither a code nor a text."""
    code = get_code(reason)
    return json.dumps([code, reason]) if code else ""


def parse_reason(stored: str) -> str:
    """Invert `serialize_reason`. The plain text of version 0.1 is returned as it is."""
    try:
        return Reason(*json.loads(stored)) if stored.startswith('["') else stored
    except ValueError, TypeError:
        return stored


def _get_rank(reason: str) -> int:
    return _RANKS.get(get_code(reason).partition(" ")[0], 0)
