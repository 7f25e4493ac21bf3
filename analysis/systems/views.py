"""The Systems pages."""

from io import BytesIO
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import urlencode

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import FileResponse, Http404, HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.http import require_POST

from analysis.systems import holes, page_tables, store, wording
from analysis.systems.page_state import PageState, load_page_state
from analysis.systems.runs import select_systems
from analysis.systems.sampling.views import build_estimates_context
from annotation.formats.errors import format_list
from annotation.importers import tasks as import_tasks
from annotation.importers.forms import RunsUploadForm
from annotation.importers.submission import UploadSubmission
from annotation.importers.views import upload_runs
from annotation.label_sets.loading import load_labels
from annotation.models import Member, Role
from annotation.permissions import render_study_page, require_role
from jobs.errors import InputError
from jobs.models import Job, State
lazy from analysis.reporting.archive import build_zip
lazy from analysis.systems import files

_IMPORTER = "annotation.importers.runs.import_runs"
_QUERIES_PER_PAGE = 100
_MAX_LISTED_CHANGES = 100
_SHALLOW_DEPTH, _FULL_DEPTH = 10, 100


def _render(
    request: HttpRequest, member: Member, state: PageState, name: str, **context: Any
) -> HttpResponse:
    context |= {"state": state, "form": state.form, "result": state.result, "job": state.job}
    context["suffix"] = f"?{state.query_string}" if state.query_string else ""
    context["link_prefix"] = f"?{state.query_string}&" if state.query_string else "?"
    if state.result and state.result["systems"]:
        context |= {
            "scope": wording.describe_scope(state.result),
            "legend": wording.explain_marks(state.result),
        }
    status = 400 if state.form.errors else 200
    return render_study_page(request, member, f"systems/{name}.html", status=status, **context)


def _redirect_to_table(member: Member, state: PageState) -> HttpResponse:
    return redirect(f"{reverse('systems', args=[member.study.slug])}?{state.query_string}".rstrip("?"))


def _choose_measure(request: HttpRequest, measures: list[str]) -> str:
    return request.GET["by"] if request.GET.get("by") in measures else measures[0]


@require_role(Role.RESEARCHER)
def show_table(request: HttpRequest, member: Member) -> HttpResponse:
    """Show every run's scores or, while the study lacks runs or labels, how to add them."""
    state = load_page_state(request, member.study, "decisive_holes")
    if state.result and "sample" in state.result:
        measure = _choose_measure(request, state.result["measures"])
        estimates = build_estimates_context(state.result, measure, request.GET.get("second", ""))
        return _render(request, member, state, "estimates", **estimates)
    imports = Job.objects.filter(owner=member.study.owner_key, path=import_tasks.IMPORT_JOB_PATH)
    import_job = imports.filter(arguments__importer=_IMPORTER, arguments__preview=False).order_by("pk").last()
    context: dict[str, Any] = {
        "submission": UploadSubmission.from_request(member.study, RunsUploadForm, request)
    }
    if import_job and member.is_admin and (import_job.active or not state.result):
        context["import_job"] = import_job if import_job.state != State.FINISHED else None
    if result := state.result:
        measure = _choose_measure(request, result["measures"])
        context |= {"measure": measure, "outcome": wording.describe_outcome(result, measure)}
        context |= page_tables.build_system_table(result, measure)
        if hole_count := len(result["decisive_holes"]):
            pooled_count = len(holes.find_pair_ids(member.study, result["decisive_holes"]))
            context |= {"holes": wording.describe_holes(result), "pooled_count": pooled_count}
            context["unpooled"] = hole_count > pooled_count and holes.describe_unpooled_holes(
                hole_count - pooled_count
            )
    return _render(request, member, state, "table", **context)


@require_role(Role.RESEARCHER)
def show_matrix(request: HttpRequest, member: Member) -> HttpResponse:
    """Show the verdict on each pair of runs."""
    state, context = load_page_state(request, member.study), dict[str, Any]()
    if (result := state.result) and "sample" in result:
        return _redirect_to_table(member, state)
    if result and not result["options"]["baseline"] and (measures := wording.list_tested_measures(result)):
        measure = _choose_measure(request, measures)
        parameters = "&".join(filter(None, [state.query_string, urlencode({"by": measure})]))
        pair_url = f"{reverse('systems-pair', args=[member.study.slug])}?{parameters}"
        context = {"measures": measures, "measure": measure}
        context["matrix"] = page_tables.build_matrix(result, measure, pair_url)
    return _render(request, member, state, "matrix", **context)


def _choose_pair(request: HttpRequest, result: wording.Result) -> dict[str, Any]:
    """Return the two runs and the measure in the URL. The default is the best run against the next."""
    names = [row["run"] for row in result["systems"]]
    baseline = result["options"]["baseline"]
    candidates = [request.GET.get("first"), *(name for name in names if name != baseline)]
    first = next(name for name in candidates if name in names)
    second = next(
        name for name in [request.GET.get("second"), baseline, *names] if name in names and name != first
    )
    measure = _choose_measure(request, result["measures"])
    pair_parameters = urlencode({"first": first, "second": second, "by": measure})
    return {
        "first": first,
        "second": second,
        "measure": measure,
        "names": names,
        "pair_parameters": pair_parameters,
    }


@require_role(Role.RESEARCHER)
def show_pair(request: HttpRequest, member: Member) -> HttpResponse:
    """Show two runs' tests, and their wins and losses by query."""
    state = load_page_state(request, member.study, "scores", "tests")
    if state.result and "sample" in state.result:
        return _redirect_to_table(member, state)
    if not (result := state.result) or len(result["systems"]) < 2:
        return _render(request, member, state, "pair")
    context = _choose_pair(request, result)
    rows = page_tables.list_query_deltas(result, context["measure"], context["first"], context["second"])
    deltas = [row[0] for row in rows]
    page = Paginator(
        rows[::-1] if request.GET.get("order") == "losses" else rows, _QUERIES_PER_PAGE
    ).get_page(request.GET.get("page"))
    texts = dict(member.study.queries.filter(key__in=[row[1] for row in page]).values_list("key", "text"))
    context["queries"] = [
        {
            "id": query_id,
            "text": texts.get(query_id),
            "delta": delta,
            "difference": wording.format_score(delta, "+"),
        }
        | {"scores": list(map(wording.format_score, scores))}
        for delta, query_id, *scores in page
    ]
    context |= {"wins": sum(delta > 0 for delta in deltas), "losses": sum(delta < 0 for delta in deltas)}
    context |= {"ties": deltas.count(0), "page": page, "plot": page_tables.build_delta_plot(deltas)}
    context["pair_names"] = [context["first"], context["second"]]
    context["tests"] = page_tables.build_pair_tests(result, context["first"], context["second"])
    return _render(request, member, state, "pair", **context)


@require_role(Role.RESEARCHER)
def show_query(request: HttpRequest, member: Member) -> HttpResponse:
    """Show two runs' rankings for one query, side by side."""
    study, state = member.study, load_page_state(request, member.study, "scores")
    if (
        not (result := state.result)
        or not (options := state.options)
        or len(result["systems"]) < 2
        or "sample" in result
    ):
        return _redirect_to_table(member, state)
    context, query_key = _choose_pair(request, result), request.GET.get("query", "")
    names = [context["first"], context["second"]]
    rows = page_tables.list_query_deltas(result, context["measure"], *names)
    query_keys = [row[1] for row in rows]
    if query_key not in query_keys:
        raise Http404
    index, depth = query_keys.index(query_key), _FULL_DEPTH if "deep" in request.GET else _SHALLOW_DEPTH
    try:
        labels = load_labels(study, options.labels, view=options.view, aggregate=options.aggregate)
        rankings = page_tables.build_rankings(study, select_systems(study, names), query_key, labels, depth)
    except InputError as error:  # a stale comparison names a run or a label set that has been deleted
        raise Http404 from error
    context["columns"] = list(zip(names, map(wording.format_score, rows[index][2:]), rankings, strict=True))
    context |= {"previous": query_keys[index - 1 : index], "next": query_keys[index + 1 : index + 2]}
    context |= {"query_key": query_key, "query": study.queries.filter(key=query_key).first(), "depth": depth}
    return _render(request, member, state, "query", **context)


@require_role(Role.RESEARCHER)
def show_agreement(request: HttpRequest, member: Member) -> HttpResponse:
    """Show how far two label sets agree, on grades and on systems."""
    state, context = load_page_state(request, member.study, with_against=True), dict[str, Any]()
    if state.result and (against := state.result.get("against")):
        largest = max(max(row) for row in against["confusion"]) or 1
        context = {
            "against": against,
            "finding": wording.describe_label_agreement(state.result),
            "confusion": [
                [(count, -(-3 * count // largest)) for count in row] for row in against["confusion"]
            ],
            "conclusion": len(against["systems"]) > 1
            and wording.describe_conclusions(state.result, against["measures"][0]),
            "changes": sorted(against["changes"], key=lambda row: row["change"], reverse=True)[
                :_MAX_LISTED_CHANGES
            ],
        }
    return _render(request, member, state, "agreement", **context)


@require_role(Role.RESEARCHER)
def download_file(request: HttpRequest, member: Member, path: str) -> HttpResponseBase:
    """Send one of the comparison's files, or all of them as `comparison.zip`."""
    state = load_page_state(request, member.study, *store.LONG_KEYS, with_against=True)
    if not state.result:
        return _redirect_to_table(member, state)
    if path == "comparison.zip":
        content = build_zip(files.iter_files(state.result))
    elif build := files.list_file_builders(state.result).get(path):
        content = build()
    else:
        raise Http404
    return FileResponse(
        BytesIO(content), as_attachment=True, filename=f"{member.study.slug}-{PurePosixPath(path).name}"
    )


@require_role(Role.RESEARCHER)
@require_POST
def update_comparison(request: HttpRequest, member: Member) -> HttpResponse:
    """Queue a job that replaces a stale comparison."""
    is_agreement = "against" in request.POST
    state = load_page_state(request, member.study, with_against=is_agreement)
    if state.options and state.is_stale:
        store.start_comparison(member.study, state.options)
    if is_agreement:
        return redirect(f"{reverse('systems-agreement', args=[member.study.slug])}?{state.query_string}")
    return _redirect_to_table(member, state)


@require_role(Role.ADMIN)
@require_POST
def queue_holes(request: HttpRequest, member: Member) -> HttpResponse:
    """Send assessors the holes that could change a verdict."""
    state = load_page_state(request, member.study, "decisive_holes")
    if state.result:
        try:
            counts = holes.queue_holes(member.study, state.result)
            messages.success(request, holes.describe_queued_holes(state.result, counts))
        except InputError as error:
            messages.error(request, str(error))
    return _redirect_to_table(member, state)


@require_role(Role.ADMIN)
@require_POST
def import_files(request: HttpRequest, member: Member) -> HttpResponseBase:
    """Import the runs and qrels of the empty Systems page, without a preview."""
    submission = UploadSubmission.from_request(member.study, RunsUploadForm, request)
    if not submission.is_valid():
        return upload_runs(request, member.study.slug)
    title = format_list(file.name for _, file in submission.get_files())
    form = {
        "form_path": reverse("add-runs", args=[member.study.slug]),
        "flag_labels": submission.get_flag_labels(),
    }
    form["form_class"] = f"{RunsUploadForm.__module__}.{RunsUploadForm.__name__}"
    import_tasks.queue_import(
        member.study, _IMPORTER, title, submission.get_arguments(), preview=False, **form
    )
    return redirect("systems", member.study.slug)
