"""How a table's cell names an image."""

import pytest

from vasculum.datasets.name_index import NameIndex


def build_index(root, names):
    index = NameIndex()
    for name in names:
        index.add_item(name, [name], [f"{root}/{name}"])
    return index


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("LEFT\\0012", ["left/0012.jpg"]),
        ("12.0", ["left/0012.jpg"]),
        ("13,00", ["0013.jpg"]),
        ("13.5", []),
        ("13,000", []),
        ("14.0", ["14.0.jpg"]),
        ("14", []),
        ("9" * 5000, []),
        ("a.jpg", ["left/a.jpg", "right/a.jpg"]),
        ("C:\\Study\\two\\left\\0012.jpg", ["left/0012.jpg"]),
        ("c:/renamed/0013", ["0013.jpg"]),
        ("\\\\server\\share\\right\\A.JPG", ["right/a.jpg"]),
        ("/Volumes/absent/two/0013.jpg", ["0013.jpg"]),
        ("C:\\Study\\two\\right\\0012.jpg", []),
        ("C:\\Study\\a.jpg", []),
        ("other/0013.jpg", []),
    ],
    ids=lambda value: str(value)[:40],
)
def test_look_up(cell, expected):
    names = ["left/0012.jpg", "0013.jpg", "14.0.jpg", "left/a.jpg", "right/a.jpg"]
    assert build_index("/absent/two", names).look_up(cell) == expected


def test_absolute_path_of_other_visit_is_not_matched(tmp_path):
    for name in ("visit1", "visit2", "elsewhere/visit3"):
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "a.jpg").touch()
    index = build_index((tmp_path / "visit1").as_posix(), ["a.jpg"])
    assert index.look_up("C:\\Study\\visit1\\a.jpg") == ["a.jpg"]
    assert index.look_up("C:\\Study\\visit2\\a.jpg") == []
    assert index.look_up(str(tmp_path / "elsewhere/visit3/a.jpg")) == []
