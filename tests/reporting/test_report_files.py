"""What `report` writes, keeps, removes and refuses."""

import errno
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import load_image, save_image
from PIL import Image

import vasculum
from vasculum import UsageError
from vasculum.errors import ImageError
from vasculum.reporting import builder, previews, subsampling
from vasculum.reporting.manifest import PreviewRecord
from vasculum.reporting.previews import PreviewWriter
from vasculum.reporting.view_data import PreviewJob
from vasculum.utils.filesystem import hash_file

V1_ID = "0123456789abcdef0123456789abcdef"


@pytest.fixture(scope="module")
def source_directory(tmp_path_factory, retina, quick_model):
    """Photographs beside their results. `cropped.png` has a name and no surround to mask."""
    root = tmp_path_factory.mktemp("owner")
    cropped = retina[150:450, 150:450].copy()
    cv2.putText(cropped, "DOE, J.", (5, 30), 0, 0.8, (255, 255, 255), 2)
    save_image(root / "photos/cropped.png", cropped)
    save_image(root / "photos/round.png", retina)
    (root / "photos/broken.png").write_text("not an image")
    vasculum.segment(root / "photos", root / "segmented", model=quick_model, workers=1)
    shutil.copytree(root / "segmented", root / "pristine")
    return root


@pytest.fixture
def result_directory(source_directory):
    """The results as `segment` left them, at their original path."""
    shutil.rmtree(source_directory / "segmented")
    return shutil.copytree(source_directory / "pristine", source_directory / "segmented")


@pytest.fixture
def hide_photographs(source_directory):
    """Return a function that moves the photographs out of reach until the test ends."""
    photos, hidden = source_directory / "photos", source_directory / "hidden"
    yield lambda: photos.rename(hidden)
    if hidden.exists():
        hidden.rename(photos)


def list_previews(result_directory):
    return sorted(path.name for path in result_directory.glob("report/photographs/*"))


def has_red_pixels(path):
    """Return whether a thumbnail shows any retina, rather than cyan vessels on black."""
    rgb = load_image(path).astype(int)
    return (rgb[..., 0] - rgb[..., 2]).max() > 100


def read_report_id(result_directory):
    return json.loads((result_directory / "report/manifest.json").read_text())["id"]


def write_v1_report(result_directory, photo_directory):
    """Write previews and a manifest as version 1 did, which showed every photograph."""
    records = {"broken.png": {}}
    for name in ("cropped", "round"):
        rgb = load_image(photo_directory / f"{name}.png")
        for kind in ("photographs", "thumbnails"):
            save_image(result_directory / "report" / kind / f"{name}.jpg", rgb, quality=88)
        sha256 = hash_file(photo_directory / f"{name}.png")
        record = {"source": sha256, "side": 1280, "size": rgb.shape[1::-1], "name": name}
        records[f"{name}.png"] = record | {"layers": {}, "masks": [1280]}
    manifest = json.dumps({"id": V1_ID, "records": records})
    (result_directory / "report/manifest.json").write_text(manifest)


def test_photograph_with_possible_text_needs_show_unmasked(result_directory, hide_photographs):
    thumbnail_path = result_directory / "report/thumbnails/cropped.jpg"
    vasculum.report(result_directory)
    assert list_previews(result_directory) == ["round.jpg"]
    assert not has_red_pixels(thumbnail_path)
    assert load_image(result_directory / "report/vessels/cropped.png").shape == (300, 300, 4)

    vasculum.report(result_directory, show_unmasked=True)
    assert list_previews(result_directory) == ["cropped.jpg", "round.jpg"]
    assert has_red_pixels(thumbnail_path)

    hide_photographs()
    vasculum.report(result_directory)
    assert list_previews(result_directory) == ["round.jpg"]
    assert not has_red_pixels(thumbnail_path)


@pytest.mark.parametrize("are_photographs_present", [True, False])
def test_v1_previews_with_possible_text_are_removed(
    result_directory, source_directory, hide_photographs, are_photographs_present
):
    write_v1_report(result_directory, source_directory / "photos")
    if not are_photographs_present:
        hide_photographs()
    page_path = vasculum.report(result_directory)
    assert list_previews(result_directory) == ["round.jpg"]
    assert not has_red_pixels(result_directory / "report/thumbnails/cropped.jpg")
    assert has_red_pixels(result_directory / "report/thumbnails/round.jpg")
    assert V1_ID in page_path.read_text()
    manifest = json.loads((result_directory / "report/manifest.json").read_text())
    assert [record["was_in_v1_report"] for record in manifest["records"].values()] == [True, True]


@pytest.mark.parametrize(
    ("image", "is_kept"), [("a.png", True), ("a.DCM", False), ("IM0001", False)]
)
def test_v1_preview_of_missing_dicom_is_removed(image, is_kept, retina, tmp_path):
    preview_path = save_image(tmp_path / "photographs/a.jpg", retina)
    job, record = PreviewJob(image, "a", None, "", {}), PreviewRecord(preview_size=1280)
    PreviewWriter(tmp_path, 1280).update_files((job, record))
    assert preview_path.exists() == is_kept


def test_header_that_declares_text_withholds_preview(result_directory, monkeypatch):
    read_image = previews.read_image

    def read_annotated_image(path, max_size):
        decoded = read_image(path, max_size=max_size)
        return decoded._replace(metadata=replace(decoded.metadata, has_burned_in_text=True))

    monkeypatch.setattr(previews, "read_image", read_annotated_image)
    vasculum.report(result_directory)
    assert list_previews(result_directory) == []


def test_replaced_photograph_loses_preview_and_v1_marks(retina, tmp_path):
    writer, path = PreviewWriter(tmp_path, 1280), save_image(tmp_path / "a.png", retina)
    job = PreviewJob("a.png", "a", path, hash_file(path), {})
    v1_record = PreviewRecord(was_in_v1_report=True)
    record = writer.update_files((job, writer.validate_record(job, v1_record)))
    assert (record.preview_size, record.was_in_v1_report) == (1280, True)
    job = job._replace(source_sha256="that of a file which is no longer at the path")
    record = writer.update_files((job, writer.validate_record(job, record)))
    assert (record.preview_size, record.was_in_v1_report) == (None, False)
    assert list(tmp_path.glob("photographs/*")) == []


def test_only_changed_images_are_redrawn(result_directory):
    def read_modification_times():
        paths = [*result_directory.glob("report/*/*.jpg"), *result_directory.glob("report/*/*.png")]
        return {f"{path.parent.name}/{path.name}": path.stat().st_mtime_ns for path in paths}

    vasculum.report(result_directory)
    before = read_modification_times()
    save_image(result_directory / "vessels/round.png", np.eye(600, dtype=bool))
    vasculum.report(result_directory)
    changed = {name for name, _ in read_modification_times().items() - before.items()}
    assert changed == {"vessels/round.png", "thumbnails/round.jpg"}


def test_cup_mask_becomes_outlined_layer(tmp_path):
    cup = cv2.circle(np.zeros((600, 600), np.uint8), (100, 300), 20, 255, cv2.FILLED)
    job = PreviewJob("a.png", "a", None, "", {"cup": save_image(tmp_path / "a.png", cup)})
    PreviewWriter(tmp_path / "report", 1280).update_files((job, PreviewRecord()))
    alpha = load_image(tmp_path / "report/cup/a.png")[..., 3]
    assert (alpha[300, 100], alpha[300, 120]) == (0, 255)


def test_files_of_removed_images_are_deleted(result_directory):
    vasculum.report(result_directory)
    save_image(result_directory / "report/photographs/Doe/left.jpg", np.zeros((1, 1), np.uint8))
    (result_directory / "vessels/round.png").unlink()
    vasculum.report(result_directory)
    assert list(result_directory.glob("report/**/Doe")) == []
    assert list(result_directory.glob("report/**/round.*")) == []


def test_no_file_holds_owners_path(result_directory, source_directory):
    paths = [vasculum.report(result_directory), *result_directory.glob("report/**/*.*")]
    for name in (source_directory.name, result_directory.name, source_directory.parent.name):
        assert [path for path in paths if name.encode() in path.read_bytes()] == []


@pytest.mark.parametrize("successful_write_count", [0, 1, 3, 8])
def test_report_resumes_after_full_disk(result_directory, monkeypatch, successful_write_count):
    write_bytes, remaining_writes = Path.write_bytes, iter(range(successful_write_count))

    def write_until_full(path, content):
        if next(remaining_writes, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write_bytes(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", write_until_full)
        with pytest.raises(OSError, match="No space"):
            vasculum.report(result_directory, workers=1)
    assert vasculum.report(result_directory).is_file()
    assert list_previews(result_directory) == ["round.jpg"]


@pytest.mark.parametrize(
    "content", ["", "[]", '{"records": 1}', '{"format_version": 2, "id": "a", "records": {"a": 1}}']
)
def test_damaged_manifest_keeps_report_id(result_directory, content):
    vasculum.report(result_directory)
    report_id = read_report_id(result_directory)
    (result_directory / "report/manifest.json").write_text(content)
    vasculum.report(result_directory)
    assert read_report_id(result_directory) == report_id


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("index.html", "mine", "not written by"),
        ("report/draft.txt", "mine", "not written by"),
        ("report/manifest.json", '{"format_version": 99}', "format version 99"),
    ],
)
def test_foreign_file_is_refused_and_kept(result_directory, name, content, message):
    path = result_directory / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(content)
    with pytest.raises(UsageError, match=message):
        vasculum.report(result_directory)
    assert path.read_text() == content


def test_invalid_arguments_are_refused(tmp_path):
    with pytest.raises(UsageError, match="holds no results"):
        vasculum.report(tmp_path)
    with pytest.raises(UsageError, match="--workers"):
        vasculum.report(tmp_path, workers=0)


def test_processes_write_same_files_as_threads(result_directory, monkeypatch):
    def write_and_read_report():
        vasculum.report(result_directory, workers=1)
        contents = {path: path.read_bytes() for path in result_directory.glob("report/*/*.*")}
        shutil.rmtree(result_directory / "report")
        return contents

    expected = write_and_read_report()
    monkeypatch.setattr(builder, "_MIN_ITEMS_PER_PROCESS", 1)
    monkeypatch.setattr(builder, "open_thread_executor", None)
    assert write_and_read_report() == expected


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA"])
def test_subsampled_png_equals_strided_pixels(mode, retina, tmp_path, monkeypatch):
    monkeypatch.setattr(subsampling, "_MAX_PIXEL_COUNT", 40_000)
    monkeypatch.setattr(subsampling, "_STRIP_ROW_COUNT", 16)
    image = Image.fromarray(retina[:577]).convert(mode)
    image.save(tmp_path / "mask.png")
    expected = np.array(image.convert("L" if mode in ("1", "L", "LA") else "RGB"))[1::3, 1::3]
    pixels, size = subsampling.read_subsampled_pixels(tmp_path / "mask.png", min_size=100)
    assert size == (600, 577)
    assert np.array_equal(pixels, expected)


def test_truncated_large_png_is_refused(retina, tmp_path, monkeypatch):
    monkeypatch.setattr(subsampling, "_MAX_PIXEL_COUNT", 40_000)
    path = save_image(tmp_path / "mask.png", retina)
    path.write_bytes(path.read_bytes()[:100_000])
    with pytest.raises(ImageError, match="cannot be decoded"):
        subsampling.read_subsampled_pixels(path, min_size=100)


@pytest.mark.full
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_preview_of_100_megapixels_takes_under_300_megabytes(retina, tmp_path):
    rgb = cv2.resize(retina, (10_000, 10_000))
    cv2.imwrite(str(tmp_path / "a.jpg"), rgb[..., ::-1])
    rgb[:] = 0
    rgb[4000:4050], rgb[6000:6050] = (255, 0, 0), (0, 0, 255)
    cv2.imwrite(str(tmp_path / "arteries-veins.png"), rgb)
    cv2.imwrite(str(tmp_path / "vessels.png"), rgb.max(axis=2))
    script = (
        "import re\n"
        "from pathlib import Path\n"
        "from vasculum.reporting.builder import PreviewRecord, PreviewWriter, view_data\n"
        "masks = {name: Path(f'{name}.png') for name in ('vessels', 'arteries-veins')}\n"
        "job = view_data.PreviewJob('a.jpg', 'a', Path('a.jpg'), '', masks)\n"
        "record = PreviewWriter(Path('report'), 1280).update_files((job, PreviewRecord()))\n"
        "assert (record.preview_size, record.mask_names) == (1280, tuple(masks))\n"
        "print(re.search(r'VmHWM:\\s*(\\d+)', Path('/proc/self/status').read_text())[1])\n"
    )
    peak_kilobytes = int(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path))
    print(f"Peak memory: {peak_kilobytes * 1024 / 1e6:.0f} MB")
    assert peak_kilobytes * 1024 < 300e6
