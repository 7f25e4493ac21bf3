from datetime import timedelta

from django.utils import timezone

from jobs import attempts
from jobs.models import Job
from tests.support.sample_jobs import start_sample_job


def test_unclaimed_jobs_are_reported_without_failing_the_check(client, db):
    first, _ = start_sample_job("echo", value=1), start_sample_job("echo", value=2)
    Job.objects.update(created_at=timezone.now() - timedelta(hours=1))
    response = client.get("/health/")
    assert (response.status_code, response.json()["jobs"]) == (200, False)
    attempts.claim_job(first.pk)
    assert client.get("/health/").json()["jobs"] is True


def test_a_full_disk_fails_the_check(client, db, monkeypatch):
    monkeypatch.setattr("qrelab.home.get_free_bytes", lambda: 1000)
    response = client.get("/health/")
    assert (response.status_code, response.json()["disk"]) == (503, False)
