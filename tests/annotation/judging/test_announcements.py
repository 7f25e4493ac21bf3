import pytest
from playwright.sync_api import expect

from annotation.judging import rounds
from annotation.judging.announcements import count_required_answers
from annotation.models import Study
from tests.annotation.judging.test_rounds import add_check
from tests.support.assessor import AssessorClient
from tests.support.browser import find_accessibility_violations, sign_in
from tests.support.factories import add_member, make_study
from tests.support.hit_page import lock_grade, submit_answer


def add_rounds(study, practice_count, qualification_count):
    for kind, item_count in [("practice", practice_count), ("qualification", qualification_count)]:
        for index in range(item_count):
            add_check(study, kind, f"{kind}{index}")


def test_both_rounds_are_announced_counted_and_concluded(page):
    study = make_study()
    add_rounds(study, 1, 4)
    sign_in(page, add_member(study, allowance=2))
    page.goto("/studies/eggs/judge/")
    announcement, header = page.locator(".announcement"), page.locator(".task .eyebrow")
    for expected_text in ["1 result for practice", "round of 4 results", "need 3 right", "no more results"]:
        expect(announcement).to_contain_text(expected_text)
    expect(header).to_contain_text("Practice 1 of 1")
    assert find_accessibility_violations(page) == []
    lock_grade(page)
    submit_answer(page, "3 n")
    expect(page.get_by_text("Practice 1 of 1")).to_be_visible()
    with page.expect_navigation():
        page.get_by_role("link", name="Go on").click()
    expect(announcement).to_contain_text("Practice is over. Now comes a qualification round of 4 results")
    for position in range(1, 5):
        expect(header).to_contain_text(f"Qualification {position} of 4")
        expect(header).to_contain_text(f"{position} of 7 done")
        expect(announcement).to_have_count(int(position == 1))
        lock_grade(page)
        submit_answer(page, "3 n")
    expect(announcement).to_contain_text("You passed")
    for done_count in (5, 6):
        expect(header).to_contain_text(f"{done_count} of 7 done")
        lock_grade(page)
        submit_answer(page, "3 n")
        expect(announcement).to_have_count(0)
    expect(page.locator(".idle")).to_contain_text("7 results, including 1 for practice and 4 in the qual")


@pytest.mark.parametrize(("item_count", "pass_mark"), [(4, 0.7), (10, 0.7), (3, 1), (5, 0.2)])
@pytest.mark.parametrize("shortfall", [0, 1])
def test_the_announced_number_of_right_answers_is_the_least_that_passes(db, item_count, pass_mark, shortfall):
    study = make_study(queries=0, pass_mark=pass_mark)
    add_rounds(study, 0, item_count)
    assessor, required_count = AssessorClient(study), count_required_answers(item_count, pass_mark)
    assert f"You need {required_count} right" in assessor.get_page_html()
    for _ in range(required_count - shortfall):
        assessor.judge_hit()
    while judgment := assessor.lease_hit():
        assessor.post_step(judgment, "skip", skip_cause="other")
    page = assessor.get_page_html()
    assert ("You passed" in page, "did not pass" in page) == (not shortfall, bool(shortfall))


def test_someone_who_failed_is_given_a_next_step_that_works(study):
    add_check(study, "qualification", "test", accepted=[4])
    assessor = AssessorClient(study)
    assessor.judge_hit()
    assert all(
        text in assessor.get_page_html() for text in ("retake it", assessor.member.pseudonym, "Look again")
    )
    rounds.reset_qualification(assessor.member)
    assert all(text in assessor.get_page_html() for text in ("You need 1 right", "Qualification 1 of 1"))
    assessor.judge_hit()
    rounds.set_qualified(assessor.member, qualified=True)
    assert "You have been admitted" in assessor.get_page_html()
    assert "You passed" not in assessor.get_page_html()


def test_practice_alone_is_concluded_once_and_not_before_its_end(study):
    add_rounds(study, 2, 0)
    assessor = AssessorClient(study)
    assert "qualification" not in assessor.get_page_html()
    assessor.judge_hit()
    Study.objects.update(state="paused")
    assert "Practice is over" not in assessor.get_page_html()
    Study.objects.update(state="open")
    assessor.judge_hit()
    assert "Practice is over" in assessor.get_page_html()
    assessor.judge_hit()
    assert "Practice is over" not in assessor.get_page_html()
