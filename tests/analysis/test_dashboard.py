import io
import json
import zipfile

import pytest
from django.urls import reverse

from analysis.answers import QUESTIONS
from analysis.models import Report
from analysis.reports import get_last_settings, start_report
from annotation.label_sets.storing import add_labels, create_label_set
from annotation.models import Role
from tests.support.browser import PHONE, find_accessibility_violations, sign_in
from tests.support.factories import add_judgment, add_member, create_client, make_study
from tests.support.simulated_studies import simulate_study, store_simulated_study
from tests.support.workers import run_queued_jobs

RESULTS = "/studies/eggs/results/"


@pytest.fixture
def client(study):
    return create_client(add_member(study, Role.RESEARCHER))


def generate_report(client, path="update/", **fields):
    response = client.post(RESULTS + path, fields)
    assert response.status_code == 302, response.text
    assert [(job.state, job.error) for job in run_queued_jobs()] == [("finished", "")]


def test_a_page_only_reads_and_says_when_the_report_is_stale(study, client):
    assert "There is no report yet" in client.get(RESULTS).text
    assert not run_queued_jobs()
    generate_report(client)
    assert "No judgment counts so far" in client.get(RESULTS + "agreement/").text
    assert "stale" not in client.get(RESULTS).text
    with study.lock_for_write():
        pass
    assert all("stale" in client.get(RESULTS + path).text for path in ["", "cost/"])
    generate_report(client)
    assert "stale" not in client.get(RESULTS).text


def test_a_study_with_only_runs_and_qrels_is_led_to_systems(study, client):
    study.runs.create(name="bm25", published=True)
    assert "Compare the systems" not in client.get(RESULTS).text
    add_labels(create_label_set(study, "nist", source="human", grade_count=4), {("q1", "d1-1"): 3}, "utsb")
    assert 'href="/studies/eggs/systems/">Compare the systems' in client.get(RESULTS).text
    add_judgment(add_member(study), study.pairs.first(), 1, 1)
    assert "Compare the systems" not in client.get(RESULTS).text


def test_a_sampled_study_refuses_to_score_partly_judged_queries(study, client):
    study.sample_waves.create(number=1, budget=2, measure="DCG@10", seed=0)
    start_report(study, {"unjudged_not_relevant": True})
    assert "Only a sample of this study's pairs is judged" in run_queued_jobs()[0].error
    generate_report(client)
    assert "describe the judged pairs, not the whole pool" in client.get(RESULTS + "record/").text


def test_a_failed_report_shows_its_cause(study, client):
    study.pairs.update(check_only=True)
    start_report(study)
    assert run_queued_jobs()[0].state == "failed"
    assert "has no pairs to report on" in client.get(RESULTS).text


def test_settings_are_kept_and_follow_a_run_that_is_replaced(study, client):
    first, second = (study.runs.create(name=name, published=True) for name in ["bm25", "dense"])
    generate_report(client, "settings/", k="5; 1", p="0.5", uts_run=first.pk, utsb_run=second.pk)
    study.runs.filter(pk=second.pk).update(published=False)
    replacement = study.runs.create(name="dense", published=True)
    generate_report(client)
    report = Report.objects.get_current(study)
    assert (report.settings["k"], report.p, report.uts_run, report.utsb_run) == (
        [1, 5],
        0.5,
        first,
        replacement,
    )
    replacement.delete()
    assert get_last_settings(study)["uts_run"] is None


@pytest.mark.parametrize("fields", [{"k": "ten"}, {"k": "2.5"}, {"k": "9" * 5000}, {"p": "nan"}, {"p": "0"}])
def test_bad_settings_start_nothing(client, fields):
    assert client.post(RESULTS + "settings/", {"k": "3", "p": "0.8"} | fields).status_code == 400
    assert not run_queued_jobs()


def test_only_two_different_runs_of_this_study_can_be_compared(study, client):
    own_run, foreign_run = (
        owner.runs.create(name="bm25", published=True) for owner in [study, make_study("other")]
    )
    for other in [foreign_run.pk, own_run.pk, ""]:
        fields = {"k": "3", "p": "0.8", "uts_run": own_run.pk, "utsb_run": other}
        assert client.post(RESULTS + "settings/", fields).status_code == 400


def test_files_download_one_by_one_or_together_and_not_for_assessors(study, client):
    generate_report(client)
    assert json.loads(client.get(RESULTS + "files/report.json").getvalue())["study"] == "eggs"
    assert client.get(RESULTS + "files/report.html")["Content-Disposition"].startswith("attachment")
    assert (
        "features.csv"
        in zipfile.ZipFile(io.BytesIO(client.get(RESULTS + "files/report.zip").getvalue())).namelist()
    )
    assert client.get(RESULTS + "files/../secret_key").status_code == 404
    assert create_client(add_member(study)).get(RESULTS + "files/report.json").status_code == 403


def test_every_question_reads_well_on_a_dark_phone_and_its_links_lead_somewhere(page):
    study = store_simulated_study(simulate_study(queries=20, results=6, effect=1), "eggs")
    grades = {key: len(key[1]) for key in study.pairs.values_list("query__key", "document__key")}
    add_labels(create_label_set(study, "gpt", source="model", grade_count=5), grades, "utsb")
    member = add_member(study, Role.RESEARCHER)
    generate_report(create_client(member))
    sign_in(page, member)
    page.set_viewport_size(PHONE)
    page.emulate_media(color_scheme="dark")
    page.goto(RESULTS)
    links = set()
    for tab in ["Summary", *(question.tab for question in reversed(QUESTIONS))]:
        page.get_by_label("Questions").get_by_role("link", name=tab).click()
        page.wait_for_load_state()
        assert find_accessibility_violations(page) == [], tab
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"], tab
        assert page.locator(".finding:has(.chart):not(:has(a[href*='queries/?']))").count() == 0, tab
        links |= set(page.locator(".finding a").evaluate_all("all => all.map(a => a.getAttribute('href'))"))
    background = page.locator(".chart svg > rect").first.evaluate("rect => getComputedStyle(rect).fill")
    assert background == page.locator(".card").first.evaluate(
        "card => getComputedStyle(card).backgroundColor"
    )

    client = create_client(member)
    assert any(link.startswith(reverse("queries", args=["eggs"])) for link in links)
    assert {link for link in links if client.get(link).status_code != 200} == set()


def test_a_stale_settings_form_keeps_a_newer_change(study, client):
    baseline = client.get(RESULTS + "settings/").context["form"]["baseline"].value()
    generate_report(client, "settings/", k="5, 20", p="0.8")
    generate_report(client, "settings/", k="3, 10", p="0.5", baseline=baseline)
    assert [get_last_settings(study)[name] for name in ["k", "p"]] == [[5, 20], 0.5]
    assert 'value="5, 20"' in client.get(RESULTS + "settings/").text
