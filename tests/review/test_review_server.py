"""What the server stores and refuses, through its WSGI interface."""

import shutil
import socket

import numpy as np
import pytest
from helpers import assert_no_image_in_cycles, load_image, read_csv_rows, save_image

import vasculum
from vasculum.batch.database import open_database
from vasculum.reviewing.app import create_app
from vasculum.reviewing.session import ReviewSession

BASE_URL = "http://127.0.0.1:8000"
STROKE = {"type": "stroke", "paint": "vein", "points": [[330, 280], [420, 290]], "diameter": 5}
EXCLUSION = {"type": "decision", "verdict": "excluded", "reason": "a private remark"}


class Client:
    def __init__(self, directory, model):
        self.directory, self.session = directory, ReviewSession(directory, "Ada", model=model)
        self._client = create_app(self.session, 8000, "token", "launch").test_client()

    def send_request(self, path, **options):
        method = "POST" if "json" in options else "GET"
        return self._client.open(path, base_url=BASE_URL, method=method, **options)

    def read_details(self, image="a.png"):
        response = self.send_request("/token/api/row", query_string={"image": image})
        return response.json["row"]["_details"]

    def send_change(self, change, image="a.png", revision=None, status=200):
        revision = revision or self.read_details(image)["revision"]
        body = {"image": image, "revision": revision, "change": change}
        response = self.send_request("/token/api/change", json=body)
        assert response.status_code == status, response.json
        self.session.storage.write_pending_tables()
        return response.json


@pytest.fixture
def client(study_directory, quick_model):
    shutil.rmtree(study_directory / "out")
    shutil.copytree(study_directory / "pristine", study_directory / "out")
    return Client(study_directory / "out", quick_model)


def read_rows(directory):
    return {row["image"]: row for row in read_csv_rows(directory / "measurements.csv")}


def read_masks(directory):
    return {path.parent.name: path.read_bytes() for path in directory.glob("*/a.png")}


def test_edits_leave_no_image_in_reference_cycles(client):
    with assert_no_image_in_cycles():
        client.send_change(STROKE)
        client.send_change({"type": "fovea", "point": [150, 150]}, "cropped.png")


@pytest.mark.parametrize(
    ("path", "headers"),
    [
        ("/", {}),
        ("/report/photographs/a.jpg", {}),
        ("/tokem/report/photographs/a.jpg", {}),
        ("/tökén/", {}),
        ("/token/", {"Host": "other.example:8000"}),
        ("/token/", {"Host": "127.0.0.1:8001"}),
        ("/token/", {"Origin": "http://127.0.0.1:8001"}),
        ("/token/", {"Origin": "null"}),
    ],
)
def test_request_without_token_or_from_elsewhere_is_refused(client, path, headers):
    response = client.send_request(path, headers=headers)
    assert response.status_code == 403
    assert "token" not in response.text


def test_launch_address_works_once(client):
    assert client.send_request("/launch").location == "/token/"
    assert client.send_request("/launch").status_code == 403


def test_only_listed_pictures_are_served(client, study_directory):
    response = client.send_request("/token/report/photographs/a.jpg")
    assert (response.status_code, response.headers["Cache-Control"]) == (200, "no-store")
    save_image(study_directory / "private.png", np.eye(600, dtype=bool))
    for path in (
        *("journal.sqlite", "../photos/a.png", "report/vessels/../../private.png"),
        *("report/../private.png", "report/table/..", "report/photographs/cropped.jpg"),
    ):
        assert client.send_request(f"/token/{path}").status_code == 404, path
    (client.directory / "vessels/a.png").unlink()
    (client.directory / "vessels/a.png").symlink_to(study_directory / "private.png")
    assert "outside" in client.send_request("/token/report/vessels/a.png").json["error"]


def test_edits_equal_fresh_measurement_and_outlast_it(client, study_directory, quick_model):
    box = np.add(client.read_details()["boxes"]["disc"], [-3, -3, 4, 2]).tolist()
    point = client.read_details()["stretches"][0][-1][2]
    for change in (
        {"type": "omit", "point": point, "tolerance": 2},
        STROKE,
        {"type": "ellipse", "name": "disc", "box": box},
        {"type": "fovea", "point": [310, 320]},
        {"type": "laterality", "laterality": "right"},
        EXCLUSION,
    ):
        client.send_change(change)
    row, masks = read_rows(client.directory)["a.png"], read_masks(client.directory)
    assert (row["fovea_x"], row["eye"], row["review"]) == ("310.0", "right", "excluded")
    arguments, options = (study_directory / "photos/a.png", client.directory), {"workers": 1}
    assert vasculum.measure(*arguments, model=quick_model, **options).already_done == 1
    with open_database(client.directory) as database:
        database.clear_measurement("a.png", "to be measured anew")
        database.commit()
    assert vasculum.measure(*arguments, model=quick_model, **options).already_done == 0
    assert read_rows(client.directory)["a.png"] == row
    assert read_masks(client.directory) == masks

    vasculum.measure(*arguments, overwrite=True, **options)  # with another model
    new_row, new_masks = read_rows(client.directory)["a.png"], read_masks(client.directory)
    for column in ("vessel_density", "disc_x", "fovea_x", "eye", "review_reason", "review_time"):
        assert new_row[column] == row[column]
    assert [name for name in masks if new_masks[name] != masks[name]] == ["cup"]
    assert "Another model" in client.send_change(STROKE, status=422)["error"]


def test_stale_revision_and_impossible_changes_write_nothing(client):
    revision = client.read_details()["revision"]
    client.send_change(EXCLUSION)
    rows, masks = read_rows(client.directory), read_masks(client.directory)
    assert client.send_change(STROKE, revision=revision, status=409)["row"]["review"] == "excluded"
    for change, message in [
        ({"type": "ellipse", "name": "disc", "box": [300, 300, 303, 303]}, "too small"),
        ({"type": "ellipse", "name": "disc", "box": [0, 0, 600, 600]}, "disc mask"),
        ({"type": "ellipse", "name": "cup", "box": [400, 300, 420, 320]}, "in the disc"),
        ({"type": "fovea", "point": [1, 1]}, "field of view"),
        ({"type": "omit", "point": [590, 300], "tolerance": 2}, "numbered vessel"),
        ({"type": "undo"}, "nothing to undo"),
    ]:
        assert message in client.send_change(change, status=422)["error"]
    client.send_change(STROKE | {"points": []}, status=400)
    client.send_change(STROKE, image="broken.png", status=422)
    client.send_change(STROKE, image="other.png", revision=revision, status=422)
    revision = client.read_details()["revision"]
    with open_database(client.directory):
        assert "Another run" in client.send_change(STROKE, revision=revision, status=503)["error"]
    client.session.storage.write_tables()
    assert read_rows(client.directory) == rows
    assert read_masks(client.directory) == masks


def test_mask_edited_in_other_program_is_kept(client):
    revision, path = client.read_details()["revision"], client.directory / "vessels/a.png"
    mask = load_image(path) > 0
    mask[400:405, 300:400] = True
    save_image(path, mask)
    client.send_change(STROKE, revision=revision, status=409)
    client.send_change(STROKE)
    assert load_image(path)[400:405, 300:400].all()


def test_review_follows_content_and_is_erased_with_it(retina, quick_model, tmp_path):
    def measure_photographs(**options):
        vasculum.measure(photos, tmp_path / "out", model=quick_model, workers=1, **options)
        return {image: row["review"] for image, row in read_rows(tmp_path / "out").items()}

    photos = save_image(tmp_path / "photos/a.png", retina[::4, ::4]).parent
    measure_photographs()
    Client(tmp_path / "out", quick_model).send_change(EXCLUSION)
    (photos / "a.png").rename(photos / "b.png")
    (photos / "a.png").write_text("another file")
    assert measure_photographs() == {"a.png": "", "b.png": "excluded"}
    (photos / "b.png").unlink()
    assert measure_photographs(forget_missing=True) == {"a.png": ""}
    assert [x for x in tmp_path.glob("out/*.*") if b"private remark" in x.read_bytes()] == []


@pytest.mark.full
def test_overlay_follows_edit_and_supplied_mask_is_not_edited(
    study_directory, quick_model, tmp_path
):
    photograph, options = study_directory / "photos/a.png", {"model": quick_model, "workers": 1}
    vasculum.measure(photograph, tmp_path / "out", overlay=True, **options)
    client = Client(tmp_path / "out", quick_model)
    client.send_change(STROKE)
    assert load_image(tmp_path / "out/overlay/a.png")[285, 375].argmin() == 0  # cyan has least red

    save_image(tmp_path / "masks/disc/a.png", load_image(tmp_path / "out/disc/a.png"))
    vasculum.measure(photograph, tmp_path / "out", masks=tmp_path / "masks", **options)
    assert "--masks" in client.send_change(STROKE, status=422)["error"]


def test_invalid_arguments_are_refused(study_directory, tmp_path):
    with pytest.raises(vasculum.UsageError, match="holds no measurements"):
        vasculum.review(tmp_path)
    with pytest.raises(vasculum.UsageError, match="between 0 and"):
        vasculum.review(study_directory / "out", port=70_000)
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        pytest.raises(vasculum.UsageError, match="in use"),
    ):
        vasculum.review(study_directory / "out", port=listener.getsockname()[1])
