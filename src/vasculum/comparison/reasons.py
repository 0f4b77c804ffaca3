"""The codes in the column `reason_codes` of `changes.csv`."""

from collections.abc import Collection
from typing import Literal, NamedTuple

type Status = Literal["ok", "flagged", "failed"]


class Reason(NamedTuple):
    """The status that a code gives its row, and its part of `message`."""

    status: Status
    message: str


# The most important first, which is their order in a row.
REASONS = {
    "not_measured": Reason("failed", "a photograph has no measurements; see measurements.csv"),
    "excluded": Reason("failed", "a grader has excluded a photograph"),
    "invalid_mask": Reason("failed", "a mask cannot be used"),
    "worker_crashed": Reason("failed", "comparing crashed twice; memory may have run out"),
    "internal_error": Reason("failed", "comparing raised an unexpected exception"),
    "not_registered": Reason(
        "failed", "the vessels do not align: the eyes differ, or too little shows in both"
    ),
    "same_photograph": Reason("flagged", "the two files have the same content"),
    "different_mask_sources": Reason(
        "flagged", "the vessel masks come from different models, which can pass for a change"
    ),
    "ungradable": Reason("flagged", "a photograph is too poor to show its vessels"),
    "few_arteries": Reason("flagged", "too few arteries are matched to give their change"),
    "few_veins": Reason("flagged", "too few veins are matched to give their change"),
    "focus_differs": Reason("flagged", "one photograph is much blurrier than the other"),
    "photograph_unreachable": Reason(
        "flagged", "a photograph has moved or changed, so only the masks are compared"
    ),
    "may_contain_text": Reason("ok", "no picture: a photograph may contain burned-in text"),
}


def describe_reasons(codes: Collection[str], detail: str = "") -> dict[str, str]:
    """Return the cells `status`, `message` and `reason_codes`; `detail` ends the message."""
    reasons = {code: reason for code, reason in REASONS.items() if code in codes}
    messages = [*(reason.message for reason in reasons.values()), detail]
    return {
        "status": next((reason.status for reason in reasons.values()), "ok"),
        "message": "; ".join(filter(None, messages)),
        "reason_codes": " ".join(reasons),
    }
