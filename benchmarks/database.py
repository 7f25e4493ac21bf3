"""A temporary, migrated database for benchmarks that run Django in their own process."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import django
from django.core.management import call_command

lazy from tests.servers import PostgreSQL


@contextmanager
def use_temporary_database(*, postgresql: bool) -> Iterator[None]:
    """Set up Django on a new SQLite database or, with `postgresql`, on a server that it starts."""
    with ExitStack() as stack:
        os.environ["QRELAB_HOME"] = stack.enter_context(tempfile.TemporaryDirectory())
        os.environ["DATABASE_URL"] = stack.enter_context(PostgreSQL()).url if postgresql else ""
        os.environ["DJANGO_SETTINGS_MODULE"] = "qrelab.settings"
        django.setup()
        call_command("migrate", verbosity=0)
        yield
