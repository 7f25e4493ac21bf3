"""The list of queries, one query, and one pair."""

from django.core.paginator import Paginator
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404

from analysis import reports
from analysis.examples import pair_details, rankings
from analysis.examples.forms import QueryFilterForm
from analysis.examples.search import QueryStats, search_queries
from analysis.models import QueryIndex, Report
from analysis.quality.queues import build_queue_url
from analysis.stats.run_names import RunNames
from annotation.judging import cards, layouts, markup, seen_documents
from annotation.label_sets.loading import get_human_title, list_pair_labels
from annotation.models import Adjudication, Check, Member, Role, View
from annotation.permissions import render_study_page, require_role

_QUERIES_PER_PAGE = 50
_RESULTS_PER_PAGE = 100
_MIN_DEPTH = 20


def _get_run_names(report: Report | None) -> RunNames:
    return reports.get_run_names(report.uts_run, report.utsb_run) if report else RunNames()


def _get_measure(filters: QueryFilterForm) -> dict[str, str | int]:
    """Return the name of the chosen measure, and the decimal places with which to show it."""
    is_ndcg = filters.cleaned_data.get("measure") == "ndcg"
    return {"name": "nDCG", "decimals": 3} if is_ndcg else {"name": "RBP", "decimals": 1}


@require_role(Role.RESEARCHER)
def list_queries(request: HttpRequest, member: Member) -> HttpResponse:
    """Show the queries that match the filters."""
    report = Report.objects.get_current(member.study)
    index = QueryIndex.objects.filter(report=report).defer("selections").first()
    run_names = _get_run_names(report)
    filters = QueryFilterForm(request.GET, member.study, index, run_names)
    query_rows = search_queries(member.study, index, filters) if filters.is_valid() else []
    selection = filters.get_selection() or {}
    return render_study_page(
        request,
        member,
        "examples/queries.html",
        status=400 if filters.errors else 200,
        report=report,
        filters=filters,
        filtered=filters.has_changed(),
        run_names=run_names,
        measure=_get_measure(filters),
        match_unit="judgment" if filters.build_judgment_filter() else selection.get("unit"),
        matches=sum(query.matches for query in query_rows),
        page=Paginator(query_rows, _QUERIES_PER_PAGE).get_page(request.GET.get("page")),
    )


@require_role(Role.RESEARCHER)
def show_query(request: HttpRequest, member: Member, query_id: int) -> HttpResponse:
    """Show one query's results in the order of each run and of the engine."""
    study = member.study
    query = get_object_or_404(study.queries, pk=query_id)
    report = Report.objects.get_current(study)
    figures = QueryIndex.objects.filter(report=report).values_list("figures", flat=True).first() or {}
    filters = QueryFilterForm(request.GET, study, None, RunNames())
    filters.full_clean()
    pairs = query.pairs.filter(check_only=False).order_by(*rankings.ENGINE_ORDER)
    page = Paginator(pairs.values_list("pk", flat=True), _RESULTS_PER_PAGE).get_page(request.GET.get("page"))
    runs = rankings.get_compared_runs(study, report)
    depth, judgment_filter = max(_MIN_DEPTH, report.k if report else 0), filters.build_judgment_filter()
    label_set = rankings.get_label_set(study, report)
    tops = rankings.list_top_results(query, runs, judgment_filter, depth, label_set)
    return render_study_page(
        request,
        member,
        "examples/query.html",
        query=query,
        report=report,
        figures=QueryStats(*figures.get(query.key, ())).select_measure(filters.cleaned_data.get("measure")),
        measure=_get_measure(filters),
        run_names=_get_run_names(report),
        page=page,
        results=rankings.list_results(query, judgment_filter, Q(pk__in=list(page)), label_set),
        label_set=label_set,
        human_title=get_human_title(study),
        rankings=list(zip(runs, tops, strict=True)) if any(tops) else [],
    )


@require_role(Role.RESEARCHER)
def show_pair(request: HttpRequest, member: Member, pair_id: int) -> HttpResponse:
    """Show one pair's page with its judgments, highlights and scores."""
    study = member.study
    # Researchers may judge too, so only admins see check-only pairs.
    visible = Q() if member.is_admin else Q(check_only=False)
    pair = get_object_or_404(study.pairs.filter(visible).select_related("query", "document"), pk=pair_id)
    document = pair.document
    if document.digest:
        seen_documents.mark_seen(member, document.digest)
    runs = rankings.get_compared_runs(study, Report.objects.get_current(study))
    run_scores = pair_details.list_run_scores(pair, runs)
    llm_answers = pair_details.list_llm_judgments(pair)
    llm_set_ids = {row["label_set"].pk for row in llm_answers}
    utsb_scores = [row for row in run_scores if row.run.view == View.UTSB]
    return render_study_page(
        request,
        member,
        "examples/pair.html",
        pair=pair,
        result=cards.build_pair_card_context(member.study, pair),
        live=markup.is_http_url(document.url),
        body=layouts.build_pair_page_context(study, pair),
        answers=pair_details.list_judgments(pair, with_checks=member.is_admin),
        run_scores=run_scores,
        is_one_ranking=len(runs) == 2 and reports.get_run_names(*runs).is_page_effect,
        truncation=next((row for row in reversed(utsb_scores) if row.stop is not None), None),
        llm_answers=llm_answers,
        set_labels=[label for label in list_pair_labels(pair) if label.label_set_id not in llm_set_ids],
        ruling=Adjudication.objects.filter(pair=pair).select_related("member").first(),
        check=Check.objects.filter(pair=pair).first(),
        reviewing="review" in request.GET,
        queue_url=build_queue_url(study, request.GET.get("review", "")),
    )
