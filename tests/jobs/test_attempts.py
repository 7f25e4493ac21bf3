import random
from datetime import timedelta

import pytest
from django.contrib.auth.models import Group
from django.db import transaction
from django.utils import timezone

from jobs import attempts, broker, queue
from jobs.models import Job
from jobs.progress import ignore_progress
from tests.support.sample_jobs import start_sample_job
from tests.support.workers import run_queued_jobs

pytestmark = pytest.mark.django_db


def expire_leases():
    Job.objects.exclude(lease_until=None).update(lease_until=timezone.now() - timedelta(hours=1))
    attempts.sweep_expired_leases()


def get_state(job):
    return Job.objects.get(pk=job.pk).state


def test_a_job_stores_its_result():
    start_sample_job("echo", value={"alpha": 0.5})
    start_sample_job("divide", by=4)
    assert [(job.state, job.result) for job in run_queued_jobs()] == [
        ("finished", {"alpha": 0.5}),
        ("finished", 0.25),
    ]


def test_a_figure_that_is_not_a_number_is_stored_as_null():
    job = Job(path="tests.support.sample_jobs.echo", arguments={"value": [float("nan"), 1]})
    assert attempts.run_attempt(job, ignore_progress)["result"] == [None, 1]


def test_a_job_fails_with_its_cause():
    start_sample_job("raise_input_error")
    start_sample_job("divide", by=0)
    assert [job.error for job in run_queued_jobs()] == [
        "x.csv, row 3: <b> is not a grade.",
        "ZeroDivisionError: division by zero",
    ]


def test_a_queued_call_is_not_queued_twice():
    job = start_sample_job("echo", value=(1, 2))
    assert start_sample_job("echo", value=[1, 2]) == job
    assert start_sample_job("echo", value=3) != job
    attempts.claim_job(job.pk)
    assert start_sample_job("echo", value=[1, 2]) != job


def test_a_job_is_claimed_once_and_kept_while_its_lease_lasts():
    job = start_sample_job("echo")
    assert attempts.claim_job(job.pk).attempt == 1
    attempts.sweep_expired_leases()
    assert attempts.claim_job(job.pk) is None


def test_an_attempt_that_was_replaced_neither_publishes_nor_ends_the_job():
    job = start_sample_job("publish", name="x")
    first = attempts.claim_job(job.pk)
    expire_leases()
    second = attempts.claim_job(job.pk)
    attempts.store_outcome(first, attempts.run_attempt(first, ignore_progress))
    assert get_state(job) == "running"
    attempts.store_outcome(second, attempts.run_attempt(second, ignore_progress))
    assert list(Group.objects.values_list("name", flat=True)) == ["x by attempt 2"]


def test_a_job_that_keeps_losing_its_worker_fails_and_can_be_retried():
    job = start_sample_job("echo")
    while attempts.claim_job(job.pk):
        expire_leases()
    job.refresh_from_db()
    assert (job.attempt, job.error) == (4, "Its worker stopped responding. The job was tried 4 times.")
    queue.retry_job(job)
    attempts.claim_job(job.pk)
    expire_leases()
    assert run_queued_jobs()[0].state == "finished"


def test_a_cancelled_job_cannot_be_retried_until_its_process_has_ended():
    job = attempts.claim_job(start_sample_job("publish", name="x").pk)
    queue.cancel_job(job)
    queue.retry_job(job)
    assert get_state(job) == "stopping"
    assert attempts.run_attempt(job, ignore_progress) == {"state": "cancelled"}
    expire_leases()
    assert (get_state(job), Group.objects.count()) == ("cancelled", 0)


@pytest.mark.parametrize("seed", range(20))
def test_only_the_latest_attempt_finishes_a_job_in_any_order_of_events(seed):
    rng, job, open_attempts = random.Random(seed), start_sample_job("echo"), []
    finished_attempts = set()
    for _ in range(30):
        event = rng.choice(["claim", "claim", "lapse", "cancel", "retry", "requeue", "end"])
        if event == "claim":
            open_attempts += filter(None, [attempts.claim_job(job.pk)])
        elif event == "lapse":
            expire_leases()
        elif event in ("cancel", "retry"):
            getattr(queue, f"{event}_job")(job)
        elif open_attempts:
            attempt = open_attempts.pop(rng.randrange(len(open_attempts)))
            if event == "end":
                attempts.store_outcome(attempt, {"state": "finished", "result": attempt.attempt})
            else:
                attempts.requeue_job(attempt)
        job.refresh_from_db()
        assert (job.lease_until is not None) == (job.state in ("running", "stopping"))
        if job.state == "finished":
            finished_attempts |= {job.result, job.attempt}
    assert len(finished_attempts) <= 1


def test_the_message_is_sent_only_on_commit(django_capture_on_commit_callbacks, monkeypatch):
    sent = []
    monkeypatch.setattr(broker, "send_job", sent.append)
    with django_capture_on_commit_callbacks(execute=True):
        with transaction.atomic():
            start_sample_job("echo", value="undone")
            transaction.set_rollback(True)
        job = start_sample_job("echo")
        assert sent == []
    assert sent == [job]


def test_a_message_with_invalid_characters_is_sanitised_and_stored():
    job = attempts.claim_job(start_sample_job("raise_input_error").pk)
    job.arguments = {"cell": "a\0b\udcff"}
    attempts.store_outcome(job, attempts.run_attempt(job, ignore_progress))
    assert Job.objects.get().error == "x.csv, row 3: ab? is not a grade."
