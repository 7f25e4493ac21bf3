"""Real workers on a real broker, sharing the test's own database."""

import os
import signal
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from django.contrib.auth.models import Group
from django.db import transaction
from redis import Redis as Client

from jobs import broker, queue
from jobs.models import Job
from tests.servers import Redis
from tests.support.sample_jobs import start_sample_job
from tests.support.site import Site, filter_alive, wait_until

pytestmark = pytest.mark.django_db(transaction=True)

LONG_LEASE_SECONDS = 6000  # a lease so long that, after the first, no sweep comes within the test


@contextmanager
def run_workers(directory, *specs, lease=2, **environment):
    with Site.share_test_database(directory, QRELAB_JOB_LEASE=str(lease), **environment) as site:
        yield site.start("worker", *specs)


def wait_for_job(job, **fields):
    return wait_until(lambda: Job.objects.filter(pk=job.pk, **fields).first())


def wait_for_process(signal_file):
    pid_path = Path(f"{signal_file}.pid")
    process = psutil.Process(int(wait_until(lambda: pid_path.exists() and pid_path.read_text())))
    pid_path.unlink()
    return process


def list_published_names():
    return list(Group.objects.values_list("name", flat=True))


def test_the_broker_carries_each_job_to_its_own_queue_and_a_cancelled_one_cleans_up(tmp_path):
    signal_file = tmp_path / "signal_file"
    with run_workers(tmp_path, "default", "gpu:3", lease=LONG_LEASE_SECONDS):
        for name in ("default", "gpu"):
            wait_for_job(start_sample_job("echo", queue_name=name, value=name), state="finished")
        long_job = start_sample_job("wait_for_file", signal_file=str(signal_file), spawn_child=True)
        wait_for_job(long_job, stage="Waiting", done=3, total=8)
        gpu_job = wait_for_job(start_sample_job("describe_process", queue_name="gpu"), state="finished")
        assert gpu_job.result == {"niceness": min(19, os.nice(0) + 5), "device": "3"}

        process = wait_for_process(signal_file)
        processes = [process, *process.children()]
        queue.cancel_job(long_job)
        wait_for_job(long_job, state="cancelled")
        wait_until(lambda: not filter_alive(processes))
        assert (len(processes), Path(f"{signal_file}.cleaned_up").exists(), list_published_names()) == (
            2,
            True,
            [],
        )

        signal_file.touch()
        queue.retry_job(long_job)
        assert wait_for_job(long_job, state="finished").result == "signal_file"


def test_a_job_finishes_once_though_its_workers_are_killed_or_frozen(tmp_path):
    signal_file = tmp_path / "signal_file"
    job = start_sample_job("wait_for_file", signal_file=str(signal_file), spawn_child=True)
    with run_workers(tmp_path, "default", "default"):
        process = wait_for_process(signal_file)
        processes = [process, *process.children()]
        process.parent().kill()
        wait_until(lambda: not filter_alive(processes))

        process = wait_for_process(signal_file)
        frozen = process.parent()
        wait_for_job(job, stage="Waiting")
        with transaction.atomic():
            Job.objects.update(done=3)  # holds the write lock, so the worker is not frozen with it
            frozen.send_signal(signal.SIGSTOP)
        wait_for_process(signal_file)
        signal_file.touch()
        wait_for_job(job, state="finished")
        frozen.send_signal(signal.SIGCONT)
        wait_until(lambda: not filter_alive([process]))
    job.refresh_from_db()
    assert (job.state, list_published_names()) == ("finished", [f"signal_file by attempt {job.attempt}"])


def test_a_job_whose_process_keeps_dying_fails_with_the_cause(tmp_path):
    with run_workers(tmp_path, "default"):
        assert "out of memory" in wait_for_job(start_sample_job("kill_own_process"), state="failed").error


def test_a_stopped_broker_loses_no_job_and_is_used_again_when_it_is_back(tmp_path):
    def queue_in_subprocess(site, value):
        code = f"from tests.support.sample_jobs import *; result = start_sample_job('echo', value={value}).pk"
        return Job(pk=site.run_python(code))

    with (
        Redis() as redis,
        Site.share_test_database(tmp_path, CELERY_BROKER_URL=redis.url, QRELAB_JOB_LEASE="2") as site,
    ):
        site.start("worker", "default")
        wait_for_job(queue_in_subprocess(site, 1), result=1)
        redis.stop()
        wait_for_job(queue_in_subprocess(site, 2), result=2)
        redis.start()
        wait_for_job(queue_in_subprocess(site, 3), result=3)
        with Client(host="127.0.0.1", port=redis.port) as client:
            wait_until(lambda: client.llen("default") == 0)
    assert set(Job.objects.values_list("attempt", flat=True)) == {1}


def test_a_broker_that_refuses_does_not_fail_the_caller(monkeypatch, caplog):
    def fail_to_send(job):
        raise ConnectionRefusedError

    monkeypatch.setattr(broker, "send_job", fail_to_send)
    assert start_sample_job("echo").state == "queued"
    assert "sweep will find it" in caplog.text
