import errno
import os
import socket
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.core.management.base import CommandParser
from django.db import connection

from annotation.accounts.first_admin import get_setup_path
from annotation.accounts.links import build_sign_in_path
from jobs import commands
from jobs.errors import InputError, format_error
from qrelab.home import DEFAULT_PORT
from qrelab.server import processes, supervisor


class Command(commands.Command):
    help = "Run the web server and the workers"
    startup_tasks: list[str] = []  # functions to call once the server is listening

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--host", default="127.0.0.1", help="0.0.0.0 accepts remote clients (default: %(default)s)"
        )
        parser.add_argument("--port", type=int, default=DEFAULT_PORT, help="0 for any (default: %(default)s)")
        parser.add_argument(
            "--processes", type=int, default=2, metavar="N", help="web processes (default: %(default)s)"
        )
        parser.add_argument(
            "--workers",
            type=processes.parse_worker_spec,
            nargs="*",
            default=processes.DEFAULT_WORKERS,
            metavar="QUEUE",
            help="one worker for each of default, gpu or gpu:DEVICE, or none (default: default gpu)",
        )

    def handle(self, *args: Any, **options: Any) -> None:
        if options["processes"] < 1:
            raise InputError("--processes must be at least 1.")
        address, port = _resolve_free_address(options["host"], options["port"])
        url = settings.PUBLIC_URL or f"http://{_format_host(address)}:{port}"
        banner = "\n".join([f"Qrelab is at {url}/", *self.prepare_site(url), "Press Ctrl-C to stop."])
        with suppress(OSError):
            (settings.HOME / "address").write_text(url)
        if address not in ("127.0.0.1", "::1") and not settings.PUBLIC_URL:
            # The host names by which other machines reach this one are unknown.
            os.environ.setdefault("QRELAB_HOSTS", "*")
        self.progress.close()
        connection.close()
        supervisor.exec_supervisor(
            banner,
            address=address,
            port=port,
            web_processes=options["processes"],
            workers=options["workers"],
            startup_tasks=self.startup_tasks,
        )

    def prepare_site(self, url: str) -> list[str]:
        """Prepare the site for its first request, and return the banner's lines on how to sign in."""
        if path := get_setup_path():
            return [f"Create its first admin with this one-time link: {url}{path}"]
        admins = User.objects.filter(is_superuser=True, is_active=True)
        return [format_sign_in_message(url, admin) for admin in admins if not admin.has_usable_password()]


def format_sign_in_message(url: str, user: User) -> str:
    """Return a line with a one-time sign-in link for `user`."""
    return f"Sign in as {user.username} with this one-time link: {url}{build_sign_in_path(user)}"


def _resolve_free_address(host: str, port: int) -> tuple[str, int]:
    """Return the address and port to bind. Granian would silently share a port with another Granian."""
    if not 0 <= port < 2**16:
        raise InputError(f"--port must be from 0 to 65535; got {port}.")
    try:
        candidates = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, *_, address = min(candidates, key=lambda candidate: candidate[0] != socket.AF_INET)
        with socket.create_server(address, family=family) as listener:
            return listener.getsockname()[0], listener.getsockname()[1]
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise InputError(f"Port {port} is in use. Free it, or choose another with --port.") from None
        raise InputError(f"Cannot serve on {host}, port {port}: {format_error(error)}") from None


def _format_host(address: str) -> str:
    if address in supervisor.LOOPBACK_BY_WILDCARD:
        return socket.gethostname()
    return f"[{address}]" if ":" in address else address
