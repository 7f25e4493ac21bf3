"""The health check, for a load balancer or a monitor."""

from contextlib import suppress
from datetime import timedelta

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.db import Error, connection, transaction
from django.db.models.functions import Now
from django.http import HttpRequest, JsonResponse
from django.views.decorators.cache import never_cache

from annotation.models import Study
from jobs.models import Job, State
from qrelab import home

WRITE_TIMEOUT_SECONDS = 5


@login_not_required
@never_cache
def check_health(request: HttpRequest) -> JsonResponse:
    """Return the status as JSON. Judging needs no worker, so stalled jobs do not fail the check."""
    checks = {"database": False, "disk": not home.is_disk_low(), "jobs": False}
    with suppress(Error):
        _check_write_access()
        checks |= {"database": True, "jobs": _are_jobs_progressing()}
    return JsonResponse(checks, status=200 if checks["database"] and checks["disk"] else 503)


def _check_write_access() -> None:
    """Raise a database error if the database is read-only, or a write lock is not released in time."""
    with connection.limit_lock_wait(WRITE_TIMEOUT_SECONDS):  # type: ignore[attr-defined]
        with transaction.atomic():
            Study.stored.filter(pk=0).update(revision=0)  # matches no row, but requires write access
            # PostgreSQL has a lock for each study. SQLite has one, and ignores `select_for_update`.
            unlocked = Study.objects.select_for_update(skip_locked=True, no_key=True)
            locked_studies = list(Study.objects.exclude(pk__in=list(unlocked.values_list("pk", flat=True))))
        for study in locked_studies:
            with study.lock_for_write(changes_results=False):
                pass


def _are_jobs_progressing() -> bool:
    cutoff = Now() - timedelta(seconds=2 * settings.JOB_LEASE_SECONDS)
    running = Job.objects.filter(state__in=[State.RUNNING, State.STOPPING])
    busy_queues = running.filter(lease_until__gt=Now()).values("queue")
    stalled = Job.objects.filter(state=State.QUEUED, created_at__lt=cutoff).exclude(queue__in=busy_queues)
    return not (stalled.exists() or running.filter(lease_until__lt=cutoff).exists())
