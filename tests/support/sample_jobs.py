"""Job functions for tests and benchmarks."""

import os
import signal
import subprocess
import time
from pathlib import Path

from django.contrib.auth.models import Group
from django.db import transaction

from jobs import attempts, queue
from jobs.errors import InputError


def raise_input_error(progress, cell="<b>"):
    raise InputError(f"x.csv, row 3: {cell} is not a grade.")


def echo(progress, value=None):
    progress("Echoing", 1, 2)
    return value


def divide(progress, by):
    return 1 / by


def describe_process(progress):
    return {"niceness": os.nice(0), "device": os.environ.get("CUDA_VISIBLE_DEVICES")}


def kill_own_process(progress):
    os.kill(os.getpid(), signal.SIGKILL)


def wait_for_file(progress, signal_file, spawn_child=False):
    """Wait until `signal_file` exists, then publish.

    Write `<signal_file>.pid` at the start and `<signal_file>.cleaned_up` at the end.
    """
    if spawn_child:
        subprocess.Popen(["sleep", "600"])
    try:
        Path(f"{signal_file}.pid").write_text(str(os.getpid()))
        while not Path(signal_file).exists():
            progress("Waiting", 3, 8)
            time.sleep(0.02)
        return publish(progress, Path(signal_file).name)
    finally:
        Path(f"{signal_file}.cleaned_up").touch()


def publish(progress, name, seconds=0):
    """Create one row for each attempt that passes `confirm`."""
    time.sleep(seconds)
    with transaction.atomic():
        attempts.confirm()
        Group.objects.create(name=f"{name} by attempt {attempts.get_current_job().attempt}")
    return name


def start_sample_job(function, *, queue_name="default", **arguments):
    path = f"tests.support.sample_jobs.{function}"
    return queue.start(path, owner="test", title=function, arguments=arguments, queue=queue_name)
