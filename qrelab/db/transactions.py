"""The base class of both database backends: resources held for a transaction, and the lock timeout."""

# mypy: disable-error-code="misc"
# (Django's type stubs lack the methods that a backend overrides.)

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from django.db.backends.base.base import BaseDatabaseWrapper


class TransactionWrapper(BaseDatabaseWrapper):
    _transaction_resources: ExitStack | None = None
    _lock_timeout_override: float | None = None

    @contextmanager
    def limit_lock_wait(self, seconds: float) -> Iterator[None]:
        """Set the lock timeout of the transactions that start in this block."""
        self._lock_timeout_override = seconds
        try:
            yield
        finally:
            self._lock_timeout_override = None

    def _commit(self) -> None:
        super()._commit()
        self._release_transaction_resources()

    def _rollback(self) -> None:
        try:
            super()._rollback()
        finally:
            self._release_transaction_resources()

    def _close(self) -> None:
        try:
            super()._close()
        finally:
            self._release_transaction_resources()

    def _release_transaction_resources(self) -> None:
        resources, self._transaction_resources = self._transaction_resources, None
        if resources is not None:
            resources.close()
