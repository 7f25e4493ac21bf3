"""Helpers that drive the HIT page in a browser, by keyboard."""

from annotation.models import Judgment
from tests.support.browser import sign_in
from tests.support.factories import add_member, add_pair, make_study

BODY = "Eggs vary in size. Boil a large egg for seven minutes. Then cool it in water."


def open_hit(page, *bodies, **settings):
    study = make_study(queries=0, **settings)
    for index, body in enumerate(bodies):
        add_pair(study, f"q{index}", f"d{index}", body=body)
    sign_in(page, add_member(study))
    page.goto("/studies/eggs/judge/")


def press_keys(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def lock_grade(page, grade="3"):
    press_keys(page, f"{grade} Enter")
    page.wait_for_selector(".page-text")


def submit_answer(page, keys=""):
    press_keys(page, f"{keys} Enter")
    page.wait_for_selector(".page-text", state="detached")
    return Judgment.stored.filter(status="finished").latest("finished_at")


def get_quotes(judgment):
    return [judgment.pair.document.body[start:end] for start, end in judgment.highlights]
