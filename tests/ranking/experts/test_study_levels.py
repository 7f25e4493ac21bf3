"""A study's pages by level: in the browser, and as features of its report."""

import random

import numpy as np
import pytest

from analysis.models import StudyLevels
from analysis.reporting import charts
from annotation.models import Role, Study
from jobs.models import Job
from ranking.experts.expertise import blend_scores
from ranking.models import BloomModel
from tests.support.bloom import LEVEL_WORDS, TOPICS
from tests.support.browser import PHONE, find_accessibility_violations, sign_in
from tests.support.factories import add_judgment, add_member, add_pair, create_client, make_study
from tests.support.labelled import call_json_command
from tests.support.workers import run_queued_jobs

SEARCH, LEVELS = "/studies/eggs/rankers/expertise/", "/studies/eggs/rankers/levels/"


def test_the_control_reranks_at_once_after_one_job(page, bloom):
    study = make_study(queries=0)
    for level, level_word in enumerate(LEVEL_WORDS):
        for topic in TOPICS[:2]:
            add_pair(study, "q", f"{topic[:3]}{level}", body=f"{topic} {level_word}", title="<b>A page</b>")
    add_pair(study, "q", "bare", body="", title="cat", snippet="red")
    add_pair(study, "q", "check", body="cat", check_only=True)
    BloomModel.objects.create(model=bloom)
    sign_in(page, add_member(study, Role.RESEARCHER))
    page.goto(SEARCH)
    page.get_by_label("Query").fill("cat red")
    page.get_by_role("button", name="Search").click()
    page.wait_for_selector("[data-job]")
    [job] = run_queued_jobs()
    page.wait_for_selector(".ranked")
    results = job.result["results"]
    assert (len(results), results[0]["id"]) == (13, "bare")
    assert page.locator(".ranked .title").last.inner_text() == "<b>A page</b>"

    page.context.set_offline(True)
    for level, weight, best in [(6, 0.6, "cat5"), (3, 0.9, "cat2"), (0, 0.9, "bare")]:
        page.locator("#level").fill(str(level))
        page.locator("#weight").fill(str(weight))
        scores = blend_scores(
            [row["score"] for row in results], [row["shares"] for row in results], level or None, weight
        )
        displayed_ids = [
            text.split(" · ")[0] for text in page.locator(".ranked .eyebrow > :last-child").all_inner_texts()
        ]
        assert displayed_ids == [results[row]["id"] for row in np.argsort(-scores, kind="stable")]
        assert displayed_ids[0] == best
    page.set_viewport_size(PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    assert find_accessibility_violations(page) == []


def test_a_page_offers_only_the_models_that_a_command_added_and_only_its_own_searches(study, bloom):
    client = create_client(add_member(study, Role.RESEARCHER))
    assert "qrelab train_gate" in client.get(SEARCH).text
    model = BloomModel.objects.create(model=bloom)
    assert str(bloom.parent) not in client.get(SEARCH).text
    assert client.post(SEARCH, {"query": "egg", "model": str(bloom)}).status_code == 400
    other = create_client(add_member(make_study("other"), Role.RESEARCHER))
    other.post(SEARCH.replace("eggs", "other"), {"query": "egg", "model": model.pk})
    assert client.get(f"{SEARCH}{Job.objects.get().pk}/").status_code == 404


def test_levels_are_added_kept_up_to_date_and_removed_on_the_page(study, bloom):
    client = create_client(add_member(study, Role.RESEARCHER))
    client.post(LEVELS, {"model": BloomModel.objects.create(model=bloom).pk})
    assert [job.result for job in run_queued_jobs()] == [{"queries": 1, "pages": 6, "model": "bloom"}]
    assert Study.objects.get().revision > study.revision
    add_pair(study, "q1", "new")
    rows = client.get(LEVELS).context["added"]["rows"]
    assert [(sum(row["counts"]), row["missing"]) for row in rows] == [(2, 0), (6, 1)]
    client.post(LEVELS, {"remove": ""})
    assert not StudyLevels.objects.exists()


def test_the_report_finds_that_harder_needs_depend_more_on_the_page(db, bloom, monkeypatch):
    monkeypatch.setattr(charts, "render_chart", lambda spec, note: "<svg/>")
    monkeypatch.setattr(charts, "convert_to_pdf", str.encode)
    study, rng = make_study(queries=0, overlap=1), random.Random(0)
    assessor = add_member(study)
    for number in range(18):
        for result in range(3):
            texts = {
                "query": f"{LEVEL_WORDS[number % 6]} {rng.choice(TOPICS)}",
                "body": rng.choice(LEVEL_WORDS),
            }
            pair = add_pair(study, f"q{number}", f"d{number}-{result}", **texts)
            add_judgment(assessor, pair, 2, 2 + (number % 6 > result + 1))
    call_json_command("levels", "eggs", "--model", bloom)
    add_pair(study, "q0", "later", body="a page without a level")
    results = call_json_command("report", "eggs")
    tests = {row["feature"]: row for row in results["assessors"]["features"]}
    assert (len(tests), tests["query_bloom"]["significant"], tests["page_bloom"]["significant"]) == (
        15,
        True,
        False,
    )
    assert tests["query_bloom"]["mean"] - tests["query_bloom"]["mean_rest"] == pytest.approx(2.7, abs=0.5)
    assert "queries of a higher Bloom level" in results["assessors"]["answer"]
    assert "query_bloom" in {row["feature"] for row in results["reactions"]["importances"]}
    assert results["record"]["bloom"]["gate"] == "bloom"
