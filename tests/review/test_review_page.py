"""`vasculum review` in Chromium: each edit, through to `measurements.csv`."""

import subprocess
import sys
import time
from contextlib import contextmanager

import cv2
import numpy as np
import pytest
from browser_helpers import PHONE, get_photograph_box, launch_browser, open_page, send_touches
from helpers import load_image, read_csv_rows
from playwright.sync_api import expect

from vasculum.reviewing.session import ReviewSession

TIMEOUT_SECONDS = 30
RED, BLUE = [255, 0, 0], [0, 0, 255]


@contextmanager
def start_server(directory, model):
    """Yield the address of a review, and kill it afterward."""
    options = ["--no-browser", "--grader", "Ada", "--model", model]
    command = [sys.executable, "-m", "vasculum", "review", directory, *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


class Grader:
    """A page that shows `a.png`, and what the result directory holds of that image."""

    def __init__(self, page, address, directory):
        self.page, self.directory = page, directory
        page.goto(f"{address}#sort=image&image=a.png")
        expect(page.locator(".photograph")).to_have_js_property("naturalWidth", 600)
        self.original = self.read_row()

    def read_row(self, image="a.png", table="measurements.csv"):
        return next(x for x in read_csv_rows(self.directory / table) if x["image"] == image)

    def read_mask(self, name):
        return load_image(self.directory / name / "a.png")

    def to_screen(self, point):
        box = get_photograph_box(self.page)
        return (np.add(point, 0.5) * box["width"] / 600 + [box["x"], box["y"]]).tolist()

    def click_point(self, key, point):
        self.page.keyboard.press(key)
        self.page.mouse.click(*self.to_screen(point))

    def drag_mouse(self, start, end):
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=3)
        self.page.mouse.up()

    @contextmanager
    def expect_change(self, column, image="a.png"):
        """Wait after the block until `column` has changed in the file; yield the changed row."""
        row, deadline = self.read_row(image), time.monotonic() + TIMEOUT_SECONDS
        previous = row[column]
        yield row
        while row[column] == previous:
            assert time.monotonic() < deadline, self.page.locator("#viewer-error").text_content()
            self.page.wait_for_timeout(100)
            row |= self.read_row(image)

    def reset_image(self, column):
        with self.expect_change(column) as row:
            self.page.click("#reset")
        ignored = {"review_grader": "", "review_time": ""}
        assert row | ignored == self.original | ignored

    def find_widest_point(self, color):
        """Return the center of the widest vessel of `color` right of the disc."""
        mask = (self.read_mask("arteries-veins") == color).all(axis=2)
        mask[:, :250] = False
        return cv2.minMaxLoc(cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3))[3]


@pytest.fixture(scope="module")
def browser():
    with launch_browser() as browser:
        yield browser


@pytest.fixture(scope="module")
def address(study_directory, quick_model):
    with start_server(study_directory / "out", quick_model) as address:
        yield address


@pytest.fixture
def grader(browser, address, study_directory):
    with open_page(browser, address) as page:
        yield Grader(page, address, study_directory / "out")


def test_swap_delete_undo_and_redo(grader):
    page, (x, y) = grader.page, grader.find_widest_point(BLUE)
    layer_url = page.locator("img.arteries-veins").get_attribute("src")
    with grader.expect_change("vein_density") as row:
        grader.click_point("2", (x, y))
    assert grader.read_mask("arteries-veins")[y, x].tolist() == RED
    assert float(row["artery_density"]) > float(grader.original["artery_density"])
    assert row["vessel_density"] == grader.original["vessel_density"]
    assert page.locator("img.arteries-veins").get_attribute("src") != layer_url

    with grader.expect_change("vessel_density") as deleted:
        grader.click_point("3", (x, y))
    assert grader.read_mask("vessels")[y, x] == 0
    density = float(deleted["vessel_density"])
    expect(page.locator("#values")).to_contain_text(f"Vessel density{density:.3g}")
    for key, expected in [("Control+z", row), ("Control+y", deleted)]:
        with grader.expect_change("vessel_density") as restored:
            page.keyboard.press(key)
        assert restored["artery_density"] == expected["artery_density"]
    grader.reset_image("vessel_density")


def test_paint_and_erase(grader):
    start, end = grader.to_screen((280, 305)), grader.to_screen((320, 305))
    assert not grader.read_mask("vessels")[305, 290:310].any()
    with grader.expect_change("artery_density"):
        grader.page.keyboard.press("5")
        grader.drag_mouse(start, end)
    assert (grader.read_mask("arteries-veins")[305, 290:310] == RED).all()
    with grader.expect_change("artery_density"):
        grader.page.keyboard.press("7")
        grader.drag_mouse(grader.to_screen((300, 295)), grader.to_screen((300, 315)))
    assert grader.read_mask("vessels")[305, [290, 300, 310]].tolist() == [255, 0, 255]
    grader.reset_image("artery_density")


@pytest.mark.full
def test_omitted_vessel_leaves_equivalent_but_not_mask(grader):
    widest = grader.read_row(table="vessel_widths.csv")
    point = float(widest["x"]), float(widest["y"])
    with grader.expect_change("reason_codes") as row:
        grader.click_point("4", point)
    assert float(grader.read_row(table="vessel_widths.csv")["width_px"]) < float(widest["width_px"])
    assert row["artery_density"] == grader.original["artery_density"]
    assert {x: row[x] for x in row if "crae" in x}.items() - grader.original.items()
    label = grader.page.get_by_text("left out", exact=True).bounding_box()
    with grader.expect_change("reason_codes"):
        grader.page.mouse.click(label["x"] + label["width"] / 2, label["y"] + label["height"] / 2)
    assert grader.read_row(table="vessel_widths.csv") == widest


@pytest.mark.parametrize(("key", "name"), [("8", "disc"), ("9", "cup")])
@pytest.mark.full
def test_handle_resizes_mask(grader, key, name):
    _, top, _, height = cv2.boundingRect(grader.read_mask(name))
    grader.page.keyboard.press(key)
    box = grader.page.locator(".handle-top").bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    column = "disc_height_px" if name == "disc" else "cup_disc_ratio_vertical"
    with grader.expect_change(column) as row:
        grader.drag_mouse((x, y), (x, grader.to_screen((0, top + 7.5))[1]))
    assert cv2.boundingRect(grader.read_mask(name))[1::2] == pytest.approx(
        (top + 8, height - 8), abs=1
    )
    assert float(row[column]) < float(grader.original[column])
    grader.reset_image(column)


def test_fovea_and_laterality(grader):
    with grader.expect_change("fovea_x") as row:
        grader.click_point("0", (330, 320))
    assert [float(row["fovea_x"]), float(row["fovea_y"])] == pytest.approx([330, 320], abs=1)
    with grader.expect_change("eye") as row:
        grader.page.select_option("#laterality", "right")
    assert (grader.original["eye"], row["eye"]) == ("left", "right")
    grader.reset_image("eye")


@pytest.mark.full
def test_finger_paints_and_pinch_does_not(browser, address, study_directory):
    with open_page(browser, address, PHONE) as page:
        grader = Grader(page, address, study_directory / "out")
        page.locator("#tools [value=Vein]").tap()
        width = get_photograph_box(page)["width"]
        send_touches(page, *([(195 - x, 240), (195 + x, 240)] for x in (40, 60, 80)))
        assert get_photograph_box(page)["width"] > 1.8 * width
        expect(page.locator("#save-state")).to_be_empty()
        with grader.expect_change("vein_density"):
            send_touches(page, *([grader.to_screen((x, 305))] for x in (280, 300, 320)))
        assert (grader.read_mask("arteries-veins")[305, 290:310] == BLUE).all()
        grader.reset_image("vein_density")


@pytest.mark.full
def test_second_tab_cannot_overwrite_first(grader, browser, address):
    with open_page(browser, address) as page:
        other = Grader(page, address, grader.directory)
        with grader.expect_change("eye"):
            grader.page.select_option("#laterality", "right")
        other.page.select_option("#laterality", "left")
        expect(page.locator("#viewer-error")).to_contain_text("was not saved")
        expect(page.locator("#laterality")).to_have_value("right")
    grader.reset_image("eye")


def test_address_without_token_is_refused(browser, address):
    root = address.rsplit("/", 2)[0]
    with open_page(browser, root) as page:
        assert page.goto(f"{root}/report/photographs/a.jpg").status == 403


def test_keyboard_decisions_and_edits_survive_kill(browser, study_directory, quick_model):
    directory = study_directory / "pristine"
    with start_server(directory, quick_model) as address, open_page(browser, address) as page:
        grader = Grader(page, address, directory)
        page.keyboard.press("a")
        expect(page.locator("#image-name")).to_have_text("broken.png")
        page.keyboard.type("xfax of a chart\n")
        expect(page.locator("#image-name")).to_have_text("cropped.png")
        expect(page.locator("#withheld-notice")).to_be_visible()
        page.keyboard.press("Escape")
        counts = ["1 unchecked", "1 accepted", "1 excluded"]
        expect(page.locator("#statuses button")).to_contain_text(counts)
        page.reload()
        expect(page.locator("#statuses button")).to_contain_text(counts)
        page.click(".card.accepted")
        expect(page.locator("#decision")).to_contain_text("accepted by Ada")
        page.select_option("#laterality", "right")
        expect(page.locator("#save-state")).to_have_text("Saved")
    ReviewSession(directory, "Grace")
    row, excluded = grader.read_row(), grader.read_row("broken.png")
    assert (row["review"], row["review_grader"], row["eye"]) == ("accepted", "Ada", "right")
    assert row["review_time"].endswith("+00:00")
    assert (excluded["review"], excluded["review_reason"]) == ("excluded", "fax of a chart")
