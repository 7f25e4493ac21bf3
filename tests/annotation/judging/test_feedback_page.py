"""The feedback page of a practice HIT, in a browser."""

from annotation.gold.questions import save_question
from tests.support.assessor import AssessorClient
from tests.support.browser import sign_in
from tests.support.factories import make_study


def test_long_feedback_opens_at_its_top_on_a_phone_and_enter_continues(phone):
    study = make_study()
    save_question(
        study.pairs.first(), kind="practice", utsb_accepted=[4], feedback="It lists the times.\n" * 40
    )
    assessor = AssessorClient(study)
    answer = assessor.judge_hit()
    sign_in(phone, assessor.member)
    phone.goto(f"{assessor.url}{answer.pk}/feedback/")
    phone.wait_for_selector("a.primary:focus")
    assert phone.evaluate("scrollY") == 0
    phone.keyboard.press("Enter")
    phone.wait_for_selector(".hit.snippet")
