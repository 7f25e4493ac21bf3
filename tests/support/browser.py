"""Real Chromium, against Django's live server."""

import pytest
from django.conf import settings

from tests.support.factories import create_client
from tests.support.programs import find_program

LAPTOP = {"width": 1366, "height": 768}
PHONE = {"width": 390, "height": 844}
_SELECT = """quote => {
    const walker = document.createTreeWalker(document.querySelector(".page-text"), NodeFilter.SHOW_TEXT);
    const units = [];
    for (let node; (node = walker.nextNode()); )
        for (let offset = 0; offset < node.length; offset++) units.push([node, offset]);
    const start = document.querySelector(".page-text").textContent.indexOf(quote);
    const [last, offset] = units[start + quote.length - 1];
    getSelection().setBaseAndExtent(...units[start], last, offset + 1);
}"""


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    executable = find_program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=["--disable-quic"])


@pytest.fixture
def page(browser, live_server, transactional_db):
    """A page whose paths are on the live server. A script error or a CSP violation fails the test."""
    yield from open_page(browser, base_url=live_server.url, viewport=LAPTOP)


@pytest.fixture
def phone(browser, live_server, transactional_db):
    """Like `page`, on an emulated phone with a touch screen."""
    yield from open_page(browser, base_url=live_server.url, viewport=PHONE, is_mobile=True, has_touch=True)


def open_page(browser, **context_options):
    context = browser.new_context(**context_options)
    page = context.new_page()
    errors = []
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))
    yield page
    context.close()
    assert errors == []


def sign_in(page, member):
    name = settings.SESSION_COOKIE_NAME
    value = create_client(member).cookies[name].value
    page.context.add_cookies([{"name": name, "value": value, "domain": "localhost", "path": "/"}])


def find_accessibility_violations(page):
    from axe_playwright_python.sync_playwright import Axe

    violations = Axe().run(page).response["violations"]
    return [
        (violation["id"], [node["html"][:120] for node in violation["nodes"][:3]]) for violation in violations
    ]


def select_text(page, quote):
    """Select a passage of the page's text, as a long press on a touch screen does."""
    page.wait_for_selector(".page-text")
    page.evaluate(_SELECT, quote)


def hold_touch(locator, duration_ms=100):
    """Touch an element's centre for `duration_ms`. Playwright's `tap()` ends before the page can react."""
    locator.scroll_into_view_if_needed()
    box = locator.bounding_box()
    hold_touch_at(locator.page, box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, duration_ms)


def hold_touch_at(page, x, y, duration_ms=100):
    session = page.context.new_cdp_session(page)
    session.send("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": [{"x": x, "y": y}]})
    page.wait_for_timeout(duration_ms)
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    session.detach()


def drag_over_text(page, quote, *, release_at=None):
    """Select a passage of the page's text with the mouse, and optionally move to (x, y) before releasing."""
    select_text(page, quote)
    first, last = page.evaluate(
        """() => {
            const boxes = [...getSelection().getRangeAt(0).getClientRects()];
            getSelection().removeAllRanges();
            return [boxes[0].toJSON(), boxes.at(-1).toJSON()];
        }"""
    )
    page.mouse.move(first["left"] + 1, first["top"] + first["height"] / 2)
    page.mouse.down()
    page.mouse.move(last["right"] - 1, last["top"] + last["height"] / 2, steps=3)
    if release_at:
        page.mouse.move(*release_at)
    page.mouse.up()
