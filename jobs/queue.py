"""Starting, finding, cancelling and retrying jobs."""

import json
import logging
from functools import partial
from typing import Any

from django.db import transaction
from django.db.models.functions import Now

from jobs.errors import sanitise_message
from jobs.models import Job, Queue, State
lazy from jobs import broker  # Celery is slow to load, and most processes never need it

logger = logging.getLogger(__name__)


def start(
    path: str,
    *,
    owner: str,
    title: str,
    arguments: dict[str, Any] | None = None,
    queue: str = Queue.DEFAULT,
    restricted: bool = True,
) -> Job:
    """Queue a call of `path(progress, **arguments)`. Return its job, or an identical one that is queued."""
    arguments = json.loads(json.dumps(arguments or {}))
    for queued_job in Job.objects.filter(owner=owner, path=path, state=State.QUEUED):
        if queued_job.arguments == arguments:
            return queued_job
    title = sanitise_message(title)
    job = Job(owner=owner, title=title, path=path, arguments=arguments, queue=queue, restricted=restricted)
    job.save()
    transaction.on_commit(partial(_send_to_broker, job))
    return job


def get_latest_job(owner: str, *paths: str) -> Job | None:
    """Return the owner's newest job with one of `paths`, or None."""
    return Job.objects.filter(owner=owner, path__in=paths).order_by("-pk").first()


def cancel_job(job: Job) -> None:
    """Cancel a queued job, or ask a running job's worker to stop it."""
    row = Job.objects.filter(pk=job.pk)
    row.filter(state=State.QUEUED).update(state=State.CANCELLED, ended_at=Now())
    row.filter(state=State.RUNNING).update(state=State.STOPPING)


def retry_job(job: Job) -> None:
    """Requeue the job if it failed or was cancelled."""
    ended = Job.objects.filter(pk=job.pk, state__in=[State.FAILED, State.CANCELLED])
    if ended.update(state=State.QUEUED, lapses=0, error="", started_at=None, ended_at=None):
        transaction.on_commit(partial(_send_to_broker, job))


def _send_to_broker(job: Job) -> None:
    try:
        broker.send_job(job)
    except Exception as error:
        logger.warning("The broker did not accept job %d (%s). A worker's sweep will find it.", job.pk, error)
