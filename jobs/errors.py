"""Exceptions that end a job or command, and the formatting of error messages."""

import sqlite3


class InputError(Exception):
    """Bad input, or a request that cannot be met. The message is shown as it is, without a traceback."""


class Stopped(BaseException):
    """The job was cancelled or reassigned. Like KeyboardInterrupt, `except Exception` does not catch it."""


def format_error(error: BaseException) -> str:
    """Return a message for the user that names the cause of `error`."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error.__cause__, sqlite3.OperationalError):
        return f"The database reports: {error}."
    return f"{type(error).__name__}: {error}"


def sanitise_message(text: str) -> str:
    """Return `text` without NUL characters or lone surrogates, which databases reject."""
    return text.replace("\0", "").encode(errors="replace").decode()
