"""Which photographs are excluded, how the flow counts them, and how they differ from the kept."""

import re
from xml.etree import ElementTree

import pytest
from summary_helpers import get_exclusions, read_summary_files, select_cells

from vasculum import UsageError
from vasculum.batch.fingerprints import compute_fingerprint

REMOVED_COLUMNS = ("photographs_removed", "eyes_removed", "participants_removed")


def test_flow_counts_each_photograph_at_first_step(add, summarize, tmp_path):
    add("a1.jpg", "a")
    add("a2.jpg", "a", quality=0.8)
    add("a3.jpg", "a", "left")
    add("a4.jpg", "a", content="a1.jpg")
    add("b1.jpg", "b", state="failed", Eye="OD")
    add("b2.jpg", "b", state="unmeasured")
    add("c1.jpg", "c", quality=0.1, verdict="excluded")
    add("c2.jpg", "c", "left", state="flagged")
    add("d1.jpg", "d", verdict="excluded")
    add("d2.jpg", "d", "left")
    add("e1.jpg", "e")
    add("f1.jpg", "f", None)
    add("g1.jpg", "NA")
    add("h1.jpg", "", state="renamed")
    (path := tmp_path / "exclusions.csv").write_text("image,exclude\ne1.jpg,1\nd1.jpg,1\nd2.jpg,0")
    summary = summarize(exclude=path)
    assert select_cells(summary, "flow", "step", *REMOVED_COLUMNS) == [
        ("all", 0, 0, 0),
        ("failed", 2, 1, 1),
        ("unidentified", 1, 0, 0),
        ("misfiled", 0, 0, 0),
        ("duplicate", 1, 0, 0),
        ("ungradable", 1, 1, 0),
        ("flagged", 1, 1, 1),
        ("reviewed", 1, 1, 0),
        ("listed", 1, 1, 1),
        ("unknown_eye", 1, 0, 1),
        ("other_photograph", 1, 0, 0),
        ("other_eye", 1, 1, 0),
    ]
    remaining = select_cells(summary, "flow", "photographs", "eyes", "participants")
    assert [remaining[0], remaining[-3], remaining[-1]] == [(13, 8, 6), (4, 3, 2), (2, 2, 2)]
    assert select_cells(summary, "participants", "image") == [("a1.jpg",), ("d2.jpg",)]
    assert "Of 13 photographs of 6 participants, we excluded, in this order, 2 " in summary.methods
    assert "which left 4 photographs of 3 eyes of 2 participants." in summary.methods
    assert re.search(r"`disc_ragged` +\| +1 \|", summary.methods)
    texts = [each.text for each in ElementTree.fromstring(summary.flow_diagram).findall("{*}text")]
    boxes = dict(zip(texts[::2], texts[1::2], strict=True))
    assert len(boxes) == 13
    assert boxes["Excluded: not measured"] == "2 photographs, 1 eye, 1 participant"
    assert boxes["Analyzed"] == "2 photographs, 2 eyes, 2 participants"


@pytest.mark.parametrize(
    ("participant", "options"),
    [
        ("b", {}),
        ("b", {"verdict": "excluded"}),
        ("b", {"state": "failed"}),
        ("a", {"visit": "2"}),
        ("a", {"Eye": "OS"}),
    ],
)
def test_misfiled_photograph_counts_for_nobody(add, summarize, caplog, participant, options):
    cells = {"visit": "1", "Eye": "OD"}
    add("a.jpg", "a", **cells)
    add("b.jpg", participant, content="a.jpg", **cells | options)
    summary = summarize(keep_flagged=True)
    assert get_exclusions(summary)["a.jpg"] == "misfiled"
    assert len(summary.tables["eyes"]) == 0
    assert "a.jpg and b.jpg" in caplog.text


@pytest.mark.parametrize(
    ("participant", "verdict", "expected"),
    [("", None, "unidentified"), ("a", "excluded", "duplicate")],
)
def test_copy_replaces_excluded_original(add, summarize, participant, verdict, expected):
    add("a.jpg", participant, verdict=verdict)
    add("b.jpg", "a", content="a.jpg")
    assert get_exclusions(summarize()) == {"a.jpg": expected, "b.jpg": None}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "ade"),
        ({"keep_flagged": True}, "abdef"),
        ({"min_quality": 0.95}, "d"),
        ({"min_quality": 0.2}, "acde"),
        ({"centering": "disc"}, "e"),
    ],
)
def test_options_and_acceptance_change_exclusions(add, summarize, options, expected):
    add("a.jpg", "a")
    add("b.jpg", "b", state="flagged")
    add("c.jpg", "c", quality=0.3)
    add("d.jpg", "d", quality=0.3, state="flagged", verdict="accepted")
    add("e.jpg", "e", centering="disc")
    add("f.jpg", "f", state="uncoded")
    assert "".join(row["participant"] for row in summarize(**options).tables["eyes"]) == expected


def test_resaved_copies_are_linked_through_duplicate_of(add, summarize, retina):
    fov_mask = retina[..., 0] > 20
    first, second = (compute_fingerprint(rgb, fov_mask) for rgb in (retina, retina[::-1].copy()))
    add("=a.jpg", "a", fingerprint=first)
    add("b1.jpg", "a", content="b")
    add("b2.jpg", "b", content="b", fingerprint=first)
    add("c1.jpg", "c", fingerprint=second)
    add("c2.jpg", "c", fingerprint=second)
    expected = ["misfiled", "misfiled", "misfiled", None, "duplicate"]
    assert list(get_exclusions(summarize()).values()) == expected


def test_exclusion_table_accepts_escaped_and_short_names(add, summarize, tmp_path):
    for image in ("=a.jpg", "site/é.jpg", "c.jpg"):
        add(image, image)
    (first := tmp_path / "a.csv").write_text('\ufeffimage,exclude\r\n"\'=a.jpg",1\r\n', "utf-8")
    (second := tmp_path / "b.csv").write_text("filename;reason\né;blurred\n", "utf-8")
    (empty := tmp_path / "c.csv").write_text("image,exclude\r\n")
    expected = {"=a.jpg": "listed", "site/é.jpg": "listed", "c.jpg": None}
    assert get_exclusions(summarize(exclude=[first, second, empty])) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("image,exclude\nz.jpg,1\n", "line 2: 'z.jpg' is not in the column image"),
        ("image,exclude\na.jpg,1\n", "fits x/a.jpg and y/a.jpg"),
        ("image,exclude\nx/a.jpg,maybe\n", "has exclude 'maybe'"),
        ("participant\na\n", "needs a header row with the columns image"),
    ],
)
def test_invalid_exclusion_table_keeps_summary(add, summarize, directory, tmp_path, text, expected):
    add("x/a.jpg", "a")
    add("y/a.jpg", "b")
    summarize()
    files = read_summary_files(directory)
    (path := tmp_path / "exclusions.csv").write_text(text)
    with pytest.raises(UsageError, match=expected):
        summarize(exclude=path)
    assert read_summary_files(directory) == files


def test_balance_has_known_statistics(add, summarize):
    for index, age in enumerate(["40", "50", "60", "70,0", "80", "90", "NA"]):
        quality, sex = 0.1 if 3 <= index < 6 else 0.9, "FMMFFMM"[index]
        add(f"{index}.jpg", str(index), quality=quality, age=age, sex=sex, code=f"0{index}")
    add("second.jpg", "0", quality=0.8, age="40", sex="F", code="00")
    rows = {tuple(row[:4]): row[4:] for row in summarize().tables["balance"].rows}
    assert rows["participants", "age", "mean", None] == (3, 50, 10, 3, 80, 10, 3)
    assert rows["participants", "age", "missing", None][:2] == (4, 0.25)
    assert rows["participants", "sex", "category", "F"] == (
        *(4, 0.25, None, 3, 0.666667, None),
        pytest.approx((5 / 12) / ((3 / 16 + 2 / 9) / 2) ** 0.5, rel=1e-5),
    )
    assert rows["photographs", "age", "mean", None][:2] == (4, 47.5)  # unused is not excluded
    assert ("participants", "code", "category", "03") in rows


def test_balance_warns_only_of_biased_columns(add, summarize, caplog):
    for index in range(24):
        quality, camera = (0.1, "old") if index < 8 else (0.9, "new")
        add(
            f"{index}.jpg",
            str(index),
            quality=quality,
            camera=camera,
            sex="FM"[index % 2],
            note=f"n{index}",
        )
    summary = summarize()
    assert "The excluded differ from the kept in camera, which" in caplog.text
    statistics = select_cells(summary, "balance", "unit", "column", "statistic")
    assert statistics.count(("participants", "note", "category")) == 20
    assert ("participants", "note", "other") in statistics
