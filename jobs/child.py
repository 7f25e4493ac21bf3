"""The process in which a job's function runs: `python -m jobs.child JOB ATTEMPT PIPE`."""

import gc
import os
import signal
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from types import FrameType
from typing import Any

import django

from jobs import GC_THRESHOLD
from jobs.errors import Stopped, sanitise_message
lazy from jobs import attempts  # These need `django.setup()` first.
lazy from jobs.models import Job

# Requests have priority, but a job must not be starved while it holds the database's write lock.
NICENESS = 5


class ProgressReporter:
    """Sends progress to the worker, and kills this process group if the worker exits."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe
        self._send_lock = threading.Lock()
        self._latest: dict[str, Any] = {}
        threading.Thread(target=self._poll_worker, daemon=True).start()

    def __call__(self, stage: str, done: int = 0, total: int | None = None) -> None:
        total = None if total is None else int(total)
        self._latest = {"stage": sanitise_message(stage), "done": int(done), "total": total}

    def send(self, fields: dict[str, Any]) -> None:
        with self._send_lock:
            self._pipe.send(fields)

    def _poll_worker(self) -> None:
        sent = self._latest
        with suppress(OSError):
            while not self._pipe.poll(0.2):  # the worker sends nothing, so only its exit ends the loop
                if self._latest != sent:
                    self.send(sent := self._latest)
        os.killpg(0, signal.SIGKILL)


def _handle_stop_signal(signal_number: int, frame: FrameType | None) -> None:
    signal.signal(signal_number, signal.SIG_IGN)
    raise Stopped


def main(job_id: int, attempt: int, pipe: int) -> None:
    """Run one attempt at a job, and send its progress and outcome through the descriptor `pipe`."""
    os.nice(NICENESS)
    gc.set_threshold(GC_THRESHOLD)
    os.set_inheritable(pipe, False)
    reporter = ProgressReporter(Connection(pipe))
    django.setup()
    if job := Job.objects.filter(pk=job_id, attempt=attempt).first():
        with suppress(Stopped):
            signal.signal(signal.SIGTERM, _handle_stop_signal)
            outcome = attempts.run_attempt(job, reporter)
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            reporter.send(outcome)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
