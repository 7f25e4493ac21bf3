import re
from importlib.util import find_spec
from pathlib import Path

import pytest
from django.urls import reverse
from playwright.sync_api import expect

from annotation.models import Role
from jobs import attempts, queue
from jobs.models import SITE_OWNER, Job
from qrelab.server import job_results
from ranking.models import InterventionReport, Probing, Training
from tests.support.browser import find_accessibility_violations, sign_in
from tests.support.factories import add_member, create_client, make_study
from tests.support.workers import run_queued_jobs


def start_job(study, function="raise_input_error", **options):
    return queue.start(
        f"tests.support.sample_jobs.{function}", owner=study.owner_key, title="Read x.csv", **options
    )


def test_a_failed_job_shows_its_cause_and_can_be_retried(study):
    job = start_job(study, restricted=False)
    run_queued_jobs()
    client = create_client(add_member(study, Role.RESEARCHER))
    page = client.get(reverse("jobs", args=[study.slug])).text
    assert "x.csv, row 3: &lt;b&gt; is not a grade." in page
    assert "Retry" in page
    response = client.post(reverse("retry-job", args=[study.slug, job.pk]), {"next": "/studies/eggs/?a=1"})
    assert response.url == "/studies/eggs/?a=1"
    assert Job.objects.values_list("state", "error").get() == ("queued", "")


@pytest.mark.parametrize("route", ["cancel-job", "retry-job"])
def test_a_researcher_cannot_read_or_change_an_admins_job(study, route):
    job = start_job(study)
    run_queued_jobs()
    researcher = create_client(add_member(study, Role.RESEARCHER))
    for url in [reverse("jobs", args=[study.slug]), reverse("job", args=[study.slug, job.pk])]:
        page = researcher.get(url).text
        assert "Failed" in page
        assert "x.csv" not in page
    url = reverse(route, args=[study.slug, job.pk])
    assert researcher.post(url).status_code == 403
    assert create_client(add_member(study, Role.ADMIN)).post(url).status_code == 302


@pytest.mark.parametrize("route", ["job", "cancel-job", "retry-job"])
def test_another_studys_job_does_not_exist(study, route):
    job = start_job(make_study("other"))
    client = create_client(add_member(study, Role.ADMIN))
    assert client.post(reverse(route, args=[study.slug, job.pk])).status_code == 404


def test_a_job_of_no_study_is_for_the_sites_admins_alone(study):
    job = queue.start("tests.support.sample_jobs.echo", owner=SITE_OWNER, title="Train")
    admin, url = add_member(study, Role.ADMIN), reverse("cancel-job", args=[study.slug, job.pk])
    assert create_client(admin).post(url).status_code == 404
    admin.user.is_superuser = True
    admin.user.save()
    assert "Cancelled" in create_client(admin).post(url, follow=True).text


@pytest.mark.parametrize("next_url", ["https://example.org/", "//example.org/", "sign-in", ""])
def test_cancelling_never_redirects_off_the_site(study, next_url):
    job = start_job(study)
    client = create_client(add_member(study, Role.ADMIN))
    response = client.post(reverse("cancel-job", args=[study.slug, job.pk]), {"next": next_url})
    assert response.url == reverse("jobs", args=[study.slug])
    assert Job.objects.get().state == "cancelled"


def test_the_page_follows_a_job_and_cancels_it_in_a_browser(page):
    study = make_study()
    job = start_job(study)
    sign_in(page, add_member(study, Role.ADMIN))
    page.goto(reverse("jobs", args=[study.slug]))
    expect(page.get_by_text("Waiting for a worker")).to_be_visible()

    attempt = attempts.claim_job(job.pk)
    Job.objects.update(stage="Reading", done=1200, total=4800)
    expect(page.get_by_text("Reading: 1,200 of 4,800")).to_be_visible()
    assert find_accessibility_violations(page) == []
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_text("Stopping")).to_be_visible()
    attempts.requeue_job(attempt)
    page.get_by_role("button", name="Retry").click()
    expect(page.get_by_text("Waiting for a worker")).to_be_visible()


def add_finished_job(study, path, result=None, **fields):
    fields = {"owner": study.owner_key, "restricted": False} | fields
    return Job.objects.create(path=path, title="Work", state="finished", result=result, **fields)


def follow_result_link(client, job):
    link = f"/studies/eggs/jobs/{job.pk}/result/"
    assert f'href="{link}"' in client.get("/studies/eggs/jobs/").text
    response = client.get(link, follow=True)
    assert response.status_code == 200
    return response


def test_a_finished_job_links_to_the_page_of_its_result(study):
    client = create_client(add_member(study, Role.ADMIN))
    probing = Probing.objects.create(study=study, probed=[], blocks=[])
    report = InterventionReport.objects.create(study=study, blocks=[])
    training = Training.objects.create(study=study, name="out", folder="/out")
    call = {"preview": False, "title": "x.csv", "form_path": ""}
    for path, result, arguments, expected in [
        ("analysis.tasks.generate_report", {"report": 1}, {}, "results/"),
        ("analysis.quality.tasks.compute_audit", {}, {}, "quality/"),
        ("ranking.probing.tasks.run_probes", {"probing": probing.pk}, {}, f"rankers/probes/{probing.pk}/"),
        (
            "ranking.interventions.tasks.run_interventions",
            {"report": report.pk},
            {},
            f"rankers/interventions/{report.pk}/",
        ),
        ("ranking.training.tasks.train_ranker", {}, {"out": "/out"}, f"rankers/trained/{training.pk}/"),
        ("ranking.study.tasks.rank_study", {}, {}, "rankers/"),
        ("annotation.pages.tasks.fetch_pages", {}, {}, "data/fetch/"),
        ("annotation.importers.tasks.run_import_job", {}, call, "data/imports/{job.pk}/"),
    ]:
        job = add_finished_job(study, path, result, arguments=arguments)
        redirects = follow_result_link(client, job).redirect_chain
        assert redirects == [(f"/studies/eggs/{expected.format(job=job)}", 302)], path


def test_the_job_paths_that_have_pages_exist():
    source = Path(job_results.__file__).read_text()
    paths = set(re.findall(r'"((?:analysis|annotation|ranking)\.[\w.]+)"', source))
    assert len(paths) > 10
    for path in paths:
        module_name, _, function_name = path.rpartition(".")
        assert f"def {function_name}(" in Path(find_spec(module_name).origin).read_text(), path


def test_a_job_without_a_page_shows_what_it_returned(study):
    result = {"rankers": [{"name": "<b>", "ndcg_10": 0.123456789}]}
    job = add_finished_job(study, "ranking.evaluation.tasks.evaluate_rankers", result, restricted=True)
    page = follow_result_link(create_client(add_member(study, Role.ADMIN)), job).text
    assert "rankers › 1 › ndcg 10</th><td>0.123457<" in page and "&lt;b&gt;" in page
    researcher = create_client(add_member(study, Role.RESEARCHER))
    assert "See the result" not in researcher.get("/studies/eggs/jobs/").text
    assert researcher.get(f"/studies/eggs/jobs/{job.pk}/result/").status_code == 403
