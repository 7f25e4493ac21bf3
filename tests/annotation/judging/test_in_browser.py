import pytest
from playwright.sync_api import expect

from annotation.models import Judgment, Member, Study
from tests.support.browser import PHONE, find_accessibility_violations, select_text
from tests.support.hit_page import BODY, get_quotes, lock_grade, open_hit, press_keys, submit_answer


def test_a_whole_hit_needs_no_mouse(page):
    open_hit(page, BODY, "Another page.", "A third.")
    assert find_accessibility_violations(page) == []
    lock_grade(page)
    assert page.locator(".page-text mark").all_inner_texts() == ["Eggs", "Boil", "egg"]
    press_keys(page, "Enter")
    expect(page.locator("#answer .error-message")).to_have_text("Choose a grade.")
    press_keys(page, "5 j h j j h u k k h t h")
    expect(page.get_by_label("Revised")).to_be_checked()
    assert find_accessibility_violations(page) == []
    first = submit_answer(page)
    assert (first.uts_label, first.utsb_label, first.benefit) == (2, 4, "revised")
    assert get_quotes(first) == ["Boil a large egg for seven minutes."]
    assert min(first.uts_ms, first.utsb_ms, first.evidence_ms) > 0

    lock_grade(page, "1")
    second = submit_answer(page, "2 1 c v")
    assert (second.utsb_label, second.benefit, second.reason) == (0, "confirmed", "video")

    with page.expect_navigation():
        press_keys(page, "b")
    expect(page.get_by_label("Confirmed")).to_be_checked()
    corrected = submit_answer(page, "n")
    assert (corrected.pk, corrected.benefit, corrected.reason) == (second.pk, "not_needed", "")

    press_keys(page, "i")
    expect(page.get_by_role("heading", name="The grades")).to_be_visible()
    press_keys(page, "Escape s")
    assert find_accessibility_violations(page) == []
    press_keys(page, "3 Enter")
    expect(page.get_by_role("heading", name="That is everything")).to_be_visible()
    assert Judgment.stored.get(status="skipped").skip_cause == "language"


@pytest.mark.parametrize(
    ("body", "quote"),
    [
        ("𝒜 😀😀 boil 𐍈 the egg 😀 well", "the egg 😀"),
        ("👩‍👩‍👧‍👦 🇳🇴 e\u0301 an egg for 👩🏽‍🍳 and you", "egg for 👩🏽‍🍳"),
        ("\u200fسلق البيض 7 דקות egg בסיר גדול", "דקות egg בסיר"),
        ("\r\nOne\r\n\r\n\tTwo &amp; <b>\r\nThree\rFour\x00 end", "<b>\nThree\nFour"),
    ],
)
def test_highlights_are_exact_in_any_text(page, body, quote):
    open_hit(page, body)
    lock_grade(page)
    select_text(page, quote)
    assert get_quotes(submit_answer(page, "h 4")) == [quote]


def test_a_reload_or_the_back_button_loses_nothing(page):
    open_hit(page, BODY)
    lock_grade(page)
    press_keys(page, "3 c h")
    page.reload()
    page.goto("/studies/eggs/instructions/")
    page.go_back()
    expect(page.locator(".highlights li")).to_have_count(1)
    judgment = submit_answer(page)
    assert (judgment.benefit, get_quotes(judgment)) == ("confirmed", ["Eggs vary in size."])


def test_a_lost_response_and_a_double_submit_store_one_label(page):
    open_hit(page, BODY, "Another page.")
    lock_grade(page)
    page.route("**/finish/", lambda route: (route.fetch(), route.abort()), times=1)
    press_keys(page, "3 n Enter Enter")
    expect(page.locator("#answer .error-message")).to_contain_text("Not saved yet")
    page.wait_for_selector("[name=uts_label]")
    assert sorted(Judgment.stored.values_list("status", flat=True)) == ["finished", "leased"]


def test_on_a_phone_the_controls_stay_visible_and_a_button_highlights(page):
    page.set_viewport_size(PHONE)
    open_hit(page, BODY + "\nMore about eggs." * 200)
    lock_grade(page)
    page.mouse.wheel(0, 900)
    expect(page.get_by_role("button", name="Submit")).to_be_in_viewport()
    select_text(page, "seven minutes")
    page.get_by_role("button", name="Highlight the selection").click()
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    assert get_quotes(submit_answer(page, "1")) == ["seven minutes"]


def test_new_instructions_reach_an_open_page_before_a_label_is_recorded_under_them(page):
    open_hit(page, BODY, "Another page.")
    lock_grade(page)
    Study.objects.update(instructions="Mind the yolk.", instructions_version=2)
    assert submit_answer(page, "3 n").instructions_version == 1
    expect(page.get_by_text("The instructions have changed")).to_be_visible()
    expect(page.locator("#instructions")).to_contain_text("Mind the yolk.")
    page.wait_for_load_state()
    lock_grade(page)
    assert submit_answer(page, "3 n").instructions_version == 2


def test_a_consent_that_is_added_in_mid_hit_loses_no_answer(page):
    open_hit(page, BODY, consent="")
    Member.objects.update(consent_version=None)
    lock_grade(page)
    Study.objects.update(consent="We keep your labels.", consent_version=2)
    press_keys(page, "5 h Enter")
    page.get_by_role("button", name="I agree").click()
    expect(page.get_by_label("Revised")).to_be_checked()
    assert get_quotes(submit_answer(page)) == ["Eggs vary in size."]
