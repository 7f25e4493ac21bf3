from typing import Any

from django.core.management.base import CommandParser
from django.db import connection

from jobs import commands
from qrelab.server.processes import DEFAULT_WORKERS, create_stop_event, parse_worker_spec, run_workers


class Command(commands.Command):
    help = "Run workers alone, as on a machine with GPUs"

    def add_arguments(self, parser: CommandParser) -> None:
        help_text = "one worker for each of default, gpu or gpu:DEVICE (default: default gpu)"
        parser.add_argument("workers", type=parse_worker_spec, nargs="*", metavar="QUEUE", help=help_text)

    def handle(self, *args: Any, **options: Any) -> None:
        stop_event = create_stop_event()
        connection.close()
        with run_workers(options["workers"] or DEFAULT_WORKERS):
            database = connection.settings_dict["NAME"]
            self.stdout.write(f"Running jobs from the database {database}. Press Ctrl-C to stop.")
            self.stdout.flush()
            stop_event.wait()
