"""One attempt at a job: claiming it, calling its function, and storing its outcome."""

import json
import logging
from contextvars import ContextVar
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import Expression, F, QuerySet
from django.db.models.functions import Now
from django.utils.module_loading import import_string

from jobs.errors import InputError, Stopped, format_error, sanitise_message
from jobs.models import Job, State
from jobs.progress import Progress

MAX_LAPSES = 4
_QUEUED_FIELDS = {"state": State.QUEUED, "lease_until": None, "started_at": None}

logger = logging.getLogger(__name__)
_current_job: ContextVar[Job | None] = ContextVar("job", default=None)

JobOutcome = dict[str, Any]  # the fields of a job that has ended


def build_lease_expiry() -> Expression:
    """Return the expiry of a lease that starts now, by the database clock that all machines share."""
    return Now() + timedelta(seconds=settings.JOB_LEASE_SECONDS)


def claim_job(job_id: int) -> Job | None:
    """Start a new attempt and return the job, or None if it is no longer queued."""
    initial_fields = {"started_at": Now(), "stage": "", "done": 0, "total": None}
    with transaction.atomic():
        is_claimed = Job.objects.filter(pk=job_id, state=State.QUEUED).update(
            state=State.RUNNING, attempt=F("attempt") + 1, lease_until=build_lease_expiry(), **initial_fields
        )
        return Job.objects.get(pk=job_id) if is_claimed else None


def get_current_attempt(job: Job) -> QuerySet[Job]:
    """Return a query that matches the job's row only while `job.attempt` is in progress."""
    return Job.objects.filter(pk=job.pk, attempt=job.attempt, state__in=[State.RUNNING, State.STOPPING])


def run_attempt(job: Job, progress: Progress) -> JobOutcome:
    """Call the job's function and return the outcome, without storing it."""
    token = _current_job.set(job)
    try:
        result = import_string(job.path)(progress, **job.arguments)
        result = json.loads(json.dumps(result), parse_constant=lambda name: None)  # JSON columns reject NaN
    except Stopped:
        return {"state": State.CANCELLED}
    except Exception as error:
        if not isinstance(error, InputError):
            logger.exception("Job %d failed", job.pk)
        return {"state": State.FAILED, "error": sanitise_message(format_error(error))}
    finally:
        _current_job.reset(token)
    return {"state": State.FINISHED, "result": result}


def store_outcome(job: Job, outcome: JobOutcome) -> None:
    """End the job with `outcome`, unless another attempt has replaced this one."""
    get_current_attempt(job).update(**outcome, lease_until=None, ended_at=Now())


def requeue_job(job: Job) -> None:
    """Requeue a job whose attempt was stopped, or mark it cancelled if a user requested that."""
    get_current_attempt(job).filter(state=State.RUNNING).update(**_QUEUED_FIELDS)
    store_outcome(job, {"state": State.CANCELLED})


def requeue_lapsed_jobs(jobs: QuerySet[Job], reason: str) -> None:
    """Requeue jobs whose worker exited without a result; fail them after `MAX_LAPSES` attempts."""
    end_fields = {"lease_until": None, "ended_at": Now()}
    running = jobs.filter(state=State.RUNNING)
    with transaction.atomic():
        jobs.filter(state=State.STOPPING).update(state=State.CANCELLED, **end_fields)
        running.filter(lapses__gte=MAX_LAPSES - 1).update(
            state=State.FAILED, error=f"{reason} The job was tried {MAX_LAPSES} times.", **end_fields
        )
        running.update(lapses=F("lapses") + 1, **_QUEUED_FIELDS)


def sweep_expired_leases() -> None:
    """Requeue or fail the jobs whose lease has expired."""
    lapsed = Job.objects.filter(state__in=[State.RUNNING, State.STOPPING], lease_until__lt=Now())
    if lapsed.exists():
        requeue_lapsed_jobs(lapsed, "Its worker stopped responding.")


def get_current_job() -> Job | None:
    """Return the job that is calling this function, or None in a foreground command."""
    return _current_job.get()


def confirm() -> None:
    """Raise Stopped if this attempt was cancelled or replaced. Call it in the publishing transaction."""
    if job := get_current_job():
        running = get_current_attempt(job).filter(state=State.RUNNING)
        if not running.update(lease_until=build_lease_expiry()):
            raise Stopped
