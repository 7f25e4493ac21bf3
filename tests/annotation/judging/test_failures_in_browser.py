"""What the page says and does when an answer cannot be stored."""

from playwright.sync_api import expect

from annotation.models import Judgment, Member
from tests.support.browser import sign_in
from tests.support.hit_page import BODY, get_quotes, lock_grade, open_hit, press_keys, submit_answer


def get_message(page):
    return page.locator("#answer .error-message")


def test_a_lasting_server_error_is_named_and_retried_only_a_few_times(page):
    page.clock.install()
    open_hit(page, BODY)
    lock_grade(page)
    requests = []
    page.route("**/finish/", lambda route: (requests.append(route), route.fulfill(status=500)))
    press_keys(page, "5 h Enter")
    expect(get_message(page)).to_contain_text("Not saved yet: the server reported error 500")
    for _ in range(100):
        if page.locator("#hit-container[aria-busy]").count():
            page.clock.fast_forward(1000)
    expect(get_message(page)).to_contain_text("tell whoever runs the study", timeout=20_000)
    page.clock.fast_forward(60_000)
    assert len(requests) == 5
    page.unroute("**/finish/")
    page.reload()
    expect(get_message(page)).to_contain_text("This answer is not saved yet")
    assert get_quotes(submit_answer(page)) == ["Eggs vary in size."]


def test_a_hung_server_is_reported_before_the_timeout_and_then_retried(page):
    page.clock.install()
    open_hit(page, BODY)
    lock_grade(page)
    page.route("**/finish/", lambda route: None, times=1)
    with page.expect_request("**/finish/"):
        press_keys(page, "3 n Enter")
    page.clock.fast_forward(2000)
    expect(get_message(page)).to_contain_text("the server is slow to respond")
    page.clock.fast_forward(40_000)
    page.wait_for_selector(".idle")
    assert Judgment.stored.get().status == "finished"


def test_an_answer_is_stored_after_signing_in_again_in_another_tab(page):
    open_hit(page, BODY)
    lock_grade(page)
    user = Member.objects.get().user
    user.set_password("a long password")  # ends the session
    user.save()
    press_keys(page, "5 h Enter")
    expect(get_message(page)).to_contain_text("you are signed out")
    with page.expect_popup() as popup:
        get_message(page).get_by_role("link", name="Sign in").click()
    popup.value.get_by_label("Username").fill(user.username)
    popup.value.get_by_label("Password").fill("a long password")
    popup.value.get_by_role("button", name="Sign in").click()
    popup.value.wait_for_selector(".page-text")
    page.locator(".reader").focus()
    assert get_quotes(submit_answer(page)) == ["Eggs vary in size."]


def test_a_refused_answer_is_reported_and_kept(page):
    open_hit(page, BODY)
    lock_grade(page)
    page.context.clear_cookies()
    sign_in(page, Member.objects.get())  # without a CSRF cookie
    press_keys(page, "5 h Enter")
    expect(get_message(page)).to_contain_text("error 403")
    with page.expect_navigation():
        get_message(page).get_by_role("link").click()
    expect(get_message(page)).to_contain_text("This answer is not saved yet")
    assert get_quotes(submit_answer(page)) == ["Eggs vary in size."]


def test_an_answer_to_a_removed_result_is_reported(page):
    open_hit(page, BODY)
    lock_grade(page)
    Judgment.stored.all().delete()
    press_keys(page, "3 n Enter")
    expect(get_message(page)).to_contain_text("this result was changed or removed")


def test_escape_cancels_an_offline_skip_and_leaves_the_keys_working(page):
    open_hit(page, BODY)
    page.context.set_offline(True)
    press_keys(page, "s 1 Enter")
    expect(page.locator("#skip .error-message")).to_contain_text("cannot be reached")
    press_keys(page, "Escape")
    expect(get_message(page)).to_contain_text("did not confirm the skip")
    page.context.set_offline(False)
    lock_grade(page)
    assert submit_answer(page, "3 n").status == "finished"
