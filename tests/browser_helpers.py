"""Chromium, for the tests of the report and of the review."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM_ARGUMENTS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-gpu",
]
DESKTOP = {"viewport": {"width": 1400, "height": 900}}
PHONE = {"viewport": {"width": 390, "height": 780}, "has_touch": True, "is_mobile": True}

expect.set_options(timeout=30_000)  # other tests may keep every core busy


@contextmanager
def launch_browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_ARGUMENTS)


@contextmanager
def open_page(browser, address_prefix, device=DESKTOP):
    """Yield a page on which any error, dialog, failed request or other address fails the test."""
    page, errors = browser.new_page(**device), []
    prefixes = (address_prefix, "blob:", "data:")
    page.on("pageerror", errors.append)
    page.on("dialog", errors.append)
    page.on("requestfailed", lambda r: "ABORTED" in r.failure or errors.append(r.url))
    page.on("request", lambda r: r.url.startswith(prefixes) or errors.append(r.url))
    yield page
    page.close()
    assert errors == []


def get_photograph_box(page):
    return page.locator("#viewport .photograph").bounding_box()


def send_touches(page, *frames):
    """Touch the screen, move through `frames` of (x, y) for each finger, and lift the fingers."""
    session = page.context.new_cdp_session(page)
    for index, fingers in enumerate([*frames, []]):
        event_type = "touchEnd" if not fingers else "touchMove" if index else "touchStart"
        points = [{"x": x, "y": y} for x, y in fingers]
        session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": points})
        page.evaluate("new Promise(requestAnimationFrame)")
