"""A comparison as the API returns it, computed within a request or by a worker."""

import re
from typing import Any

from analysis.systems import holes, store
from analysis.systems.config import ComparisonOptions
from analysis.systems.gate_config import GateConditions
from annotation.models import Study
from jobs.commands import replace_nan
from jobs.errors import InputError
from jobs.progress import Progress
lazy from analysis.systems.gate import run_gate
lazy from analysis.systems.gate_summary import format_markdown

COMPARISON_JOB = "qrelab.api.tasks.run_comparison"

_FLAG = re.compile(r"(?<!\S)--([a-z]+(?:-[a-z]+)*)")
_IMPORT_FLAGS = {"--run-files": "imports/runs", "--qrels": "imports/labels"}


def run_comparison(
    progress: Progress,
    *,
    study_id: int,
    options: dict[str, Any],
    fail_if_worse: bool,
    fail_below: dict[str, float],
    queue_holes: bool,
) -> dict[str, Any]:
    """Return what `compare --json` prints, with its Markdown as `summary`."""
    study, selection = Study.objects.get(pk=study_id), ComparisonOptions.from_json(options)
    try:
        if conditions := GateConditions(fail_if_worse, tuple(fail_below.items())):
            result = run_gate(study, selection, conditions, progress)
        else:
            result = store.update_comparison(study, selection, progress)
    except InputError as error:
        raise InputError(replace_flags(str(error))) from error
    if queue_holes:
        result["queued_holes"] = holes.queue_holes(study, result)
    return dict(replace_nan(result), summary=format_markdown(result))


def replace_flags(message: str) -> str:
    """Return `message` with each command-line flag written as the API's parameter or route."""
    return _FLAG.sub(lambda flag: f"`{_IMPORT_FLAGS.get(flag[0], flag[1].replace('-', '_'))}`", message)
