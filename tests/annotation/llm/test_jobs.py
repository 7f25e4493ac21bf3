"""Interrupting, resuming and deleting an LLM's work."""

import io
import json
import os
import subprocess
import sys

import pytest
from django.core.management import CommandError, call_command

from annotation.lifecycle.cloning import clone_study
from annotation.lifecycle.queries import correct_query
from annotation.llm import tasks
from annotation.models import Label, LabelSet, Pair, Query, Role
from annotation.models.llm import LlmAnswer, LlmJudgment
from jobs import queue
from jobs.models import Job, State
from tests.support.factories import add_member, create_client, make_study
from tests.support.llm_server import KEY, answer_normally
from tests.support.site import ROOT, Site, wait_until
from tests.support.workers import run_queued_jobs


def interleave(monkeypatch, action):
    """Call `action` once, between the responses of the first pairs and the storing of their labels."""
    store_outcomes, actions = tasks.storing.store_outcomes, [action]

    def store_after_action(label_set, config, outcomes):
        if outcomes and actions:
            actions.pop()()
        store_outcomes(label_set, config, outcomes)

    monkeypatch.setattr(tasks.storing, "store_outcomes", store_after_action)


def test_a_killed_command_resumes_and_excludes_a_second_run_meanwhile(
    transactional_db, server, judge, tmp_path
):
    make_study()
    site = Site.share_test_database(tmp_path, QRELAB_LLM_URL=server.url, QRELAB_LLM_KEY=KEY)
    server.respond = lambda request: (
        server.closing.wait() and None if len(server.requests) == 6 else answer_normally(request)
    )
    arguments = "judge eggs --name llm --model tiny --yes --concurrency 1"
    with subprocess.Popen([sys.executable, ROOT / "manage.py", *arguments.split()], env=site.env) as command:
        try:
            wait_until(lambda: len(server.requests) == 6 or command.poll() is not None)
            with pytest.raises(CommandError, match="tiny is already judging study eggs"):
                judge()
        finally:
            command.kill()
    assert (LlmJudgment.objects.count(), LlmAnswer.objects.count()) == (2, 5)
    summary = judge()
    assert (summary["labelled"], summary["requests"], Label.objects.count()) == (6, 12, 12)
    assert (len(server.answered_requests), server.count_repeated_answers()) == (12, 0)
    # Closing the database's file in this process would release SQLite's POSIX locks on it.
    search = subprocess.run(["grep", "-rlF", "-e", KEY, site.home], capture_output=True)
    assert (search.returncode, search.stdout) == (1, b"")


def test_a_cancelled_job_keeps_the_answers_that_were_paid_for(study, server, judge, monkeypatch):
    judge("--queue", "--concurrency", 4)
    interleave(monkeypatch, lambda: queue.cancel_job(Job.objects.get()))
    [job] = run_queued_jobs()
    assert job.state == State.CANCELLED and not Label.objects.exists()
    queue.retry_job(job)
    assert run_queued_jobs()[0].result["labelled"] == 6
    assert (len(server.requests), server.count_repeated_answers()) == (12, 0)
    assert LabelSet.objects.get().details["usage"]["requests"] == 12


def test_jobs_take_turns_and_try_a_failing_pair_once(study, server, judge, monkeypatch):
    monkeypatch.setattr(tasks, "ROUND_SECONDS", 0)
    server.respond = lambda request: (
        "?" if request.data["title"].endswith("1-1") else answer_normally(request)
    )
    for model in ("first", "second"):
        judge("--queue", "--name", model, "--model", model, "--concurrency", 1)
    jobs = run_queued_jobs()
    assert [job.result["name"] for job in jobs[:4]] == ["first", "second", "first", "second"]
    assert [(job.result["labelled"], job.result["failed"]) for job in jobs[-2:]] == [(5, 1), (5, 1)]
    assert len(server.requests) == 22


def test_a_later_run_keeps_the_prices_and_does_not_lift_a_queued_job_s_cap(study, server, judge):
    judge("--queue", "--input-price", 100, "--output-price", 100, "--max-cost", 0.01)
    assert judge("--max-pairs", 1, "--max-cost", 100)["cost"] == pytest.approx(2 * 550 * 100 / 1e6)
    judge("--queue", "--max-pairs", 2)
    assert [job.result["labelled"] for job in run_queued_jobs()] == [1, 2]


def test_a_worker_with_another_endpoint_sends_nothing(study, server, judge, monkeypatch):
    judge("--queue")
    monkeypatch.setenv("QRELAB_LLM_URL", f"{os.environ['QRELAB_LLM_URL']}/other")
    [job] = run_queued_jobs()
    assert "Nothing was sent" in job.error and not server.requests


def test_a_corrected_query_loses_its_labels_and_is_judged_again(study, server, judge):
    judge()
    correct_query(Query.objects.get(key="q1"), "poach an egg")
    assert set(Label.objects.values_list("query_key", flat=True)) == {"q2"}
    assert judge()["labelled"] == 6
    assert [request.data["query"] for request in server.requests[12:]] == ["poach an egg"] * 6


def import_change(tmp_path, column, value, *options):
    """Import `value` into `column` of the pair q1, d1-1, and return the command's output."""
    path, output = tmp_path / "change.csv", io.StringIO()
    path.write_text(f"query_id,doc_id,{column}\nq1,d1-1,{value}\n")
    call_command("import_pairs", "eggs", path, *options, stdout=output)
    return output.getvalue()


@pytest.mark.parametrize(("column", "request_count"), [("body", 1), ("title", 2)])
def test_an_import_that_replaces_text_deletes_its_labels(
    study, server, judge, tmp_path, column, request_count
):
    judge()
    note = "The LLM labels of 1 changed pair are deleted"
    assert note in import_change(tmp_path, column, "Egg chairs", "--preview") and Label.objects.count() == 12
    assert note in import_change(tmp_path, column, "Egg chairs")
    assert not Label.objects.filter(doc_key="d1-1").exists() and Label.objects.count() == 10
    assert (judge()["labelled"], len(server.requests)) == (6, 12 + request_count)


@pytest.mark.parametrize(("column", "value"), [("rank", 9), ("description", "A soft yolk")])
def test_an_import_that_replaces_no_text_keeps_the_labels(study, server, judge, tmp_path, column, value):
    judge()
    assert "LLM" not in import_change(tmp_path, column, value) and Label.objects.count() == 12


def test_a_kept_label_quotes_nothing_from_a_new_body(study, server, judge, tmp_path):
    judge()
    import_change(tmp_path, "body", "Egg chairs for sale. " * 9, "--if-changed", "keep")
    call_command("export", "eggs", "labels", "--labels", "llm", "--out", path := tmp_path / "llm.jsonl")
    changed, unchanged, *_ = map(json.loads, path.read_text().splitlines())
    assert (changed["utsb_label"], changed["quotes"], changed["highlights"]) == (3, "[]", "[]")
    assert unchanged["quotes"] == '["boil for seven minutes"]'
    client = create_client(add_member(study, Role.RESEARCHER))
    html = client.get(f"/studies/eggs/llm/{LabelSet.objects.get().pk}/").text
    assert html.count("The page has changed since") == 1 and html.count("<blockquote") == 5


def test_a_pair_that_changes_during_its_request_gets_no_stale_label(study, server, judge, monkeypatch):
    interleave(monkeypatch, lambda: Pair.objects.filter(document__key="d1-1").update(title="New"))
    assert (judge("--concurrency", 1)["pending"], Label.objects.filter(doc_key="d1-1").count()) == (1, 0)
    assert judge()["labelled"] == 6


def test_removing_a_pair_removes_its_labels(study, server, judge):
    judge()
    call_command("remove", "eggs", "--pair", "q1", "d1-1", "--confirm", "eggs")
    assert (LlmJudgment.objects.count(), Label.objects.count()) == (5, 10)


def test_an_undone_set_can_be_made_again_at_no_cost(study, server, judge):
    judge()
    call_command("undo_import", "eggs", "--confirm", "eggs")
    assert not (LabelSet.stored.exists() or LlmJudgment.objects.exists() or Label.stored.exists())
    assert (judge()["labelled"], len(server.requests)) == (6, 12)


def test_a_clone_has_none_of_it_and_deleting_the_study_deletes_all_of_it(study, server, judge):
    judge()
    clone_study(study, "copy", with_pairs=True)
    call_command("delete_study", "eggs", "--confirm", "eggs")
    assert not any(model._base_manager.exists() for model in (LabelSet, Label, LlmJudgment, LlmAnswer))
