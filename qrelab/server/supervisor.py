"""The parent process of the web server, workers and maintenance. It imports no Django, to save memory."""

import gc
import json
import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from importlib import import_module
from typing import Any, NoReturn

lazy from granian import Granian
lazy from granian.constants import HTTPModes, Interfaces
lazy from granian.log import LogLevels

from qrelab.server import processes

# RequestLock serialises requests, so these threads are for slow downloads and uploads.
WEB_THREAD_COUNT = 12
LOOPBACK_BY_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def exec_supervisor(banner: str, **arguments: Any) -> NoReturn:
    """Replace this process with one that calls `run_supervisor(**arguments)`."""
    sys.stdout.flush()
    # The banner may contain a sign-in link, and other users can read a process's arguments.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "QRELAB_BANNER": banner}
    environment |= processes.SINGLE_ARENA_ENVIRONMENT
    os.execve(sys.executable, [sys.executable, "-Pm", __name__, json.dumps(arguments)], environment)


def run_supervisor(
    *, address: str, port: int, web_processes: int, workers: list[list[str]], startup_tasks: list[str]
) -> None:
    """Serve until signalled. Once the port is open, print the banner and run `startup_tasks`."""
    listening = threading.Event()
    banner = os.environ.pop("QRELAB_BANNER")

    def run_tasks() -> None:
        while not _is_listening(LOOPBACK_BY_WILDCARD.get(address, address), port):
            time.sleep(0.05)
        listening.set()
        print(banner, flush=True)
        for task in startup_tasks:
            processes.run_in_subprocess(task)
        while True:
            processes.run_in_subprocess("qrelab.server.maintenance:run_maintenance")
            time.sleep(3600)

    with processes.run_workers([processes.WorkerSpec(*spec) for spec in workers]):
        threading.Thread(target=run_tasks, daemon=True).start()
        # Granian restarts a web process that exits, but stops if that happens twice within seconds.
        while not _run_web_server(address, port, web_processes):
            if not listening.is_set():
                sys.exit("The web server did not start, for the cause given above.")


def _run_web_server(address: str, port: int, web_processes: int) -> bool:
    """Run Granian until it exits, and return whether a signal stopped it."""
    server = Granian(
        "qrelab.wsgi",
        address=address,
        port=port,
        interface=Interfaces.WSGI,
        http=HTTPModes.http1,
        workers=web_processes,
        blocking_threads=WEB_THREAD_COUNT,
        respawn_failed_workers=True,
        workers_kill_timeout=5,
        log_level=LogLevels.error,
    )
    # Granian would reload on SIGHUP, and so keep serving after its terminal is closed.
    sighup_handler = signal.getsignal(signal.SIGHUP)
    server.on_startup(lambda: signal.signal(signal.SIGHUP, sighup_handler))
    with suppress(SystemExit):
        server.serve(target_loader=_load_application)
    return server.interrupt_signal


def _load_application(module: str) -> Any:
    processes.exit_with_parent(timeout=0.5)
    application = import_module(module).application
    import_module("qrelab.urls")
    gc.freeze()  # these objects are never freed, so the collector need not traverse them
    return application


def _is_listening(address: str, port: int) -> bool:
    with suppress(OSError), socket.create_connection((address, port), timeout=1):
        return True
    return False


if __name__ == "__main__":
    run_supervisor(**json.loads(sys.argv[1]))
