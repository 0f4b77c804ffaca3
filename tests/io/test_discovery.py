import pytest

from vasculum import UsageError
from vasculum.io.discovery import find_images


@pytest.fixture
def input_directory(tmp_path):
    names = [
        "a.JPG",
        "b.TIF",
        "x/1.jpeg",
        "y/1.ppm.gz",
        "notes.txt",
        "._a.JPG",
        ".git/c.png",
        "d.gz",
    ]
    for name in names:
        (tmp_path / "photos" / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / "photos" / name).write_text("x")
    return tmp_path / "photos"


def list_names(images):
    return [path.relative_to(images.root).as_posix() for path in images.paths]


def test_images_are_found_and_other_files_counted(input_directory):
    (input_directory / "x" / "loop").symlink_to(input_directory)
    images = find_images([input_directory, input_directory / "a.JPG"])
    assert list_names(images) == ["a.JPG", "b.TIF", "x/1.jpeg", "y/1.ppm.gz"]
    assert images.skipped_count == 3


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_list_file_is_read_as_windows_saves_it(encoding, input_directory):
    (input_directory / "45°_µ 眼.png").write_text("x")
    lines = f'x\\1.jpeg\r\n\r\n"{input_directory / "y"}" \r\n45°_µ 眼.png\r\n'
    (input_directory / "list.txt").write_bytes(lines.encode(encoding))
    assert list_names(find_images([f"@{input_directory / 'list.txt'}"])) == [
        "x/1.jpeg",
        "y/1.ppm.gz",
        "45°_µ 眼.png",
    ]


def test_invalid_inputs_are_named(input_directory):
    with pytest.raises(UsageError, match="nowhere"):
        find_images([input_directory, input_directory / "nowhere"])
    with pytest.raises(UsageError, match=r"none\.txt cannot be read"):
        find_images([f"@{input_directory}/none.txt"])
    (input_directory / "empty").mkdir()
    with pytest.raises(UsageError, match="Found no images"):
        find_images([input_directory / "empty"])


def test_name_may_start_with_tilde(input_directory, monkeypatch):
    monkeypatch.chdir(input_directory)
    (input_directory / "~scan.jpg").write_text("x")
    assert list_names(find_images(["~scan.jpg"])) == ["~scan.jpg"]


def test_dicom_without_suffix_is_found(tmp_path):
    (tmp_path / "IM0001").write_bytes(bytes(128) + b"DICM")
    (tmp_path / "IM0002").write_bytes(b"\x08\x00\x16\x00\x1c\x00\x00\x001.2.840")  # no preamble
    (tmp_path / "README").write_text("x" * 200)
    assert list_names(find_images([tmp_path])) == ["IM0001", "IM0002"]
