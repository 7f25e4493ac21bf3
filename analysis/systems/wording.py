"""The sentences and significance marks that the page, the terminal and LaTeX share."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from analysis.systems.config import TEST_TITLES
from annotation.formats.errors import format_count, join_with_and

Result = Mapping[str, Any]  # from `compare_systems`
SystemRow = Mapping[str, Any]  # one of its `systems`

VERDICT_TITLES = {
    "better": "significantly better",
    "worse": "significantly worse",
    "not_significant": "no significant difference",
    "undecided": "no verdict: holes could change it",
    "untested": "too few queries for a test",
}

_MAX_LISTED_RUNS = 12  # with more runs, a mark is a count instead of row numbers
_MIN_QUERIES = 5  # significance.MIN_QUERIES, whose module imports pandas
_BASELINE_MARKS = {"better": "↑", "worse": "↓", "undecided": "?"}


def format_score(value: float | None, sign: str = "") -> str:
    """Format `value` with trec_eval's four decimals, or return a dash for None. `sign` may be "+"."""
    return "–" if value is None else format(value, f"{sign}z.4f").replace("-", "−")


def format_range(low: float | None, high: float | None, sign: str = "", factor: int = 1) -> str:
    """Format the range from `low` to `high` times `factor`, or return "" if either is None."""
    if low is None or high is None:
        return ""
    return " to ".join(format_score(bound, sign) for bound in sorted([factor * low, factor * high]))


def format_figure(value: float | None) -> str:
    """Format a kappa, alpha or tau."""
    return "–" if value is None else format(value, "z.3f").replace("-", "−")


def get_verdict(result: Result, measure: str, row: SystemRow, other: SystemRow) -> str:
    """Return the verdict on `row` against `other`, a pair that `result` has tested by `measure`."""
    if other["run"] in row["better_than"][measure]:
        return "better"
    if row["run"] in other["better_than"][measure]:
        return "worse"
    if other["run"] in row["undecided_with"][measure]:
        return "undecided"
    return "not_significant" if result["query_count"] >= _MIN_QUERIES else "untested"


def get_baseline(result: Result) -> SystemRow | None:
    """Return the baseline's row, or None if all pairs were tested."""
    return next((row for row in result["systems"] if row["run"] == result["options"]["baseline"]), None)


def list_tested_measures(result: Result) -> list[str]:
    """Return the measures that have verdicts."""
    tested = result["systems"][0]["better_than"] if result["systems"] else ()
    return [measure for measure in result["measures"] if measure in tested]


def format_marks(result: Result) -> dict[tuple[str, str], str]:
    """Return the significance mark of each run and tested measure, as `explain_marks` defines them."""
    rows, baseline = result["systems"], get_baseline(result)
    numbers = {row["run"]: number for number, row in enumerate(rows, 1)}
    marks = {}
    for measure in list_tested_measures(result):
        for row in rows:
            if baseline:
                mark = _BASELINE_MARKS.get(get_verdict(result, measure, row, baseline), "")
            else:
                beaten = sorted(numbers[name] for name in row["better_than"][measure])
                is_listed = len(rows) <= _MAX_LISTED_RUNS or not beaten
                mark = ",".join(map(str, beaten)) if is_listed else f"({len(beaten)})"
                if row["undecided_with"][measure]:
                    mark = f"{mark},?" if mark else "?"  # "7?" would read as doubt about run 7
            marks[row["run"], measure] = mark
    return marks


def explain_marks(result: Result) -> str:
    """Return the legend of the significance marks, with the test; "" if nothing was to be tested."""
    rows, measures, baseline = result["systems"], list_tested_measures(result), get_baseline(result)
    if len(rows) < 2 or not measures:
        return ""
    if result["query_count"] < _MIN_QUERIES:
        return f"An interval or a test needs {_MIN_QUERIES} queries."
    if baseline:
        legend = (
            f"↑ and ↓ mark a score that is significantly higher or lower than that of “{baseline['run']}”"
        )
    elif len(rows) <= _MAX_LISTED_RUNS:
        legend = "The marks beside a score number the runs that it is significantly better than"
    else:
        legend = "The mark beside a score counts the runs that it is significantly better than"
    test_count = len(measures) * (len(rows) - 1 if baseline else len(rows) * (len(rows) - 1) // 2)
    correction = f", with Holm's correction over all {test_count:,} tests" * (test_count > 1)
    legend += f" (two-sided {TEST_TITLES[result['options']['test']]}, p < 0.05{correction})."
    if any(row["undecided_with"][measure] for row in rows for measure in measures):
        legend += (
            " A question mark means that a verdict is withheld, because unjudged results could change it."
        )
    return legend


def describe_scope(result: Result) -> str:
    """Return a sentence on the runs, queries and labels that the figures rest on."""
    labels, options = result["labels"], result["options"]
    details = [f"grades 0 to {labels['grade_count'] - 1}"]
    details += [f"aggregated by {labels['aggregate']}"] * bool(labels.get("aggregate"))
    details += ["from the URL, title and snippet"] * (options["view"] == "uts")
    details += ["unjudged results taken as not relevant"] * options["unjudged_not_relevant"]
    runs, queries = (
        format_count(len(result["systems"]), "run"),
        format_count(result["query_count"], "query"),
    )
    return f"{runs} on {queries}. Labels: {labels['title']}; {'; '.join(details)}."


def describe_outcome(result: Result, measure: str) -> str:
    """Return the finding by `measure`: how the other runs compare with the baseline, or with the best run."""
    rows, baseline = result["systems"], get_baseline(result)
    best = max(rows, key=lambda row: round(row[measure], 12))
    tie_count = sum(abs(row[measure] - best[measure]) < 1e-12 for row in rows) - 1
    if len(rows) == 1:
        return f"“{best['run']}” has {measure} {format_score(best[measure])}."
    sentence = f"“{best['run']}” has the highest {measure}, {format_score(best[measure])}"
    sentence += f", tied with {format_count(tie_count, 'other run')}." if tie_count else "."
    if measure not in best["better_than"] or result["query_count"] < _MIN_QUERIES:
        return sentence
    reference = baseline or best
    counts = Counter(get_verdict(result, measure, row, reference) for row in rows if row is not reference)
    phrases = {
        "better": ("run is significantly better", "runs are significantly better"),
        "worse": ("run is significantly worse", "runs are significantly worse"),
        "not_significant": ("run shows no significant difference", "runs show no significant difference"),
        "undecided": ("run has no verdict because of holes", "runs have no verdict because of holes"),
    }
    findings = [
        format_count(counts[verdict], *forms) for verdict, forms in phrases.items() if counts[verdict]
    ]
    listed = join_with_and(findings)
    return f"{sentence} Against {f'the baseline “{baseline["run"]}”' if baseline else 'it'}, {listed}."


def describe_holes(result: Result) -> str:
    """Return how many holes could change a verdict, or "" if none."""
    if not (hole_count := len(result["decisive_holes"])):
        return ""
    holes = format_count(hole_count, "unjudged result")
    withheld_count = (
        sum(len(names) for row in result["systems"] for names in row["undecided_with"].values()) // 2
    )
    if not withheld_count:
        return f"{holes} could change the order of the runs."
    withheld = format_count(withheld_count, "verdict is", "verdicts are")
    return f"{withheld} withheld. Labels for {holes} would settle {'it' if withheld_count == 1 else 'them'}."


def describe_label_agreement(result: Result) -> str:
    """Return the finding on the grades that two label sets share."""
    against = result["against"]
    names = f"{result['labels']['title']} and {against['labels']['title']}"
    if not against["pairs"]:
        return f"The label sets {names} have no pair in common."
    pairs = format_count(against["pairs"], "pair")
    if against["accuracy"] is None:
        return f"The label sets {names} share {pairs}. Their scales differ, so there is no kappa or alpha."
    return (
        f"The label sets {names} give the same grade to {against['accuracy']:.1%} of the {pairs} that they "
        f"share: Cohen's kappa {format_figure(against['kappa'])}, "
        f"ordinal alpha {format_figure(against['alpha'])}."
    )


def describe_conclusions(result: Result, summary: Mapping[str, Any]) -> str:
    """Return whether two label sets lead to the same conclusions, for one of `against`'s `measures`."""
    against = result["against"]
    sentence = f"By {summary['measure']}, Kendall's tau between the two orders of the runs is "
    sentence += "undefined" if summary["tau"] is None else format_figure(summary["tau"])
    if len(against["systems"]) > 10 and summary["tau_top"] is not None:
        sentence += f", and {format_figure(summary['tau_top'])} among the ten best"
    changes = ", ".join(f"{summary[key]:,} {key}" for key in ("kept", "lost", "gained", "reversed"))
    changes += f", {summary['undecided']:,} without a verdict on one side" * bool(summary["undecided"])
    return f"{sentence}. Significant differences on changing to {against['labels']['title']}: {changes}."
