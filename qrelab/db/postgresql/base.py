"""PostgreSQL waits for a row lock without limit by default, and keeps the locks of a suspended client."""

# mypy: disable-error-code="misc"
# (Django's type stubs lack the methods that a backend overrides.)

from contextlib import ExitStack

from django.conf import settings
from django.db.backends.postgresql import base

from qrelab.db.suspension import defer_suspension
from qrelab.db.transactions import TransactionWrapper


class DatabaseWrapper(TransactionWrapper, base.DatabaseWrapper):
    def init_connection_state(self) -> None:
        super().init_connection_state()
        self._set_lock_timeout(settings.LOCK_TIMEOUT_SECONDS, is_local=False)

    def _set_autocommit(self, autocommit: bool) -> None:
        super()._set_autocommit(autocommit)
        if not autocommit:  # Django starts a transaction this way
            with ExitStack() as resources:
                resources.enter_context(defer_suspension())
                if self._lock_timeout_override is not None:
                    self._set_lock_timeout(self._lock_timeout_override, is_local=True)
                self._transaction_resources = resources.pop_all()

    def _set_lock_timeout(self, seconds: float, *, is_local: bool) -> None:
        with self.wrap_database_errors, self.connection.cursor() as cursor:
            cursor.execute("SELECT set_config('lock_timeout', %s, %s)", [f"{seconds}s", is_local])
