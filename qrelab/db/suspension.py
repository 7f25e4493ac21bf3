"""Deferral of Ctrl-Z (SIGTSTP), so that a suspended command never holds a database write lock."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

# Set operations are atomic. A mutex would deadlock if the signal handler interrupted its holder.
_open_transactions: set[object] = set()
_is_suspension_pending = False


def install_suspension_handler() -> None:
    """Make SIGTSTP wait for the end of every `defer_suspension` block, unless the signal is ignored."""
    if signal.getsignal(signal.SIGTSTP) == signal.SIG_DFL:
        signal.signal(signal.SIGTSTP, _handle_suspension)


@contextmanager
def defer_suspension() -> Iterator[None]:
    """Postpone SIGTSTP until this block and those of other threads have exited."""
    transaction_key = object()
    _open_transactions.add(transaction_key)
    try:
        yield
    finally:
        _open_transactions.discard(transaction_key)
        if _is_suspension_pending:
            os.kill(os.getpid(), signal.SIGTSTP)


def _handle_suspension(signal_number: int, frame: FrameType | None) -> None:
    global _is_suspension_pending
    _is_suspension_pending = True
    if not _open_transactions:
        _is_suspension_pending = False
        signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTSTP)  # returns on SIGCONT
        signal.signal(signal.SIGTSTP, _handle_suspension)
