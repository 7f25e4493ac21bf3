from playwright.sync_api import expect

from annotation.models import Role
from tests.support.browser import find_accessibility_violations, sign_in
from tests.support.factories import add_member
from tests.support.sampled_studies import make_pooled_study


def test_an_admin_draws_a_sample_reads_the_estimates_and_adds_a_wave(page):
    pooled = make_pooled_study()
    sign_in(page, add_member(pooled.study, Role.ADMIN))
    page.goto("/studies/eggs/systems/sample/")
    page.get_by_label("Budget").fill("60")
    page.get_by_label("Predictions").select_option("llm")
    page.get_by_role("button", name="Show the precision").click()
    expect(page.get_by_role("row", name="60 ±")).to_be_visible()
    page.get_by_role("button", name="Draw 60 pairs").click()
    expect(page.get_by_text("not complete")).to_be_visible()

    pooled.judge_pairs()
    page.get_by_role("link", name="Scores").first.click()
    expect(page.get_by_text("Predictions: llm (model-labelled).")).to_be_visible()
    page.get_by_role("link", name="poor").click()
    expect(page.get_by_text("settled: higher")).to_have_count(2)
    assert find_accessibility_violations(page) == []

    page.get_by_role("link", name="Add a wave").click()
    page.get_by_label("Budget").fill("10")
    page.get_by_role("button", name="Show the precision").click()
    expect(page.get_by_text("They use the prediction errors on the labels so far.")).to_be_visible()
    assert find_accessibility_violations(page) == []
    page.get_by_role("button", name="Draw 10 pairs").click()
    expect(page.get_by_text("Drew wave 2: 10 pairs.")).to_be_visible()
    assert pooled.study.pairs.filter(open_slots__gt=0).count() == 10
