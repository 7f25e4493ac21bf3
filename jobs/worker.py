"""A worker: Celery's solo pool on one queue, and a sweep for lost messages and expired leases."""

import logging
import threading
import time
from contextlib import suppress

from django.conf import settings
from django.db import Error, connection

from jobs import attempts, broker
from jobs.errors import format_error
from jobs.models import Job, State
from jobs.monitor import AttemptMonitor

_CELERY_OPTIONS = {"without_mingle": True, "without_gossip": True, "without_heartbeat": True}

logger = logging.getLogger(__name__)


class Worker:
    def __init__(self, queue: str, stop_event: threading.Event) -> None:
        self._queue = queue
        self._stop_event = stop_event
        self._job_lock = threading.Lock()

    def run(self) -> None:
        """Run jobs until `stop_event` is set. A job in progress is then requeued."""
        threading.Thread(target=self._consume_messages, daemon=True).start()
        while not self._stop_event.is_set():
            if not self._run_job(None):
                self._stop_event.wait(settings.JOB_LEASE_SECONDS / 6)
        self._job_lock.acquire()

    def _consume_messages(self) -> None:
        @broker.app.task(name=broker.TASK_NAME)  # type: ignore[untyped-decorator]
        def handle_message(job_id: int) -> None:
            self._run_job(job_id)
            with suppress(Exception):
                broker.delete_delivered_messages()

        while True:
            try:
                broker.create_queues()
                broker.app.WorkController(queues=[self._queue], pool="solo", **_CELERY_OPTIONS).start()
            except Exception as error:
                logger.warning("The broker is unavailable, so jobs start later. %s", format_error(error))
            time.sleep(settings.JOB_LEASE_SECONDS)

    def _run_job(self, job_id: int | None) -> bool:
        """Run job `job_id` or, with None, sweep and run the oldest queued job. Return whether one ran."""
        with self._job_lock:
            if self._stop_event.is_set():
                return False
            try:
                connection.close_if_unusable_or_obsolete()
                queued_jobs = Job.objects.filter(state=State.QUEUED, queue=self._queue).order_by("pk")
                if job_id is None:
                    attempts.sweep_expired_leases()
                else:
                    queued_jobs = queued_jobs.filter(pk=job_id)
                queued_id = queued_jobs.values_list("pk", flat=True).first()
                job = attempts.claim_job(queued_id) if queued_id else None
            except Error as error:
                logger.warning("The job table is unavailable. %s", format_error(error))
                connection.close()
                return False
            if job:
                logger.info("Job %d starts: %s", job.pk, job.title)
                AttemptMonitor(job, self._stop_event).run()
            return job is not None
