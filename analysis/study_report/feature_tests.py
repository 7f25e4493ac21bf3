"""Feature labels, and the block that compares features between two groups."""

import pandas as pd

from analysis.features import BLOOM_FEATURE_NAMES, FEATURE_NAMES
from analysis.reporting import charts
from analysis.reporting.blocks import SIGNIFICANCE_COLUMNS, ReportBlock
from analysis.reporting.phrases import TOO_FEW_QUERIES
from analysis.reporting.tables import ResultTable
from analysis.stats.data import Data
from analysis.stats.significance import SIGNIFICANCE_LEVEL
from annotation.formats.errors import format_count, join_with_and

# The phrases for high and for low values of each feature.
_FEATURE_PHRASES = {
    "performance": ("queries predicted to do well", "queries predicted to do badly"),
    "navigational": ("navigational queries", "queries that are not navigational"),
    "popularity": ("head queries", "tail queries"),
    "question": ("questions", "queries that are not questions"),
    "query_length": ("longer queries", "shorter queries"),
    "url_length": ("longer URLs", "shorter URLs"),
    "title_length": ("longer titles", "shorter titles"),
    "snippet_length": ("longer snippets", "shorter snippets"),
    "body_length": ("longer pages", "shorter pages"),
    "query_in_url": ("URLs with more of the query", "URLs with less of the query"),
    "query_in_title": ("titles with more of the query", "titles with less of the query"),
    "query_in_snippet": ("snippets with more of the query", "snippets with less of the query"),
    "query_in_body": ("pages with more of the query", "pages with less of the query"),
    "query_bloom": ("queries of a higher Bloom level", "queries of a lower Bloom level"),
    "page_bloom": ("pages of a higher Bloom level", "pages of a lower Bloom level"),
}
_FOOTNOTES = {
    "*": "An open estimate, not the paper's own signal. Question and head/tail assume English, "
    "and have no labels to be checked against.",
    "†": "Model-labelled from a text's opening, from 1 (Remember) to 6 (Create). It has not been checked on "
    "this study's texts.",
}


def describe_feature(feature: str) -> str:
    """Return a feature's name for use inside a sentence."""
    name = (FEATURE_NAMES | BLOOM_FEATURE_NAMES)[feature]
    phrases = {"navigational": "being navigational", "question": "being a question"}
    phrases |= {"popularity": "popularity", "url_length": name}
    return phrases.get(feature, name[0].lower() + name[1:])


def get_feature_labels(data: Data) -> dict[str, str]:
    """Return each feature's display name, with a footnote mark if it is estimated or model-labelled."""
    return {
        str(feature): name + "*" * ("estimated" in source) + "†" * (feature in BLOOM_FEATURE_NAMES)
        for feature, name, source in data.feature_sources[["name", "source"]].itertuples()
    }


def format_footnotes(data: Data) -> str:
    """Return the footnotes for the marks that `get_feature_labels` uses."""
    marks = {name[-1] for name in get_feature_labels(data).values()}
    return "".join(f" {mark} {note}" for mark, note in _FOOTNOTES.items() if mark in marks)


def build_feature_test_block(
    data: Data, tests: pd.DataFrame, groups: tuple[str, str], prefix: str
) -> ReportBlock:
    """Present the `tests` of `compare_features`. `groups` head the two means; `prefix` opens the sentence."""
    rows = tests.assign(name=tests["feature"].map(get_feature_labels(data)))
    significant = rows[rows["significant"]].sort_values("effect", key=abs, ascending=False)
    phrases = [_FEATURE_PHRASES[r["feature"]][r["difference"] < 0] for r in significant.to_dict("records")]
    text = f"{prefix} {join_with_and(phrases)}." if phrases else "No feature shows a significant difference."
    summary = f"{prefix} {join_with_and(phrases, max_count=3)}." if phrases else ""
    if rows["p"].isna().all():
        text = f"No feature can be tested yet. {TOO_FEW_QUERIES}"
    if naive_only_count := int(((rows["p_naive"] < SIGNIFICANCE_LEVEL) & ~rows["significant"]).sum()):
        text += f" The paper's t-test would also report {format_count(naive_only_count, 'other feature')}."
    if len(constant := rows.loc[rows["note"] == "never varies", "feature"]):
        text += f" Not tested, being the same throughout: {join_with_and(map(describe_feature, constant))}."
    columns = {"name": ("Feature", ""), "mean": (groups[0], "size"), "mean_rest": (groups[1], "size")}
    columns |= {"effect": ("Effect size", "+.2f"), "p_naive": ("p-value (Welch)", "p")}
    columns |= {"p": ("p-value (clustered)", "p")} | SIGNIFICANCE_COLUMNS
    chart = charts.build_dot_plot(rows.dropna(subset="effect"), "name", "effect", "Effect size (Cohen's d)")
    return ReportBlock(
        text,
        ResultTable("features", rows, columns),
        {"features": chart} if rows["effect"].notna().any() else {},
        f"Right of zero, a feature is higher under “{groups[0]}”. Lines are 95% intervals. The paper's test "
        "(Welch's) treats pairs as independent and gives false positives; significance is by the clustered "
        f"test, with Holm's correction.{format_footnotes(data)}",
        summary=summary,
    )
