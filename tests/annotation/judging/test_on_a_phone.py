"""The HIT on an emulated phone, 390 px wide, with touches held for 100 ms."""

import csv
import io
import random

from playwright.sync_api import expect

from annotation.exporters import files
from annotation.models import Judgment, Role
from tests.support.browser import (
    PHONE,
    find_accessibility_violations,
    hold_touch,
    hold_touch_at,
    select_text,
    sign_in,
)
from tests.support.factories import add_member, make_study
from tests.support.hit_page import BODY, lock_grade, open_hit

LONG_BODY = BODY + "\nMore about eggs." * 200


def touch_button(page, name):
    button = page.get_by_role("button", name=name)
    expect(button).to_be_enabled()
    hold_touch(button)


def highlight_by_touch(page, quote):
    select_text(page, quote)
    touch_button(page, "Highlight the selection")


def test_ten_hits_export_exactly_the_highlights_that_were_made(phone):
    rng = random.Random(0)
    lines_by_document = [[f"Egg 🥚 {index} has fact {line}." for line in range(120)] for index in range(10)]
    open_hit(phone, *map("\n".join, lines_by_document))
    expected_rows = set()
    for index, lines in enumerate(lines_by_document):
        hold_touch(phone.locator("[name=uts_label][value='1']"))
        touch_button(phone, "Confirm")
        phone.wait_for_selector(".page-text")
        quotes = rng.sample(lines[::2], 1 + index % 3)
        for quote_count, quote in enumerate(quotes, 1):
            phone.evaluate("y => scrollTo(0, y)", scroll_y := rng.randrange(300, 2000))
            highlight_by_touch(phone, quote)
            expect(phone.locator(".highlights li")).to_have_count(quote_count)
            assert phone.evaluate("scrollY") == scroll_y
        if index % 3 == 2:
            touch_button(phone, f"Remove highlight: {quotes.pop(1)}")
        hold_touch(phone.locator("[name=utsb_label][value='3']"))
        touch_button(phone, "Submit")
        phone.wait_for_selector(".page-text", state="detached")
        for quote in quotes:
            start = "\n".join(lines).index(quote)
            expected_rows.add((f"d{index}", str(start), str(start + len(quote)), quote))
    expect(phone.get_by_text("You have judged 10 results")).to_be_visible()

    export = b"".join(files.build_export(Judgment.stored.first().study, "highlights").chunks).decode(
        "utf-8-sig"
    )
    rows = [
        (row["doc_id"], row["start"], row["end"], row["text"]) for row in csv.DictReader(io.StringIO(export))
    ]
    assert sorted(rows) == sorted(expected_rows)


def test_a_second_touch_on_the_highlight_button_hits_no_other_control(phone):
    open_hit(phone, LONG_BODY)
    lock_grade(phone)
    select_text(phone, "seven minutes")
    button = phone.get_by_role("button", name="Highlight the selection")
    expect(button).to_be_enabled()
    box = button.bounding_box()
    for _ in range(2):
        hold_touch_at(phone, box["x"] + box["width"] - 15, box["y"] + box["height"] / 2)
        expect(phone.locator(".highlights li")).to_have_count(1)
    assert button.bounding_box() == box
    remove_box = phone.get_by_role("button", name="Remove highlight").bounding_box()
    assert min(remove_box["width"], remove_box["height"]) >= 44
    assert find_accessibility_violations(phone) == []


def test_a_selection_that_the_browser_clears_during_the_touch_is_still_highlighted(phone):
    open_hit(phone, BODY)
    lock_grade(phone)
    phone.evaluate("addEventListener('touchstart', () => getSelection().removeAllRanges())")
    highlight_by_touch(phone, "seven minutes")
    expect(phone.locator(".highlights li")).to_contain_text(["seven minutes"])


def test_the_first_grade_is_marked_final_and_the_page_opens_at_its_top(phone):
    phone.set_viewport_size(PHONE | {"height": 660})  # what a browser's toolbars leave
    open_hit(phone, LONG_BODY)
    expect(phone.get_by_text("You cannot change this grade")).to_be_in_viewport(ratio=1)
    assert phone.evaluate("scrollTo(0, 5000), scrollY") > 0
    lock_grade(phone)
    assert phone.evaluate("scrollY") == 0


def test_every_tab_is_in_view(phone):
    sign_in(phone, add_member(make_study(), Role.ADMIN))
    phone.goto("/studies/eggs/overview/")
    tabs = phone.locator(".tabs a").all()
    assert len(tabs) > 10
    for tab in tabs:
        expect(tab).to_be_in_viewport(ratio=1)
