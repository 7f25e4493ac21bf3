"""A worker's side of an attempt: it starts the job's process, renews the lease, and stores the outcome."""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

from django.conf import settings
from django.db import DataError, Error, connection

from jobs import attempts
from jobs.attempts import JobOutcome
from jobs.errors import format_error
from jobs.models import Job, State

GRACE_SECONDS = 10  # for a stopped job to clean up
_HEARTBEAT_SECONDS = 0.5

logger = logging.getLogger(__name__)


class AttemptMonitor:
    def __init__(self, job: Job, stop_event: threading.Event) -> None:
        self._job = job
        self._stop_event = stop_event  # set when the worker is to shut down
        self._unsaved_progress: dict[str, Any] = {}
        self._renewed_at = time.monotonic()
        self._terminated_at: float | None = None

    def run(self) -> None:
        """Run the attempt in a child process, and return once its whole process group has exited."""
        worker_pipe, child_pipe = Pipe()
        with worker_pipe:
            try:
                with child_pipe:
                    child = self._start_child(child_pipe.fileno())
            except OSError as error:
                return self._store_outcome({"state": State.FAILED, "error": format_error(error)}, None)
            try:
                outcome = self._wait_for_outcome(child, worker_pipe)
                with suppress(subprocess.TimeoutExpired):
                    # A child without an outcome may still be running, and must not overlap the next attempt.
                    self._store_outcome(outcome, None if outcome else child.wait(GRACE_SECONDS))
                    child.wait(GRACE_SECONDS)
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(child.pid, signal.SIGKILL)
                child.wait()

    def _start_child(self, pipe: int) -> subprocess.Popen[bytes]:
        """Start a new interpreter, so that the job has its own CUDA context and frees all its memory."""
        return subprocess.Popen(
            [sys.executable, "-Pm", "jobs.child", str(self._job.pk), str(self._job.attempt), str(pipe)],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            stdin=subprocess.DEVNULL,
            pass_fds=[pipe],
            process_group=0,
        )

    def _wait_for_outcome(self, child: subprocess.Popen[bytes], pipe: Connection) -> JobOutcome | None:
        while True:
            has_exited = child.poll() is not None
            deadline = time.monotonic() + (0 if has_exited else _HEARTBEAT_SECONDS)
            while pipe.poll(max(0, deadline - time.monotonic())):
                try:
                    fields: dict[str, Any] = pipe.recv()
                except EOFError, OSError:
                    return None
                if "state" in fields:
                    return fields
                self._unsaved_progress = fields
            if has_exited:
                return None
            should_continue = self._send_heartbeat() and not self._stop_event.is_set()
            if self._terminated_at is None and not should_continue:
                self._terminated_at = time.monotonic()
                child.terminate()
            elif self._terminated_at is not None and time.monotonic() > self._terminated_at + GRACE_SECONDS:
                child.kill()

    def _send_heartbeat(self) -> bool:
        """Store progress and renew the lease. Return False if the job is known to be stopped."""
        row = attempts.get_current_attempt(self._job)
        try:
            if self._unsaved_progress or time.monotonic() > self._renewed_at + settings.JOB_LEASE_SECONDS / 5:
                progress, self._unsaved_progress = self._unsaved_progress, {}
                row.update(lease_until=attempts.build_lease_expiry(), **progress)
                self._renewed_at = time.monotonic()
            return row.filter(state=State.RUNNING).exists()
        except Error:
            connection.close()
            return True

    def _store_outcome(self, outcome: JobOutcome | None, exit_status: int | None) -> None:
        """Store the outcome, retrying while the disk is full or the database is unavailable."""
        while True:
            try:
                if outcome and outcome["state"] != State.CANCELLED:
                    attempts.store_outcome(self._job, outcome)
                elif outcome or self._terminated_at is not None:
                    attempts.requeue_job(self._job)
                else:
                    reason = _describe_exit_status(exit_status or 0)
                    attempts.requeue_lapsed_jobs(attempts.get_current_attempt(self._job), reason)
                return
            except DataError as error:
                message = f"Its result cannot be stored. {format_error(error)}"
                outcome = {"state": State.FAILED, "error": message}
            except Error as error:
                logger.warning("Cannot store job %d's outcome yet. %s", self._job.pk, format_error(error))
                connection.close()
                if self._stop_event.wait(settings.JOB_LEASE_SECONDS / 10):
                    return


def _describe_exit_status(status: int) -> str:
    if status == -signal.SIGKILL:
        return "Its process was killed, which most often means that the machine ran out of memory."
    return f"Its process ended with {signal.strsignal(-status) if status < 0 else f'status {status}'}."
