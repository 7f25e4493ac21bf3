"""Highlights stay exact when a drag leaves the text, and when the browser rewrites the page."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import drag_over_text, select_text
from tests.support.hit_page import BODY, get_quotes, lock_grade, open_hit, press_keys, submit_answer

# As Chrome does: each translatable text node is replaced by <font> elements that hold other words.
TRANSLATE = """ignoresAttribute => {
    const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
    const nodes = [];
    while (walker.nextNode()) nodes.push(walker.currentNode);
    for (const node of nodes.filter(node => ignoresAttribute || node.parentElement.translate)) {
        const textContent = node.data.replace("vary in size", "sind unterschiedlich groß");
        node.replaceWith(Object.assign(document.createElement("font"), { textContent }));
    }
}"""


def test_a_drag_that_leaves_the_text_never_highlights_from_the_start_of_the_page(page):
    open_hit(page, "An introduction.\n" * 10 + BODY + "\nOne more line.\nThe last line.")
    lock_grade(page)
    drag_over_text(page, "Then cool it", release_at=(800, 20))  # the top bar
    assert page.evaluate("getSelection().isCollapsed")
    expect(page.locator(".highlights li")).to_have_count(0)
    drag_over_text(page, "seven minutes", release_at=(200, 120))  # the query
    drag_over_text(page, "One more", release_at=(200, 600))  # the form
    drag_over_text(page, "last line", release_at=(800, 75))  # the reader's header
    assert get_quotes(submit_answer(page, "5")) == ["seven minutes", "One more", "last line"]


def test_a_backward_drag_through_the_left_pane_shows_what_it_will_highlight(page):
    open_hit(page, "An introduction.\n" * 10 + "First words here and the rest.")
    lock_grade(page)
    select_text(page, "here")
    box = page.evaluate("getSelection().getRangeAt(0).getBoundingClientRect().toJSON()")
    page.evaluate("getSelection().removeAllRanges()")
    y = box["top"] + box["height"] / 2
    page.mouse.move(box["right"] - 1, y)
    page.mouse.down()
    page.mouse.move(200, y, steps=20)
    page.wait_for_function("() => getSelection().toString() === 'First words here'")
    page.mouse.move(box["left"] - 1, y, steps=20)
    page.mouse.up()
    assert get_quotes(submit_answer(page, "5")) == ["here"]


@pytest.mark.parametrize("ignores_attribute", [False, True])
def test_page_translation_shifts_no_offset(page, ignores_attribute):
    open_hit(page, BODY)
    lock_grade(page)
    press_keys(page, "5")
    page.evaluate(TRANSLATE, ignores_attribute)
    drag_over_text(page, "seven minutes")
    if ignores_attribute:
        expect(page.locator("#answer .error-message")).to_contain_text("translated or changed the page")
        expect(page.locator(".highlights li")).to_have_count(0)
        drag_over_text(page, "seven minutes")
    assert get_quotes(submit_answer(page)) == ["seven minutes"]
