"""Suspension, timeouts and the health check while another process holds the write lock."""

import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

import psutil
import pytest
from django.db import OperationalError, connection

from annotation.models import Study
from tests.support.factories import make_study
from tests.support.site import ROOT, Site, wait_until

pytestmark = pytest.mark.django_db(transaction=True)

# Each line on stdin ends one transaction: an empty line commits it, and any other rolls it back.
TRANSACTION_LOOP = """
import sys
from django.db import transaction
study = Study.objects.get()
while True:
    with study.lock_for_write():
        print("locked", flush=True)
        transaction.set_rollback(bool(sys.stdin.readline().strip()))
"""


@contextmanager
def start_writer(tmp_path):
    """Run TRANSACTION_LOOP in a process group of its own, as an interactive shell would."""
    command = [sys.executable, ROOT / "manage.py", "shell", "-v", "0", "-c", TRANSACTION_LOOP]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(
        command, env=Site.share_test_database(tmp_path).env, process_group=0, **pipes
    ) as writer:
        try:
            assert writer.stdout.readline() == "locked\n"
            yield writer
        finally:
            writer.kill()


@pytest.fixture
def short_health_timeout(monkeypatch):
    monkeypatch.setattr("qrelab.server.health.WRITE_TIMEOUT_SECONDS", 0.1)


def get_health(client):
    response = client.get("/health/")
    return response.status_code, response.json()["database"]


def test_ctrl_z_suspends_a_command_only_after_its_transaction_ends(tmp_path, client, short_health_timeout):
    study = make_study(queries=0)
    with start_writer(tmp_path) as writer:
        for line in ["\n", "rollback\n"]:
            writer.send_signal(signal.SIGTSTP)
            assert get_health(client) == (503, False)
            writer.stdin.write(line)
            wait_until(lambda: psutil.Process(writer.pid).status() == psutil.STATUS_STOPPED)
            assert get_health(client) == (200, True)
            assert Study.objects.get().revision == study.revision + 1
            writer.send_signal(signal.SIGCONT)
            assert writer.stdout.readline() == "locked\n"


def test_a_write_times_out_while_a_stopped_process_holds_the_lock(tmp_path, monkeypatch, settings):
    study = make_study(queries=0)
    settings.LOCK_TIMEOUT_SECONDS = 0.1
    if connection.vendor == "sqlite":
        monkeypatch.setitem(connection.settings_dict["OPTIONS"], "timeout", 0.1)
    connection.close()
    with start_writer(tmp_path) as writer:
        writer.send_signal(signal.SIGSTOP)
        with pytest.raises(OperationalError, match=r"timed out|lock timeout"), study.lock_for_write():
            pass
    with connection.limit_lock_wait(30), study.lock_for_write():
        pass
    assert Study.objects.get().revision == study.revision + 1
    connection.close()


@pytest.mark.skipif(connection.vendor != "sqlite", reason="locks the embedded database")
def test_health_fails_while_another_program_holds_the_sqlite_lock(client, short_health_timeout):
    with closing(sqlite3.connect(connection.settings_dict["NAME"])) as other_program:
        other_program.execute("BEGIN IMMEDIATE")
        assert get_health(client) == (503, False)
    assert get_health(client) == (200, True)
    assert connection.cursor().execute("PRAGMA busy_timeout").fetchone() == (30_000,)


def test_health_fails_on_a_read_only_database(client):
    is_sqlite = connection.vendor == "sqlite"
    connection.cursor().execute(
        "PRAGMA query_only = ON" if is_sqlite else "SET default_transaction_read_only = on"
    )
    health = get_health(client)
    connection.close()
    assert health == (503, False)
