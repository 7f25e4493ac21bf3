"""Run the tests on a PostgreSQL and a Redis of their own: `python -m tests.servers [pytest arguments]`."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from tests.support.programs import find_program
from tests.support.site import wait_until


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class ManagedServer:
    """It can be stopped and started again, on the same port and data."""

    def __enter__(self):
        self.directory = Path(tempfile.mkdtemp(prefix="qrelab-server-"))
        self.port = find_free_port()
        self.process = None
        try:
            self.create()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        self.stop()
        shutil.rmtree(self.directory)

    def create(self):
        pass

    def start(self):
        with (self.directory / "log").open("a") as log:
            self.process = self.launch(stdout=log, stderr=log, cwd=self.directory)
        wait_until(lambda: self.process.poll() is not None or self.is_ready())
        assert self.process.poll() is None, (self.directory / "log").read_text()

    def stop(self):
        if self.process is not None:
            self.process.send_signal(signal.SIGINT)
            self.process.wait()


class Redis(ManagedServer):
    @property
    def url(self):
        return f"redis://127.0.0.1:{self.port}/0"

    def launch(self, **options):
        command = [
            find_program("redis-server"),
            "--bind",
            "127.0.0.1",
            "--port",
            str(self.port),
            "--save",
            "",
        ]
        return subprocess.Popen(command, **options)

    def is_ready(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True


class PostgreSQL(ManagedServer):
    # It refuses to run as root.
    _USER = {"user": "nobody"} if os.geteuid() == 0 else {}

    @property
    def url(self):
        return f"postgresql://qrelab@127.0.0.1:{self.port}/postgres"

    def create(self):
        # Debian keeps the server's programs off the PATH.
        path = os.pathsep.join([os.environ["PATH"], *map(str, Path("/usr/lib/postgresql").glob("*/bin"))])
        self._programs = Path(find_program("initdb", path=path)).resolve().parent
        if self._USER:
            shutil.chown(self.directory, **self._USER)
        options = ["-D", "data", "-U", "qrelab", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run(
            [self._programs / "initdb", *options],
            cwd=self.directory,
            check=True,
            stdout=subprocess.DEVNULL,
            **self._USER,
        )

    def launch(self, **options):
        address = ["-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        command = [self._programs / "postgres", "-D", "data", "-F", "-N", "200", *address]
        return subprocess.Popen(command, **self._USER, **options)

    def is_ready(self):
        return (
            subprocess.run(
                [self._programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(self.port)]
            ).returncode
            == 0
        )


def main():
    with ExitStack() as stack:
        try:
            database, broker = stack.enter_context(PostgreSQL()), stack.enter_context(Redis())
        except (pytest.skip.Exception, pytest.fail.Exception) as error:
            print(f"The run on PostgreSQL and Redis {error}.", file=sys.stderr)
            return int(isinstance(error, pytest.fail.Exception))
        environment = os.environ | {
            "DATABASE_URL": database.url,
            "CELERY_BROKER_URL": broker.url,
            "QRELAB_STORAGE": json.dumps({"BACKEND": "tests.support.storage.PathlessStorage"}),
        }
        return subprocess.run([sys.executable, "-m", "pytest", *sys.argv[1:]], env=environment).returncode


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    sys.exit(main())
