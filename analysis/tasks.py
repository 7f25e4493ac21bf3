"""The job that generates a report and stores it for the Results pages."""

from contextlib import suppress
from typing import Any

import pandas as pd
from django.conf import settings as site
from django.template.loader import render_to_string

from analysis import loading, reports
from analysis.answers import Analysis
from analysis.examples import indexing
from analysis.llm_loading import load_llm_judge
from analysis.models import Page, Report, StudyLevels
from analysis.reporting.store import delete_result, save_result
from analysis.stats import Lacking
from analysis.stats.rankers import ReportConfig, segment_queries
from annotation.models import Study
from annotation.sampling import is_sampled
from jobs.errors import InputError
from jobs.progress import Progress


def generate_report(
    progress: Progress, *, study_id: int, settings: dict[str, Any] | None = None
) -> dict[str, int]:
    """Analyse a study, publish the report, and return its id as `report`."""
    # The revision is read first, so a change while the rest is read leaves the report stale.
    study = Study.objects.get(pk=study_id)
    settings = reports.DEFAULT_SETTINGS | (settings or reports.get_last_settings(study))
    uts, utsb = reports.resolve_runs(study, settings)
    config = build_report_config(settings)
    record: dict[str, Any] = {"study": study.slug, "left_out": loading.count_omitted(study)}
    record["gate"] = StudyLevels.objects.filter(study=study).values("gate", "fingerprint").first()
    record |= {"one_step": study.is_one_step, "sampled": is_sampled(study)}
    llm = load_llm_judge(study, settings["llm"])
    data = loading.load_study(study, uts, utsb, progress, settings["labels"])
    if record["sampled"] and data.reference.empty and config.includes_partly_judged:
        raise InputError(
            "Only a sample of this study's pairs is judged, so scores on partly judged queries would be too "
            "low. Leave out --partly-judged and --unjudged-not-relevant, in the report options too. "
            "`compare` and the Systems page estimate the scores."
        )
    analysis = Analysis(data, config, record=record, llm=llm, progress=progress)
    pages = list(analysis.iter_pages())

    progress("Writing files")
    report = Report(study=study, revision=study.revision, settings=settings, k=config.depth, p=config.p)
    report.uts_run, report.utsb_run = uts, utsb
    styles = (site.STATIC_ROOT / "css/qrelab.css").read_text(encoding="utf-8")
    context = {"study": study, "pages": pages, "simulated": analysis.simulated, "styles": styles}
    context["report"] = report
    html = render_to_string("results/report.html", context).encode()
    files = [("report.html", html), *analysis.iter_files()]
    save_result(report, files, fill=lambda: _store_pages_and_examples(report, analysis, pages))
    # The previous report is kept, since a request may still be reading it.
    for previous in study.reports.filter(published=True).order_by("-pk")[1:2]:
        for old_report in study.reports.filter(pk__lt=previous.pk):
            delete_result(old_report)
    return {"report": report.pk}


def build_report_config(settings: dict[str, Any]) -> ReportConfig:
    """Convert stored report settings, which have the keys of `reports.DEFAULT_SETTINGS`."""
    flags = settings["partly_judged"], settings["unjudged_not_relevant"]
    return ReportConfig(tuple(settings["k"]), settings["p"], *flags)


def _store_pages_and_examples(report: Report, analysis: Analysis, pages: list[dict[str, Any]]) -> None:
    Page.objects.bulk_create(Page(report=report, **page) for page in pages)
    data, queries = analysis.context.data, pd.DataFrame(columns=["uts", "utsb"])
    with suppress(Lacking):
        comparison = analysis.context.comparison
        uts, utsb = (comparison.measure_run(run)["ndcg"] for run in (comparison.uts, comparison.utsb))
        queries = comparison.by_query.assign(uts_ndcg=uts, utsb_ndcg=utsb)
    groups = {key: (name, members.tolist()) for key, (name, members) in segment_queries(data.pairs).items()}
    indexing.store_query_index(report, data.judgments, queries, groups, analysis.context.selections)
