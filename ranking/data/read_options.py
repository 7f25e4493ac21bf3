"""Apply `--encoding` and `--column` to the files that a job reads."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from annotation.formats.options import use_read_options


def accept_read_options[Result](job: Callable[..., Result]) -> Callable[..., Result]:
    """Give `job` the keyword arguments `encoding` and `columns`.

    The job calls `get_read_options().check_columns_applied()` once it has opened its tables.
    """

    @wraps(job)
    def run_job(*args: Any, encoding: str = "", columns: Sequence[str] = (), **kwargs: Any) -> Result:
        with use_read_options(encoding, columns):
            return job(*args, **kwargs)

    return run_job


def select_read_options(options: dict[str, Any]) -> dict[str, Any]:
    """Return the job arguments for a command's `--encoding` and `--column`, after validating them."""
    with use_read_options(options["encoding"], options["columns"]):
        return {name: options[name] for name in ("encoding", "columns")}
