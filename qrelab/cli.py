"""The `qrelab` command."""

import gc
import io
import os
import signal
import sys
from difflib import get_close_matches
from pathlib import Path

lazy import django
lazy from django.conf import settings
lazy from django.core.exceptions import ImproperlyConfigured
lazy from django.core.management import ManagementUtility, get_commands, load_command_class
lazy from django.db import DatabaseError

import qrelab
from jobs import GC_THRESHOLD
from jobs.errors import InputError, format_error
from qrelab.db.suspension import install_suspension_handler
lazy from qrelab.db.startup import open_database

_GROUPS = {
    "qrelab": "Running a site",
    "annotation": "Collecting judgments",
    "ranking": "Rankers",
    "analysis": "Analysis",
}
_NO_DATABASE = {"check", "help", "makemigrations", "restore", "showmigrations"}


def main() -> None:
    """Run the command in `sys.argv`, and report an expected error in one line."""
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "qrelab.settings")
    install_suspension_handler()
    if isinstance(sys.stdout, io.TextIOWrapper):  # the locale's encoding may lack characters of user text
        sys.stdout.reconfigure(errors="backslashreplace")
    # Start-up objects are never freed, and collecting garbage among them takes a fifth of a short command.
    gc.disable()
    try:
        django.setup()
        gc.freeze()
        gc.set_threshold(GC_THRESHOLD)
        gc.enable()
        _run_command(Path(sys.argv[0]).name, sys.argv[1:] or ["help"])
        sys.stdout.flush()
    except BrokenPipeError:
        os._exit(128 + signal.SIGPIPE)  # as in `qrelab export ... | head`
    except (InputError, OSError, DatabaseError, ImproperlyConfigured) as error:
        sys.exit(" ".join(line.strip() for line in format_error(error).splitlines()))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def _run_command(program: str, arguments: list[str]) -> None:
    name = arguments[0]
    if name in ("-h", "--help") or arguments == ["help"]:
        print(_format_usage(program))
        return
    if name == "--version":
        print(qrelab.__version__)
        return
    if name != "help" and name not in get_commands():
        hint = "".join(f" Did you mean {match}?" for match in get_close_matches(name, get_commands(), n=1))
        raise InputError(f"There is no command {name!r}.{hint} `{program} --help` lists them.")
    if name not in _NO_DATABASE and not {"-h", "--help"} & set(arguments):
        open_database(migrate=name == "migrate")
    ManagementUtility([program, *arguments]).execute()


def _format_usage(program: str) -> str:
    lines = [f"usage: {program} COMMAND [options]"]
    for app, heading in _GROUPS.items():
        if names := sorted(name for name, owner in get_commands().items() if owner == app):
            lines += ["", heading]
            for name in names:
                lines.append(f"  {name:<19}{load_command_class(app, name).help.split('. ')[0].rstrip('.')}")
    lines += ["", f"`{program} COMMAND --help` lists options. Django's commands, like migrate, work too."]
    lines.append(f"This site is stored in {settings.HOME} (set QRELAB_HOME for another).")
    return "\n".join(lines)
