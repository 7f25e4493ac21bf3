from playwright.sync_api import expect

from tests.support.hit_page import BODY, get_quotes, lock_grade, open_hit, press_keys, submit_answer


def open_correction(page):
    with page.expect_navigation():
        press_keys(page, "b")


def test_an_abandoned_correction_is_discarded_and_a_reloaded_one_is_marked_unsaved(page):
    open_hit(page, BODY, "Another page.")
    lock_grade(page)
    submit_answer(page, "3 c v")
    open_correction(page)
    press_keys(page, "n")
    page.reload()
    expect(page.get_by_label("Not needed")).to_be_checked()
    expect(page.locator("#answer .error-message")).to_contain_text("This correction is not saved yet")
    page.go_back()
    open_correction(page)
    expect(page.get_by_label("Confirmed")).to_be_checked()
    expect(page.locator("#answer .error-message")).to_be_empty()


def test_reloading_an_older_tab_keeps_the_newer_draft(page):
    open_hit(page, BODY)
    lock_grade(page)
    press_keys(page, "1")
    newer_tab = page.context.new_page()
    newer_tab.goto(page.url)
    press_keys(newer_tab, "5 h")
    page.reload()
    judgment = submit_answer(page)
    assert (judgment.utsb_label, get_quotes(judgment)) == (4, ["Eggs vary in size."])


def test_highlights_and_a_note_survive_a_reload_while_not_needed_is_chosen(page):
    open_hit(page, BODY)
    lock_grade(page)
    press_keys(page, "3 c v")
    page.locator("#answer [name=note]").fill("A note")
    page.locator(".reader").focus()
    press_keys(page, "h n")
    page.reload()
    judgment = submit_answer(page, "c")
    assert (get_quotes(judgment), judgment.note) == (["Eggs vary in size."], "A note")
