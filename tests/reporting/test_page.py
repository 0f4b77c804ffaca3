"""The page, opened from disk in Chromium."""

import json
import re
import shutil
from urllib.parse import urlencode

import cv2
import numpy as np
import pytest
from browser_helpers import PHONE, get_photograph_box, launch_browser, open_page, send_touches
from helpers import load_image, read_csv_rows, run_command, save_image
from playwright.sync_api import expect

import vasculum
from vasculum.metrics.scorings import METRIC_TITLES
from vasculum.reporting.html import write_page, write_table
from vasculum.reporting.manifest import PreviewCell

MARKUP_NAME = "<img src=x onerror=alert(1)> #1 100%'.png"


@pytest.fixture(scope="module")
def browser():
    with launch_browser() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with open_page(browser, "file:") as page:
        yield page


@pytest.fixture(scope="module")
def result_directory(tmp_path_factory, retina, quick_model):
    """A report whose directory has been moved, and whose photographs are gone."""
    root = tmp_path_factory.mktemp("report")
    annotated = np.pad(retina, ((0, 0), (200, 200), (0, 0)))
    cv2.putText(annotated, "DOE, J.", (5, 40), 0, 1, (255, 255, 255), 3)
    save_image(root / "photos/named.tif", annotated)
    save_image(root / "photos" / MARKUP_NAME, retina[:, ::-1])
    save_image(root / "photos/=blank.png", np.full_like(retina, 90))
    (root / "photos/broken.jpg").write_text("not an image")
    (root / "notes.csv").write_text("image,</script><b>site\nnamed,</script><b>Leeds\n")
    vasculum.measure(root / "photos", root / "out", model=quick_model, metadata=root / "notes.csv")
    (root / "out/comparison").mkdir()
    changes = ",".join(f"avr_change_{suffix}" for suffix in ("percent", "low", "high"))
    (root / "out/comparison/changes.csv").write_text(
        f"baseline,follow_up,status,{changes}\nnamed.tif,'=blank.png,ok,-4.26,-6,-2.5\n"
    )
    assert run_command("report", root / "out").returncode == 0
    shutil.rmtree(root / "photos")
    moved_directory = (root / "out").rename(root / "moved 100%")
    vasculum.report(moved_directory)
    return moved_directory


def get_card_titles(page):
    return page.locator(".card b")


def open_table(page, directory, rows, **settings):
    """Write a page of `rows` alone, and open it. Thumbnails are stubbed."""
    rows = [{"status": "ok", "_name": "stub"} | row for row in rows]
    columns = list(dict.fromkeys(["image", "status", "message", *rows[0], "_picture"]))
    save_image(directory / "report/thumbnails/stub.jpg", np.zeros((1, 1), np.uint8))
    defaults = {"kind": "results", "id": "test", "caption": "", "main": []}
    table_columns = write_table(directory / "report/table", columns, rows)
    write_page(directory / "index.html", defaults | settings | {"columns": table_columns})
    page.goto("about:blank")
    page.goto((directory / "index.html").as_uri())
    expect(page.locator("#row-count")).to_have_text(f"{len(rows):,} of {len(rows):,} images")


def open_images(page, directory, content_ids, v1_images=()):
    """Open a page with a row for each image name in `content_ids`."""
    cells = {
        image: PreviewCell(1, 1, False, (), content_id, was_in_v1_report=image in v1_images)
        for image, content_id in content_ids.items()
    }
    open_table(page, directory, [{"image": key, "_picture": cell} for key, cell in cells.items()])


def toggle_exclusion(page, card_index):
    get_card_titles(page).nth(card_index).click()
    page.click("#exclude")
    page.keyboard.press("Escape")
    expect(page.locator("#viewer")).to_be_hidden()


def expect_excluded(page, images):
    expect(page.locator(".card.excluded b")).to_have_text(images)


def test_overview_counts_searches_filters_and_sorts(page, result_directory):
    page.goto((result_directory / "index.html").as_uri())
    titles = get_card_titles(page)
    expect(titles).to_have_text(["broken.jpg", "=blank.png", MARKUP_NAME, "named.tif"])
    expect(page.locator("#title")).to_have_text("moved 100%")
    expect(page.locator("#statuses button")).to_contain_text(
        ["4 all", "2 ok", "1 flagged", "1 failed"]
    )
    expect(page.locator(".histogram").nth(1)).to_contain_text("Vessel density median 0.1")
    rows = {row["image"]: row for row in read_csv_rows(result_directory / "measurements.csv")}
    page.fill("#search", rows["broken.jpg"]["message"].upper())
    expect(titles).to_have_text(["broken.jpg"])
    page.fill("#search", "")
    page.select_option("#sort-column", "disc_x")
    expect(titles).to_have_text(["named.tif", MARKUP_NAME, "=blank.png", "broken.jpg"])
    page.click("#reverse")
    expect(titles).to_have_text([MARKUP_NAME, "named.tif", "=blank.png", "broken.jpg"])
    page.select_option("#filter-column", "disc_x")
    page.fill("#filter-max", "400")
    expect(titles).to_have_text(["named.tif"])
    page.select_option("#group-column", "</script><b>site")
    expect(page.locator(".histogram").first).to_contain_text("</script><b>Leeds")


def open_viewer(page, result_directory, image):
    page.goto(f"{(result_directory / 'index.html').as_uri()}#{urlencode({'image': image})}")
    expect(page.locator("#image-name")).to_have_text(image)


def test_viewer_has_layers_and_labeled_values(page, result_directory):
    open_viewer(page, result_directory, MARKUP_NAME)
    expect(page.locator("#viewport img")).to_have_count(4)
    for image in page.locator("#viewport img").all():
        expect(image).to_have_js_property("naturalWidth", 600)
    names = [box.get_attribute("name") for box in page.locator("#layer-controls input").all()]
    assert names[:7] == ["photograph", "vessels", "arteries-veins", "disc", "cup", "fovea", "zones"]
    rows = {row["image"]: row for row in read_csv_rows(result_directory / "measurements.csv")}
    row, values = rows[MARKUP_NAME], page.locator("#values")
    expect(values).to_contain_text(f"Width{float(row['width_dd']):.3g} disc diameters")
    expect(values).to_contain_text(f"Bifurcation angle{float(row['bifurcation_angle']):.3g}°")
    disc_diameter = float(row["disc_diameter_px"]) * get_photograph_box(page)["width"] / 600
    diameters = page.locator(".zone").evaluate_all("paths => paths.map((x) => x.getBBox().width)")
    assert diameters == pytest.approx(disc_diameter * np.array([2, 3, 5]), abs=3)
    expect(page.locator("#layer-controls .swatch").first).to_have_css(
        "background-color", "rgb(0, 255, 255)"
    )

    def measure_cyan_fraction():
        png = np.frombuffer(page.locator("#viewport").screenshot(), np.uint8)
        differences = np.abs(cv2.imdecode(png, cv2.IMREAD_COLOR_RGB) - [0, 255, 255])
        return (differences.max(axis=2) < 20).mean()

    page.uncheck("[name=arteries-veins]")
    assert measure_cyan_fraction() == 0
    page.check("[name=vessels]")
    expect(page.locator("img.vessels")).to_have_js_property("naturalWidth", 600)
    assert measure_cyan_fraction() > 0.02
    page.keyboard.press("ArrowRight")
    expect(page.locator("#image-name")).not_to_have_text(MARKUP_NAME)
    expect(page.locator("[name=vessels]")).to_be_checked()


def test_stretches_show_ranks_and_widths(page, result_directory):
    open_viewer(page, result_directory, "named.tif")
    rows = read_csv_rows(result_directory / "vessel_widths.csv")
    used = [row for row in rows if (row["image"], row["used"]) == ("named.tif", "true")]
    expected = [
        f"{row['vessel_class'][0].upper()}{row['rank']} · {float(row['width_px']):.1f} px"
        for row in used
        if row["zone"] == used[0]["zone"]
    ]
    assert len(expected) >= 4
    expect(page.locator(".vessel-label")).to_have_text(expected)


def test_zoom_and_pan_survive_step_to_next_image(page, result_directory):
    open_viewer(page, result_directory, MARKUP_NAME)
    fitted = get_photograph_box(page)
    page.mouse.move(500, 400)
    page.mouse.wheel(0, -400)
    page.wait_for_function(
        "width => document.querySelector('.photograph').width > width", arg=1.5 * fitted["width"]
    )
    zoomed = get_photograph_box(page)
    assert (500 - zoomed["x"]) / zoomed["width"] == pytest.approx(
        (500 - fitted["x"]) / fitted["width"], abs=0.01
    )
    page.mouse.down()
    page.mouse.move(560, 400, steps=2)
    page.mouse.up()
    page.keyboard.press("Shift+ArrowLeft")
    assert get_photograph_box(page)["x"] == pytest.approx(zoomed["x"] + 60 + 80, abs=1)
    page.keyboard.press("ArrowRight")
    expect(page.locator("#image-name")).to_have_text("named.tif")
    zoomed_width = get_photograph_box(page)["width"]
    page.click("#zoom-fit")
    fitted_width = get_photograph_box(page)["width"]
    assert zoomed_width / fitted_width == pytest.approx(zoomed["width"] / fitted["width"], rel=0.01)
    page.keyboard.press("+")
    assert get_photograph_box(page)["width"] > 1.4 * fitted_width


def test_phone_pinches_and_keeps_summary_in_sight(browser, result_directory):
    with open_page(browser, "file:", PHONE) as page:
        page.goto((result_directory / "index.html").as_uri())
        page.locator(".card").last.tap()
        expect(page.locator("#image-name")).to_have_text("named.tif")
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        width = get_photograph_box(page)["width"]
        send_touches(page, *([(195 - x, 200), (195 + x, 200)] for x in (40, 60, 80)))
        assert get_photograph_box(page)["width"] == pytest.approx(2 * width, rel=0.05)
        page.locator("#values summary").last.scroll_into_view_if_needed()
        for selector in ("#image-name", "#status-badge", "#exclude"):
            expect(page.locator(selector)).to_be_in_viewport()


def test_pair_shows_side_by_side(page, result_directory):
    open_viewer(page, result_directory, "named.tif")
    page.get_by_text("Beside its follow-up, =blank.png").click()
    expect(page.locator("#pairs")).to_contain_text("AVR change-4.3% (-6.0 to -2.5)")
    page.reload()
    other = page.locator("#pair-viewport img").first
    expect(other).to_have_attribute("src", re.compile("blank"))
    width = other.bounding_box()["width"]
    assert other.bounding_box()["x"] >= get_photograph_box(page)["width"] - 1
    page.keyboard.press("+")
    assert other.bounding_box()["width"] > 1.4 * width


def test_address_holds_view_through_back_forward_and_reload(page, tmp_path):
    rows = [
        {"image": f"{site}/001.tif", "sex": "f", "age": age}
        for site, age in zip("abc", "321", strict=True)
    ]
    rows[0]["sex"] = "m"
    open_table(page, tmp_path, rows)
    page.select_option("#sort-column", "age")
    page.select_option("#filter-column", "sex")
    page.fill("#filter-text", "f")
    expect(get_card_titles(page)).to_have_text(["c/001.tif", "b/001.tif"])
    get_card_titles(page).last.click()
    assert page.url.endswith("#sort=age&filter=sex&is=f&image=b%2F001.tif")
    page.reload()
    expect(page.locator("#position")).to_have_text("2 of 2")
    page.go_back()
    expect(page.locator("#viewer")).to_be_hidden()
    expect(page.locator("#filter-text")).to_have_value("f")
    page.go_back()
    expect(get_card_titles(page)).to_have_text(["c/001.tif", "b/001.tif", "a/001.tif"])
    page.go_forward()
    page.go_forward()
    expect(page.locator("#image-name")).to_be_visible()
    page.evaluate("location.hash = 'image=gone.tif&sort=gone&filter=gone&group=gone'")
    expect(page.locator("#page-error")).to_have_text("This page has no image gone.tif.")


def test_filters_read_metadata_as_written(page, tmp_path):
    cells = {"a": ("male", "9", "none"), "b": ("female", ">89", ""), "c": ("female", "70", "some")}
    rows = [{"image": k, "sex": s, "age": a, "drug": d} for k, (s, a, d) in cells.items()]
    open_table(page, tmp_path, rows)
    titles = get_card_titles(page)
    page.select_option("#sort-column", "drug")
    expect(titles).to_have_text(["a", "c", "b"])
    page.select_option("#filter-column", "age")
    page.fill("#filter-min", "60")
    expect(titles).to_have_text(["c", "b"])
    page.select_option("#filter-column", "sex")
    page.fill("#filter-text", "Male")
    expect(titles).to_have_text(["a"])
    expect(page.locator("#statuses button")).to_contain_text(["1 all", "1 ok"])
    page.get_by_text("0 flagged").click()
    expect(page.locator("#empty-notice")).to_contain_text(
        "No image has the status flagged and sex equal to “Male”."
    )
    page.click("#clear-filters")
    titles.first.click()
    expect(page.locator("#values")).to_contain_text("drugnone")


def test_outliers_and_reasons_are_listed_one_by_one(page, tmp_path):
    rows = [
        {"image": str(index), "reason_codes": "", "width_dd": index, "crae_b_dd": index}
        for index in range(10)
    ]
    rows[0] |= {"width_dd": 900, "crae_b_dd": 90, "reason_codes": "no_disc;no_scale"}
    rows[1] |= {"width_dd": 90, "reason_codes": "no_scale"}
    open_table(page, tmp_path, rows, main=["width_dd", "crae_b_dd"])
    page.select_option("#reason-code", label="no_scale (2)")
    expect(get_card_titles(page)).to_have_text(["0", "1"])
    page.select_option("#outlier-column", label="CRAE, zone B (1)")
    expect(get_card_titles(page)).to_have_text(["0"])
    get_card_titles(page).click()
    expect(page.locator("#outlier-notice")).to_have_text("Outlier in Width; CRAE, zone B")


def test_blocked_storage_keeps_page_and_warns(page, tmp_path):
    page.add_init_script(
        "Object.defineProperty(window, 'localStorage', { get() { throw new DOMException(); } })"
    )
    open_images(page, tmp_path, {"a.jpg": "1", "b.jpg": "2"})
    toggle_exclusion(page, 1)
    expect_excluded(page, ["b.jpg"])
    expect(page.locator("#viewer-error")).to_contain_text("blocks storage")


def test_viewer_explains_withheld_and_missing_photographs(page, tmp_path):
    rows = [
        {"image": "a", "_picture": PreviewCell(1, 1, False, (), "1", is_withheld=True)},
        {"image": "b", "_picture": PreviewCell(1, 1, False, (), "2")},
    ]
    open_table(page, tmp_path, rows)
    expect(page.locator(".card").first).to_contain_text("may contain text")
    get_card_titles(page).first.click()
    expect(page.get_by_text("--show-unmasked")).to_be_visible()
    expect(page.get_by_text("moved or changed")).to_be_hidden()
    page.keyboard.press("ArrowRight")
    expect(page.get_by_text("moved or changed")).to_be_visible()
    expect(page.get_by_text("--show-unmasked")).to_be_hidden()


def test_marks_survive_reload_and_download_as_joinable_table(page, result_directory, tmp_path):
    page.goto((result_directory / "index.html").as_uri())
    for card_index in (0, 1, 2):
        toggle_exclusion(page, card_index)
    page.reload()
    expect_excluded(page, ["broken.jpg", "=blank.png", MARKUP_NAME])
    with page.expect_download() as download:
        page.click("#download")
    download.value.save_as(tmp_path / "marks.csv")
    marked_images = {row["image"] for row in read_csv_rows(tmp_path / "marks.csv")}
    all_images = {row["image"] for row in read_csv_rows(result_directory / "measurements.csv")}
    assert marked_images == all_images - {"named.tif"}


def test_mark_follows_content_instead_of_path(page, tmp_path):
    open_images(page, tmp_path, {"a.jpg": "1", "b.jpg": "2"})
    toggle_exclusion(page, 0)
    open_images(page, tmp_path, {"a.jpg": "3", "b.jpg": "2", "renamed.jpg": "1"})
    expect_excluded(page, ["renamed.jpg"])
    toggle_exclusion(page, 2)
    expect_excluded(page, [])


def test_excluding_duplicate_keeps_original(page, tmp_path):
    open_images(page, tmp_path, {"copy.jpg": "1", "original.jpg": "1"})
    toggle_exclusion(page, 0)
    expect_excluded(page, ["copy.jpg"])
    open_images(page, tmp_path, {"original.jpg": "1"})
    expect_excluded(page, [])


def test_v1_marks_are_bound_to_content(page, tmp_path):
    images = {"a.jpg": "1", "b.jpg": "2", "c.jpg": "3"}
    open_images(page, tmp_path, images)
    v1_marks = json.dumps(["a.jpg", "b.jpg"])
    page.evaluate("marks => localStorage.setItem('vasculum-exclusions-test', marks)", v1_marks)
    open_images(page, tmp_path, images, v1_images=["a.jpg", "c.jpg"])  # b.jpg has been replaced
    expect_excluded(page, ["a.jpg"])
    open_images(page, tmp_path, {"a.jpg": "4", "renamed.jpg": "1"})
    expect_excluded(page, ["renamed.jpg"])


def test_boolean_column_filters_and_groups(page, tmp_path):
    rows = [{"image": "a", "gradable": True}, {"image": "b", "gradable": False}, {"image": "c"}]
    open_table(page, tmp_path, [row | {"width": 1} for row in rows], main=["width"])
    page.select_option("#group-column", "gradable")
    expect(page.locator(".histogram")).to_contain_text("truemedian 1 of 1")
    page.select_option("#filter-column", "gradable")
    page.fill("#filter-text", "false")
    expect(get_card_titles(page)).to_have_text(["b"])


def test_scripts_declare_one_global(page, tmp_path):
    open_table(page, tmp_path, [{"image": "a"}])
    lexical_scope = page.context.new_cdp_session(page).send("Runtime.globalLexicalScopeNames")
    assert lexical_scope["names"] == ["vasculum"]


def test_burned_in_name_stays_out_of_previews(result_directory):
    for name in ("photographs", "thumbnails"):
        preview = load_image(result_directory / "report" / name / "named.jpg")
        assert preview[:, : preview.shape[1] // 6].max() < 10
        assert preview.mean() > 10


def test_evaluation_shows_worst_images_first(page, synthetic_test_dataset, trained_run, tmp_path):
    scores = vasculum.evaluate(synthetic_test_dataset, trained_run, output=tmp_path)
    page.goto(vasculum.report(tmp_path, dataset=synthetic_test_dataset).as_uri())
    images = sorted(scores["results"][0]["per_image"], key=lambda image: image["fov"]["dice"])
    expect(get_card_titles(page)).to_have_text([image["image"] for image in images])
    get_card_titles(page).first.click()
    for name in ("photograph", "errors"):
        expect(page.locator(f"#viewport .{name}")).to_have_js_property("naturalHeight", 160)
    expect(page.locator("#layer-controls")).to_contain_text("False positive")
    layer = load_image(next(tmp_path.glob("report/errors/*/*.png")))
    assert 0.01 < (layer[..., 3] > 0).mean() < 0.5
    with pytest.raises(vasculum.UsageError, match="has no image"):
        vasculum.report(tmp_path, dataset=tmp_path / "report")


def test_evaluation_without_error_maps_shows_scores(page, tmp_path):
    rows = [{"image": "a", "name": "fast", "hit_rate": 1.0}]
    open_table(
        page,
        tmp_path,
        [*rows, rows[0] | {"image": "b", "_name": "b", "hit_rate": 0.0}],
        kind="scores",
    )
    expect(get_card_titles(page)).to_have_text(["b", "a"])
    get_card_titles(page).first.click()
    expect(page.locator("#values")).to_contain_text(f"{METRIC_TITLES['hit_rate']}0")
    expect(page.locator("#layer-controls")).to_be_empty()


def test_outliers_are_found_within_groups_and_large_table_loads_partly(page, tmp_path):
    row_count, rng = 20_000, np.random.default_rng(0)
    widths = np.where(np.arange(row_count) % 2, 10, 20) + rng.uniform(-1, 1, row_count)
    widths[12_345] = 20  # typical of the other camera
    rows = [
        {"image": f"{index}.jpg", "camera": "ab"[index % 2], "width": width, "other": 1}
        for index, width in enumerate(widths.tolist())
    ]
    loaded_files = []
    page.on("request", lambda request: loaded_files.append(request.url.rpartition("/")[2]))
    open_table(page, tmp_path, rows, main=["width"])
    expect(page.locator("#statuses")).to_contain_text("0 outlier")
    page.select_option("#group-column", "camera")
    expect(page.locator("#statuses")).to_contain_text("1 outlier")
    expect(page.locator(".card").first).to_contain_text("12345.jpgoutlier in width")
    assert get_card_titles(page).count() < 500
    assert "column-5.js" in loaded_files  # width
    assert "column-6.js" not in loaded_files  # other


@pytest.mark.parametrize("function_name", ["segment", "measure"])
def test_result_displays_in_notebook(function_name, retina, quick_model):
    result = getattr(vasculum, function_name)(retina, model=quick_model)
    png = np.frombuffer(result._repr_png_(), np.uint8)
    assert 0.01 < (cv2.imdecode(png, cv2.IMREAD_COLOR_RGB)[..., 2] > 180).mean() < 0.2
