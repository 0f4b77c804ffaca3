"""The rules that choose a photograph for each eye, and an eye for each participant."""

import pytest
from summary_helpers import select_cells

from vasculum import UsageError


@pytest.mark.parametrize(
    ("photograph_rule", "eye_rule", "expected"),
    [
        ("best", "right", ("right", "r2.jpg", 1, 0.12)),
        ("best", "left", ("left", "l.jpg", 1, 0.2)),
        ("best", "best", ("left", "l.jpg", 1, 0.2)),
        ("best", "mean", ("both", "l.jpg | r2.jpg", 2, 0.16)),
        ("mean", "right", ("right", "r1.jpg | r2.jpg | r3.jpg", 3, 0.11)),
        ("mean", "mean", ("both", "l.jpg | r1.jpg | r2.jpg | r3.jpg", 4, 0.155)),
    ],
)
def test_rules_give_known_values(add, summarize, photograph_rule, eye_rule, expected):
    add("r1.jpg", "a", quality=0.7, crae=10.0)
    add("r2.jpg", "a", quality=0.8, crae=12.0)
    add("r3.jpg", "a", quality=0.6, crae=None)
    add("l.jpg", "a", "left", quality=0.9, crae=20.0)
    add("only.jpg", "b", "left", crae=30.0)
    summary = summarize(photograph_rule=photograph_rule, eye_rule=eye_rule)
    rows = select_cells(summary, "participants", "eye", "image", "photograph_count", "crae_b_dd")
    assert rows == [expected, ("left", "only.jpg", 1, 0.3)]
    assert len(summary.tables["eyes"]) == 3
    assert f"`--eye-rule`: {eye_rule}" in summary.methods


@pytest.mark.parametrize("eye_rule", ["right", "best"])
def test_participant_has_same_eye_at_every_visit(add, summarize, eye_rule):
    add("a1r.jpg", "a", Visit="1")
    add("a1l.jpg", "a", "left", quality=0.6, Visit="1")
    add("a2l.jpg", "a", "left", quality=0.6, Visit="2")
    add("b1r.jpg", "b", Visit="1")
    add("b2l.jpg", "b", "left", Visit="2")
    add("c.jpg", "c", Visit="")
    rows = select_cells(summarize(eye_rule=eye_rule), "participants", "participant", "Visit", "eye")
    assert rows == [("a", "1", "left"), ("a", "2", "left"), ("b", "1", "right")]


def test_metadata_is_kept_where_photographs_agree(add, summarize):
    add("r.jpg", "a", age="61", camera="Canon", site="", photograph_count="x")
    add("l.jpg", "a", "left", age="61", camera="Zeiss", site="north", photograph_count="x")
    columns = ("age", "camera", "site", "photograph_count", "metadata_photograph_count")
    rows = select_cells(summarize(eye_rule="mean"), "participants", *columns)
    assert rows == [("61", None, "north", 2, "x")]


def test_micrometer_columns_need_scale(add, summarize):
    add("a.jpg", "a")
    assert "crae_b_um" not in summarize().tables["eyes"].column_names
    add("b.jpg", "b", scale=15.0)
    assert select_cells(summarize(), "eyes", "crae_b_um") == [(None,), (150,)]


def test_incomparable_photographs_are_reported(add, summarize, caplog):
    add("a.jpg", "012")
    add("b.jpg", "12", centering="disc", model_version="ba9876543210")
    summary = summarize()
    assert select_cells(summary, "participants", "participant") == [("012",), ("12",)]
    assert "both '012' and '12'" in caplog.text
    assert "mix disc-centered and macula-centered" in caplog.text
    assert "different models" in caplog.text
    assert "ba9876543210" in summary.methods


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"participant_column": "sight"}, "no column 'sight'.*one of: participant, site"),
        ({"visit_column": "wave"}, "no column 'wave'.*--visit-column"),
        ({"visit_column": "participant"}, "are both 'participant'"),
        ({"eye_rule": "worst"}, "Invalid --eye-rule 'worst'"),
        ({"photograph_rule": "first"}, "Invalid --photograph-rule 'first'"),
        ({"centering": "fovea"}, "Invalid --centering 'fovea'"),
        ({"min_quality": float("nan")}, "between 0 and 1, not nan"),
    ],
)
def test_invalid_option_writes_nothing(add, summarize, directory, options, expected):
    add("a.jpg", "a", site="north")
    with pytest.raises(UsageError, match=expected):
        summarize(**options)
    assert not (directory / "summary").exists()
