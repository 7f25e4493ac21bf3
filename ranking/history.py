"""The history of experiments, probes and interventions: their results, unfinished jobs and setups."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import Any

from annotation.models import Member
from annotation.permissions import select_visible_jobs
from jobs.models import State

RunSetup = list[tuple[str, str]]  # (label, text) for each line


def format_settings(settings: Mapping[str, object]) -> str:
    """Return text such as "epochs 2; samples all". A value of None means no limit."""
    return "; ".join(f"{name.replace('_', ' ')} {_format_value(value)}" for name, value in settings.items())


def _format_value(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "all" if value is None else str(value)


def list_history(
    member: Member,
    results: Iterable[tuple[datetime, Any]],
    job_path: str,
    describe_arguments: Callable[[dict[str, Any]], RunSetup],
) -> list[dict[str, Any]]:
    """Return an entry with `result`, or with `job` and `setup`, for each run. Active jobs come first.

    `results` has each stored result with its time. Failed and cancelled jobs are listed among them.
    """
    entries = [{"time": time, "result": result} for time, result in results]
    for job in select_visible_jobs(member).filter(path=job_path).exclude(state=State.FINISHED):
        setup = describe_arguments(job.arguments) if member.is_admin or not job.restricted else []
        entries.append({"time": job.created_at, "job": job, "setup": setup})
    return sorted(entries, key=lambda entry: ("job" in entry and entry["job"].active, entry["time"]))[::-1]
