import json

from django.core.management import call_command

from annotation.models import Document, Pair, Role
from annotation.pages import crawler, documents, tasks
from jobs import queue
from tests.support.factories import add_member, add_pair, create_client, make_study
from tests.support.web import ARTICLE, build_response, respond_in_sequence
from tests.support.workers import run_queued_jobs


def make_study_with_urls(server, *paths):
    study = make_study(queries=0)
    for path in paths:
        add_pair(study, "q", path, url=f"{server.url}/{path}", body="", title="", snippet="")
    return study


def test_fetched_pages_become_judgeable_and_a_failure_can_be_retried(db, serve, capsys):
    server = serve(
        {
            "/a": build_response(ARTICLE),
            "/b": respond_in_sequence(build_response("Oh no", 500), build_response("<p>Back again")),
        }
    )
    study = make_study_with_urls(server, "a", "a#part", "b")
    add_pair(study, "q", "whole", url=server.url + "/whole")

    def run_command(*options):
        call_command("fetch_pages", "eggs", "--json", *options)
        return json.loads(capsys.readouterr().out)

    assert (run_command("--preview")["waiting"], server.requests) == (3, [])
    assert run_command() == run_command()
    assert run_command()["causes"] == {"the server answered 500 Internal Server Error": 1}
    assert sorted(server.paths) == ["/a", "/b", "/robots.txt"]
    pair = Pair.objects.get(document__key="a#part")
    assert (pair.title, pair.snippet_made, pair.open_slots) == ("Eggs", True, 2)
    assert "<b>egg</b>" in pair.document.snapshot
    assert Pair.objects.get(document__key="b").open_slots == 0

    assert run_command("--retry") == {
        "with_a_body": 4,
        "waiting": 0,
        "failed": 0,
        "without_a_url": 0,
        "with_a_layout": 3,
        "with_missing_assets": 0,
        "causes": {},
    }
    assert Document.objects.values_list("body", "fetch_error").get(key="b") == ("Back again", "")


def test_each_round_of_the_job_queues_the_next(db, serve, monkeypatch):
    monkeypatch.setattr(tasks, "ROUND_SECONDS", 0.1)
    monkeypatch.setattr(crawler, "DELAY_SECONDS", 0.12)
    server = serve({f"/{name}": build_response(ARTICLE) for name in "abc"})
    tasks.queue_fetch(make_study_with_urls(server, *"abc"))
    jobs = run_queued_jobs()
    assert {job.state for job in jobs} == {"finished"}
    assert len(jobs) >= 3
    assert jobs[-1].result["with_a_body"] == 3
    assert sorted(server.paths) == ["/a", "/b", "/c", "/robots.txt"]


def test_a_cancelled_round_stores_nothing_more_and_queues_no_other(db, serve, monkeypatch):
    study = make_study_with_urls(serve({"/a": build_response(ARTICLE)}), "a", "b")
    job, store = tasks.queue_fetch(study), tasks.store_pages
    monkeypatch.setattr(tasks, "store_pages", lambda *arguments: (queue.cancel_job(job), store(*arguments)))
    assert [job.state for job in run_queued_jobs()] == ["cancelled"]
    assert documents.select_pending_documents(study).count() == 2


def test_only_an_admin_fetches_and_the_page_shows_each_cause(db, serve):
    server = serve(
        {
            "/a": respond_in_sequence(
                build_response("<title>Not found | <i>Shop</title>Gone"), build_response(ARTICLE)
            )
        }
    )
    study = make_study_with_urls(server, "a")
    url, admin = "/studies/eggs/data/fetch/", create_client(add_member(study, Role.ADMIN))
    assert create_client(add_member(study, Role.RESEARCHER)).post(url).status_code == 403
    assert create_client(add_member(make_study("other"), Role.ADMIN)).post(url).status_code == 404
    assert "1 page to fetch" in admin.get(url).text
    admin.post(url)
    admin.post(url)
    assert len(run_queued_jobs()) == 1
    assert "It is an error page: “Not found | &lt;i&gt;Shop”" in admin.get(url).text
    admin.post(url, {"retry": ""})
    run_queued_jobs()
    assert "Every document has its body" in admin.get(url).text
