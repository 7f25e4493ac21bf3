"""The base class of all commands: one-line errors, a progress bar, `--queue` and `--json`."""

import json
import sys
import time
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db import OperationalError
from django.utils.module_loading import import_string
lazy from tqdm import tqdm

from jobs import queue
from jobs.errors import InputError, format_error

_DJANGO_OPTIONS = "--version --verbosity --settings --pythonpath --traceback --no-color --force-color"


def replace_nan(figures: Any) -> Any:
    """Return a copy of `figures` with None for NaN and infinity, which JSON lacks."""
    return json.loads(json.dumps(figures), parse_constant=lambda name: None)


class ProgressBar:
    """Writes progress to standard error: a bar on a terminal, and otherwise a line every 5 seconds."""

    def __init__(self) -> None:
        self._is_terminal = sys.stderr.isatty()
        self._next_line_time = time.monotonic() + 2
        self._stage = ""
        self._bar: tqdm[Any] | None = None

    def __call__(self, stage: str, done: int = 0, total: int | None = None) -> None:
        if self._is_terminal:
            self._update_bar(stage, done, total)
        elif time.monotonic() > self._next_line_time:
            self._next_line_time = time.monotonic() + 5
            count = f": {done:,} of {total:,}" if total else f": {done:,}" if done else ""
            print(f"{stage}{count}", file=sys.stderr)

    def _update_bar(self, stage: str, done: int, total: int | None) -> None:
        if self._bar is None or stage != self._stage:
            self.close()
            self._stage, self._bar = stage, tqdm(desc=stage, total=total, initial=done, unit="", leave=False)
        self._bar.total = total
        self._bar.update(done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None


class Command(BaseCommand):
    can_queue = False  # adds --queue, for `run_job`
    has_figures = False  # adds --json, for `print_result`

    requires_system_checks = []  # they import every view, which would slow each start
    suppressed_base_arguments = set(_DJANGO_OPTIONS.split())

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        parser = super().create_parser(prog_name, subcommand, **kwargs)
        if self.can_queue:
            parser.add_argument("--queue", action="store_true", help="run it as a background job")
        if self.has_figures:
            parser.add_argument("--json", action="store_true", help="print the figures as JSON")
        return parser

    def execute(self, *args: Any, **options: Any) -> Any:
        self.options = options
        self.progress = ProgressBar()
        try:
            return super().execute(*args, **options)
        except BrokenPipeError:
            raise
        except (InputError, OSError, OperationalError) as error:
            raise CommandError(" ".join(format_error(error).splitlines())) from error
        finally:
            self.progress.close()

    def run_job(self, path: str, *, arguments: dict[str, Any] | None = None, **job: Any) -> Any:
        """Call the job's function and return its result or, with `--queue`, queue it and return None."""
        if self.options.get("queue"):
            queued = queue.start(path, arguments=arguments, **job)
            self.print_result({"job": queued.pk}, f"Queued as job {queued.pk}: {queued.title}")
            return None
        return import_string(path)(self.progress, **json.loads(json.dumps(arguments or {})))

    def print_result(self, figures: Any, text: str) -> None:
        """Print `text` or, with `--json`, `figures`."""
        self.progress.close()
        if self.options.get("json"):
            text = json.dumps(replace_nan(figures), indent=2)
        self.stdout.write(text)
