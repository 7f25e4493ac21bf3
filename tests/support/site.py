"""A real site in a new home, whose commands, server and workers each run in a separate process."""

import atexit
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
from django.db import connection

ROOT = Path(__file__).parents[2]


def wait_until(condition, timeout=60):
    """Return the first truthy result of `condition`, polling for at most `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout} s"
        time.sleep(0.05)
    return value


def filter_alive(processes):
    alive = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                alive.append(process)
    return alive


class RunningCommand(subprocess.Popen):
    """A command that runs until it is stopped."""

    url = None

    def __init__(self, command, log, env):
        self.log = log
        with log.open("w") as file:
            super().__init__(command, env=env, stdout=file, stderr=file, stdin=subprocess.DEVNULL)

    @property
    def output(self):
        return self.log.read_text()

    def get_process_tree(self):
        """Return this process and its live descendants."""
        root = psutil.Process(self.pid)
        return filter_alive([root, *root.children(recursive=True)])

    def stop(self):
        self.terminate()
        return self.wait(60)

    def crash(self):
        """Kill the whole process tree at once, as a power failure would."""
        processes = self.get_process_tree()
        for signal_number in (signal.SIGSTOP, signal.SIGKILL):
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(signal_number)
        self.wait()
        wait_until(lambda: not filter_alive(processes))


class Site:
    """Under `python -m tests.servers` it has a PostgreSQL database of its own, unless it is `embedded`."""

    def __init__(
        self, directory, *, embedded=False, program=(sys.executable, ROOT / "manage.py"), **environment
    ):
        self.directory, self._program = Path(directory), program
        self.directory.mkdir(parents=True, exist_ok=True)
        self.env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("DJANGO_", "QRELAB_", "DATABASE_URL", "CELERY_"))
        }
        self.env["QRELAB_HOME"] = str(self.directory / "home")
        if os.environ.get("DATABASE_URL") and not embedded:
            self.env |= _create_server_environment()
        self.env |= environment
        self.home = Path(self.env["QRELAB_HOME"])
        self._started = []

    @classmethod
    def share_test_database(cls, directory, **environment):
        """Return a site on the home, database and broker of a test that has `transactional_db`."""
        shared = {
            name: os.environ.get(name, "") for name in ["QRELAB_HOME", "QRELAB_STORAGE", "CELERY_BROKER_URL"]
        }
        if os.environ.get("DATABASE_URL"):
            shared["DATABASE_URL"] = _replace_url_path(
                os.environ["DATABASE_URL"], connection.settings_dict["NAME"]
            )
        return cls(directory, embedded=True, **shared | environment)

    def copy_migrated_database(self):
        """Start from a copy of an empty site's database, which saves the seconds that migrations take."""
        if url := self.env.get("DATABASE_URL"):
            template_url = _create_template_site(embedded=False).env["DATABASE_URL"]
            self.env["DATABASE_URL"] = _create_database(url, template=urlsplit(template_url).path[1:])
        else:
            self.home.mkdir(mode=0o700, parents=True)
            shutil.copy(_create_template_site(embedded=True).home / "qrelab.sqlite3", self.home)
        return self

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for command in self._started:
            if command.poll() is None:
                command.crash()

    def run(self, *arguments, check=True, timeout=600):
        """Run a command to completion, and return its CompletedProcess."""
        completed = subprocess.run(
            self._build_command(arguments),
            env=self.env,
            cwd=self.directory,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert not (check and completed.returncode), completed.stderr
        return completed

    def run_python(self, code, **options):
        """Run `code` in Django's shell, and return its variable `result` through JSON."""
        code = f"result = None\n{code}\nimport json; print(json.dumps(result))"
        completed = self.run("shell", "-v", "0", "-c", f"exec({code!r}, globals())", **options)
        return json.loads(completed.stdout.splitlines()[-1])

    def start(self, *arguments):
        """Start `serve`, `demo` or `worker`, and wait until it is ready."""
        command = RunningCommand(
            self._build_command(arguments), self.directory / f"{len(self._started)}.log", self.env
        )
        self._started.append(command)
        wait_until(lambda: "Ctrl-C" in command.output or command.poll() is not None, 120)
        assert command.poll() is None, command.output
        if match := re.search(r"Qrelab is at (\S+)/", command.output):
            command.url = match[1]
        return command

    def serve(self, *options, port=0):
        return self.start("serve", "--port", port, *options)

    def finish_jobs(self, timeout=120):
        """Wait until no job is active, and return all jobs as dictionaries."""
        return self.run_python(
            "from tests.support.site import wait_until\n"
            f"wait_until(lambda: not any(job.active for job in Job.objects.all()), {timeout})\n"
            "fields = 'id path state error result attempt lapses'.split()\n"
            "result = list(Job.objects.order_by('pk').values(*fields))",
            timeout=None,
        )

    def _build_command(self, arguments):
        return [str(part) for part in (*self._program, *arguments)]


def _replace_url_path(url, path):
    return urlsplit(url)._replace(path=f"/{path}").geturl()


@cache
def _create_template_site(*, embedded):
    site = Site(tempfile.mkdtemp(prefix="qrelab-template-"), embedded=embedded)
    atexit.register(shutil.rmtree, site.directory)
    site.run("status")
    return site


def _create_database(server_url, template="template1"):
    """Create a PostgreSQL database on the server of `server_url`, and return its URL."""
    import psycopg

    name = f"site_{uuid.uuid4().hex}"
    with psycopg.connect(server_url, autocommit=True) as server:
        server.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
    return _replace_url_path(server_url, name)


def _create_server_environment():
    broker = os.environ["CELERY_BROKER_URL"]
    return {
        "DATABASE_URL": _create_database(os.environ["DATABASE_URL"]),
        "CELERY_BROKER_URL": _replace_url_path(broker, int(broker.rpartition("/")[2]) + 1),
        "QRELAB_STORAGE": os.environ.get("QRELAB_STORAGE", ""),
    }


@pytest.fixture
def site(tmp_path):
    with Site(tmp_path / "site").copy_migrated_database() as site:
        yield site
