"""Child processes: workers that are restarted if they exit, and that never outlive their parent."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
from argparse import ArgumentTypeError
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from multiprocessing.process import BaseProcess
from pkgutil import resolve_name
from typing import Any, NamedTuple

lazy import django

# Otherwise glibc allocates a separate heap for each web thread.
SINGLE_ARENA_ENVIRONMENT = {"MALLOC_ARENA_MAX": "1"}

logger = logging.getLogger(__name__)


class WorkerSpec(NamedTuple):
    """A worker's queue and CUDA device."""

    queue: str
    device: str = ""


DEFAULT_WORKERS = [WorkerSpec("default"), WorkerSpec("gpu")]


def parse_worker_spec(text: str) -> WorkerSpec:
    """Parse `default`, `gpu` or `gpu:N`, as an argparse type."""
    queue, _, device = text.partition(":")
    if WorkerSpec(queue) not in DEFAULT_WORKERS or (device and not device.isdecimal()):
        raise ArgumentTypeError(f"expected default, gpu, or gpu:N for device N; got {text!r}")
    return WorkerSpec(queue, device)


def exit_with_parent(timeout: float) -> None:
    """Send this process SIGTERM when its parent exits for any reason, and exit `timeout` seconds later."""
    os.setpgrp()  # Ctrl-C then reaches the parent alone, which stops its children in order
    parent = multiprocessing.parent_process()

    def wait_for_parent() -> None:
        if parent is not None:
            parent.join()
            os.kill(os.getpid(), signal.SIGTERM)
            threading.Event().wait(timeout)
            os._exit(1)

    threading.Thread(target=wait_for_parent, daemon=True).start()


def create_stop_event() -> threading.Event:
    """Return an event that SIGTERM or SIGINT sets."""
    event = threading.Event()
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        # In a thread, since the handler may interrupt code that holds the event's lock.
        signal.signal(signal_number, lambda *_: threading.Thread(target=event.set).start())
    return event


@contextmanager
def run_workers(specs: Sequence[WorkerSpec]) -> Iterator[None]:
    """Run a worker for each of `specs` during the block, and restart any that exits."""
    stop_event = threading.Event()
    running = [_start_process(_run_worker, spec) for spec in specs]

    def restart_exited_workers() -> None:
        while not stop_event.wait(1):
            for index, process in enumerate(running):
                if not process.is_alive():
                    logger.warning("The %s worker exited, and is being restarted.", specs[index].queue)
                    running[index] = _start_process(_run_worker, specs[index])

    restart_thread = threading.Thread(target=restart_exited_workers, daemon=True)
    restart_thread.start()
    try:
        yield
    finally:
        stop_event.set()
        restart_thread.join()
        for process in running:
            process.terminate()
        for process in running:
            process.join(20)
            process.kill()


def run_in_subprocess(path: str) -> None:
    """Call the function at `path` in a new process with Django set up, and wait for it."""
    _start_process(_call_function, path, daemon=True).join()


def _start_process(target: Callable[[Any], None], argument: Any, *, daemon: bool = False) -> BaseProcess:
    process = multiprocessing.get_context("spawn").Process(target=target, args=[argument], daemon=daemon)
    process.start()
    return process


def _import_with_django(path: str) -> Any:
    django.setup()
    return resolve_name(path)


def _call_function(path: str) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    exit_with_parent(timeout=5)
    _import_with_django(path)()


def _run_worker(spec: WorkerSpec) -> None:
    stop_event = create_stop_event()
    exit_with_parent(timeout=20)
    for name in SINGLE_ARENA_ENVIRONMENT:
        os.environ.pop(name, None)  # a job's threads run in parallel
    if spec.device:
        os.environ["CUDA_VISIBLE_DEVICES"] = spec.device
    _import_with_django("jobs.worker:Worker")(spec.queue, stop_event).run()
    os._exit(0)  # Celery's shutdown would wait for a broker that may be unavailable
