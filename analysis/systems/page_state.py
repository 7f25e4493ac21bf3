"""What every Systems page starts from: the options in its URL, and their comparison."""

from dataclasses import dataclass, replace
from typing import Any

from django.http import HttpRequest, QueryDict

from analysis.systems import store
from analysis.systems.config import ComparisonOptions
from analysis.systems.forms import ComparisonForm
from analysis.systems.runs import System, list_systems
from analysis.systems.sampling.labels import get_default_label_name
from annotation.importers.tasks import replace_flags
from annotation.models import Study
from jobs.errors import InputError
from jobs.models import Job, State

_FLAG_LABELS = {"--labels": "Labels", "--baseline": "Baseline"}


@dataclass
class PageState:
    form: ComparisonForm
    systems: list[System]
    query_string: str  # the options that are set, for links between the pages
    options: ComparisonOptions | None = None
    result: dict[str, Any] | None = None
    is_stale: bool = False
    job: Job | None = None
    error: str = ""


def load_page_state(
    request: HttpRequest, study: Study, *long_keys: str, with_against: bool = False
) -> PageState:
    """Return the comparison for the request's options, with `long_keys` of `store.LONG_KEYS`.

    A small one is computed at once if it is missing or stale. A large one is queued if it is missing.
    """
    data = QueryDict(mutable=True)
    for name in ComparisonForm.base_fields:
        if values := list(filter(None, request.GET.getlist(name))):
            data.setlist(name, values)
    systems = list_systems(study)
    state = PageState(ComparisonForm(study, data, systems), systems, data.urlencode())
    if not state.form.is_valid():
        state.error = state.form.format_errors()
        return state
    options: ComparisonOptions = state.form.cleaned_data["options"]
    options = options if with_against else replace(options, against="")
    if not state.form.label_choices or not (systems or options.against):
        return state
    try:
        state.options = options = replace(
            options, labels=options.labels or (get_default_label_name(study, options),)
        )
        state.form.data["labels"] = options.labels[0]
        _load_result(state, study, options, long_keys)
    except InputError as error:
        state.error = replace_flags(str(error), _FLAG_LABELS)
    return state


def _load_result(
    state: PageState, study: Study, options: ComparisonOptions, long_keys: tuple[str, ...]
) -> None:
    cached = store.find_comparison(study, options, *long_keys)
    if cached and "sample" in cached.summary:
        long_keys += ("tests",)  # the table of estimates also shows their differences
    if cached and cached.inputs_digest == store.compute_inputs_digest(study):
        state.result = cached.summary | {key: getattr(cached, key) for key in long_keys}
    elif store.is_quick(study, options):
        state.result = store.update_comparison(study, options)
    else:
        job = store.find_job(study, options)
        state.job = job if job and job.state != State.FINISHED else None
        if cached:
            state.result = cached.summary | {key: getattr(cached, key) for key in long_keys}
            state.is_stale = True
        elif not state.job:
            state.job = store.start_comparison(study, options)
