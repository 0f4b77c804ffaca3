"""The rows of `changes.csv` and `vessels.csv`."""

from collections.abc import Iterable, Iterator

from vasculum.comparison.pair_store import PairStore, get_picture_path
from vasculum.comparison.pairing import Pair
from vasculum.comparison.reasons import describe_reasons
from vasculum.comparison.records import PairResult, Row

CHANGE_COLUMNS = (
    *("baseline", "follow_up", "status", "message", "reason_codes"),
    *("participant", "eye", "baseline_visit", "follow_up_visit"),
    *(
        f"{name}_change_{suffix}"
        for name in ("artery_caliber", "vein_caliber", "avr")
        for suffix in ("percent", "low", "high")
    ),
    *("artery_count", "vein_count", "registration_error_percent", "shared_area_percent"),
    *("magnification", "rotation_degrees", "focus_correction_percent", "picture"),
)
VESSEL_COLUMNS = (
    *("baseline", "follow_up", "vessels", "baseline_x", "baseline_y", "follow_up_x", "follow_up_y"),
    *("length_px", "baseline_width_px", "follow_up_width_px", "width_change_percent"),
)


def list_obstacles(pair: Pair) -> list[str]:
    """Return the reason codes that keep `pair` from being compared at all."""
    conditions = {
        "not_measured": not all(image.fov_diameter for image in pair),
        "excluded": any(image.is_excluded for image in pair),
    }
    return [code for code, applies in conditions.items() if applies]


def build_change_row(pair: Pair, store: PairStore) -> Row:
    """Return the pair's row, with a key for each of `CHANGE_COLUMNS`."""
    result, (baseline, follow_up) = _get_result(pair, store), pair
    cells = describe_reasons([*result.reason_codes, *_list_warnings(pair)], result.detail)
    metadata = {
        "participant": baseline.cells.get("participant") or None,
        "eye": baseline.laterality or None,
        "baseline_visit": baseline.cells.get("visit") or None,
        "follow_up_visit": follow_up.cells.get("visit") or None,
        "picture": get_picture_path(pair)
        if result.has_picture and store.has_picture(pair)
        else None,
    }
    return dict.fromkeys(CHANGE_COLUMNS) | _get_names(pair) | cells | metadata | result.values


def iter_vessel_rows(pairs: Iterable[Pair], store: PairStore) -> Iterator[Row]:
    """Yield the rows of each pair's matched vessels."""
    for pair in pairs:
        yield from (_get_names(pair) | vessel for vessel in _get_result(pair, store).vessels)


def _get_result(pair: Pair, store: PairStore) -> PairResult:
    codes = list_obstacles(pair)
    return PairResult(reason_codes=codes) if codes else store.read_result(pair)


def _get_names(pair: Pair) -> Row:
    return {"baseline": pair.baseline.record.image, "follow_up": pair.follow_up.record.image}


def _list_warnings(pair: Pair) -> list[str]:
    origins = [image.vessel_origin for image in pair]
    # An edit corrects a few vessels of its model's mask, so it is no other source.
    sources = {
        origin.version if origin.kind == "predicted" else origin.kind
        for origin in origins
        if origin and origin.kind != "edited"
    }
    conditions = {
        "same_photograph": pair.baseline.record.sha256 == pair.follow_up.record.sha256 != "",
        "different_mask_sources": len(sources) > 1,
        "ungradable": not all(image.is_gradable for image in pair),
    }
    return [code for code, applies in conditions.items() if applies]
