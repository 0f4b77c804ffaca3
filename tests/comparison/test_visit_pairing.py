from itertools import pairwise
from pathlib import Path

import pytest

from vasculum import UsageError
from vasculum.batch.records import InputRecord
from vasculum.comparison.pairing import find_pairs, rank_visits, read_pairs
from vasculum.comparison.reasons import REASONS
from vasculum.comparison.study_images import StudyImage
from vasculum.comparison.tables import CHANGE_COLUMNS, VESSEL_COLUMNS


def create_image(name, participant="P1", visit="1", eye="left", quality=0.9, is_excluded=False):
    cells = {"participant": participant, "visit": visit}
    return StudyImage(InputRecord(name, name), cells, eye, 500, quality, True, is_excluded, None)


def list_names(pairs):
    return [tuple(image.record.image for image in pair) for pair in pairs]


@pytest.mark.parametrize(
    "visits",
    [
        ["2", "10"],
        ["V1", "v2", "V10"],
        ["Baseline", "1 month", "6 months", "12 months"],
        ["baseline", "follow-up"],
        ["2023-12-31", "2024-02-01 00:00:00"],
        ["2024-02-01T09:00", "2024-02-01T15:30"],
    ],
)
def test_visit_order(visits):
    ranks = rank_visits(visits)
    assert all(ranks[earlier] < ranks[later] for earlier, later in pairwise(visits))


@pytest.mark.parametrize(
    "visits",
    [
        ["03/04/2024", "04/03/2024"],
        ["week 6", "year 1"],
        ["pre", "post"],
        ["baseline", "screening"],
        ["baseline", "week -2"],
        ["day -7", "day -1"],
    ],
)
def test_ambiguous_visit_order_is_refused(visits):
    with pytest.raises(UsageError, match="is not evident"):
        rank_visits(visits)


def test_first_visit_is_paired_with_the_best_photograph_of_each_later_one():
    images = [
        create_image("other_first", "P10"),
        create_image("other_second", "P10", "2"),
        create_image("third", "P2", "3"),
        create_image("first", "P2"),
        create_image("second", "P2", "2"),
        create_image("second_hazy", "P2", "2", quality=0.5),
        create_image("second_excluded", "P2", "2", quality=1, is_excluded=True),
        create_image("fellow_eye", "P2", "4", eye="right"),
        create_image("no_visit", "P2", "NA"),
    ]
    expected = [("first", "second"), ("first", "third"), ("other_first", "other_second")]
    assert list_names(find_pairs(images)) == expected


def test_single_visits_are_an_error():
    with pytest.raises(UsageError, match="No eye has two visits"):
        find_pairs([create_image("a"), create_image("b", eye="right", visit="2")])


def test_pairs_table_keeps_its_order(tmp_path):
    (path := tmp_path / "pairs.csv").write_text("Follow-up;Baseline\na;b\nb.jpg;a\n")
    pairs = read_pairs(path, [create_image("a.jpg"), create_image("b.jpg")])
    assert list_names(pairs) == [("b.jpg", "a.jpg"), ("a.jpg", "b.jpg")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("baseline,later\nb,b\n", "needs a header row"),
        ("baseline,follow_up\n", "has no rows"),
        ("baseline,follow_up\nb,c\n", "line 2: follow_up 'c' is not an image"),
        ("baseline,follow_up\nb,\n", "line 2: follow_up '' is not an image"),
        ("baseline,follow_up\na,b\n", "line 2: baseline 'a' fits 1/a.jpg and 2/a.jpg"),
    ],
)
def test_invalid_pairs_table(tmp_path, text, message):
    (path := tmp_path / "pairs.csv").write_text(text)
    with pytest.raises(UsageError, match=message):
        read_pairs(path, [create_image(name) for name in ("1/a.jpg", "2/a.jpg", "b.jpg")])


def test_manual_lists_every_column_and_reason_code():
    page = (Path(__file__).parents[2] / "docs/comparing.md").read_text(encoding="utf-8")
    names = {*REASONS, *CHANGE_COLUMNS, *VESSEL_COLUMNS}
    assert [x for x in names if f"`{x}`" not in page and not x.endswith(("_low", "_high"))] == []
