"""The `record` section: counts, feature sources, settings and versions."""

import json
import platform
from contextlib import suppress
from dataclasses import asdict
from importlib import metadata
from typing import Any

import pandas as pd

from analysis.reporting.blocks import COUNT_FORMAT, ReportBlock
from analysis.reporting.tables import ResultTable
from analysis.stats import SEED, ebm
from analysis.stats.significance import REPLICATE_COUNT
from analysis.study_report import feature_tests
from analysis.study_report.question import ReportContext, ReportQuestion
from annotation.formats.errors import format_count

QUESTION = ReportQuestion("record", "Provenance", "How was this report made?")
_SAMPLE_NOTE = (
    " The pairs to judge were sampled in favour of top ranks, so its shares describe the judged pairs, not "
    "the whole pool. The Systems page has the estimates of scores."
)
_PACKAGES = "qrelab numpy pandas scipy interpret-core wordfreq tldextract matplotlib vl-convert-python"


@QUESTION.register("What counts, and what is left out")
def build_counts_block(context: ReportContext) -> ReportBlock:
    """Report the counts of what was included and omitted."""
    data = context.data
    judgments, all_judgments = data.judgments, data.with_excluded
    simulated = judgments.loc[judgments["simulated"], "assessor"].nunique()
    counts = {
        "Queries": data.pairs["query_id"].nunique(),
        "Pairs": len(data.pairs),
        "Pairs with a judgment": len(judgments.drop_duplicates(["query_id", "doc_id"])),
        "Pairs without a body": data.pairs["body_length"].isna().sum(),
        "Pairs with an adjudicated UTSB label": data.pairs["ruling"].count(),
        "Reference labels": len(data.reference),
        "Assessors": judgments["assessor"].nunique(),
        "Simulated assessors, among those": simulated,
        "Judgments that count": len(judgments),
        "Among those, without a UTS label": judgments["uts_label"].isna().sum(),
        "Among those, by someone who had seen the page before": judgments["seen_before"].sum(),
        "Left out: judgments by excluded assessors": all_judgments["excluded"].sum(),
    } | {f"Left out: {name}": count for name, count in context.record.get("left_out", {}).items()}
    if context.is_one_step:
        counts = {
            name.replace("UTSB ", ""): count
            for name, count in counts.items()
            if "UTS " not in name and "page before" not in name
        }
    rows = pd.DataFrame({"what": list(counts), "count": list(counts.values())})
    assessors = format_count(counts["Assessors"], "assessor")
    assessors += f" ({simulated:,} simulated)" if simulated else ""
    pairs = f"{format_count(counts['Pairs'], 'pair')} of {format_count(counts['Queries'], 'query')}"
    return ReportBlock(
        f"It rests on {format_count(len(judgments), 'judgment')} by {assessors}, and on {pairs}."
        + _SAMPLE_NOTE * bool(context.record.get("sampled")),
        ResultTable("counts", rows, {"what": ("Item", ""), "count": ("Count", COUNT_FORMAT)}),
        values={"excluded_assessors": sorted(set(all_judgments.loc[all_judgments["excluded"], "assessor"]))},
    )


@QUESTION.register("Features")
def build_features_block(context: ReportContext) -> ReportBlock:
    """Report the source of each feature."""
    rows = context.data.feature_sources.reset_index()
    rows["name"] = rows["feature"].map(feature_tests.get_feature_labels(context.data))
    columns = {"name": ("Feature", ""), "level": ("Level", ""), "source": ("Source", "")}
    return ReportBlock(
        "The paper's first four features were Bing's own. Where the study gives none, they are estimated.",
        ResultTable("features", rows, columns),
        caption=feature_tests.format_footnotes(context.data).strip(),
    )


@QUESTION.register("Settings, models and versions")
def build_provenance_block(context: ReportContext) -> ReportBlock:
    """Report the settings, seeds, runs and package versions."""
    data, versions = context.data, {"python": platform.python_version()}
    for package in _PACKAGES.split():
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    runs = {"uts": data.uts, "utsb": data.utsb, "second_seed": data.replicate}
    values: dict[str, dict[str, Any]] = {
        "settings": asdict(context.settings) | {"grades": data.grades},
        "seeds": {"seed": SEED, "replicates": REPLICATE_COUNT},
        "ebm": ebm.OPTIONS | {"folds": ebm.FOLD_COUNT, "decoys": ebm.DECOY_COUNT},
        "runs": {key: {"name": r.name, "model": r.model} | r.details for key, r in runs.items() if r},
        "versions": versions,
    }
    if gate := context.record.get("gate"):
        values["bloom"] = gate
    rows = pd.DataFrame(
        {"group": group, "name": name}
        | {"value": value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}
        for group, entries in values.items()
        for name, value in entries.items()
    )
    columns = {"name": ("Name", ""), "group": ("Group", ""), "value": ("Value", "")}
    table = ResultTable("provenance", rows, columns)
    return ReportBlock("The same data, settings and versions give the same figures.", table, values=values)
