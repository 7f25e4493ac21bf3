"""Estimates as tables, for the page, the terminal and files."""

from collections.abc import Mapping
from typing import Any

from analysis.systems.sampling.wording import SETTLED_TITLES
from analysis.systems.wording import VERDICT_TITLES, Result, format_range, format_score, get_baseline

SCORE_SUFFIXES = ("", "_low", "_high", "_new_queries_low", "_new_queries_high", "_min", "_max")
TEST_COLUMNS = ["measure", "run", "other", *(f"difference{suffix}" for suffix in SCORE_SUFFIXES)]
TEST_COLUMNS += ["p_settled", "p_settled_holm", "settled", "p", "p_holm", "verdict"]

_REVERSED = {"better": "worse", "worse": "better"}
_NEW_QUERY_TITLES = VERDICT_TITLES | {"undecided": "–"}


def _format_interval(row: Mapping[str, Any], key: str, sign: str = "", factor: int = 1) -> str:
    return format_range(row[f"{key}_low"], row[f"{key}_high"], sign, factor) or "–"


def list_score_rows(result: Result, measure: str) -> list[dict[str, Any]]:
    """Return each run's formatted estimate by `measure` and its intervals, highest first."""
    return [
        {
            "run": row["run"],
            "estimate": format_score(row[measure]),
            "interval": _format_interval(row, measure),
            "new_queries": _format_interval(row, f"{measure}_new_queries"),
            "settled_above": len(row["settled_above"][measure]),
            "unsettled": len(row["undecided_with"][measure]),
            "holes": row["holes"],
        }
        for row in sorted(result["systems"], key=lambda row: -round(row[measure], 12))
    ]


def get_reference_name(result: Result, measure: str) -> str:
    """Return the baseline, or else the run with the highest estimate."""
    return str(
        (get_baseline(result) or max(result["systems"], key=lambda row: round(row[measure], 12)))["run"]
    )


def list_difference_rows(result: Result, measure: str, reference: str) -> list[dict[str, Any]]:
    """Return each run's formatted difference from `reference`, highest first, if the two were compared."""
    rows = []
    for test in result["tests"]:
        if test["measure"] != measure or reference not in (test["run"], test["other"]):
            continue
        factor = 1 if test["other"] == reference else -1
        settled, verdict = (
            _REVERSED.get(test[key], test[key]) if factor < 0 else test[key] for key in ("settled", "verdict")
        )
        rows.append(
            {
                "run": test["run" if factor > 0 else "other"],
                "value": factor * test["difference"],
                "difference": format_score(factor * test["difference"], "+"),
                "interval": _format_interval(test, "difference", "+", factor),
                "settled": settled,
                "settled_title": SETTLED_TITLES[settled],
                "new_queries": _format_interval(test, "difference_new_queries", "+", factor),
                "verdict_title": _NEW_QUERY_TITLES[verdict],
            }
        )
    return sorted(rows, key=lambda row: -row["value"])


def build_text_tables(result: Result, measure: str) -> tuple[list[list[str]], list[list[str]]]:
    """Return the cells of the scores and of the differences, each with a row of headings."""
    reference = get_reference_name(result, measure)
    scores = {"run": "Run", "estimate": measure, "interval": "95% interval", "new_queries": "On new queries"}
    scores |= {"settled_above": "Settled above", "unsettled": "Not settled"} if result["tests"] else {}
    scores |= {"holes": "Holes"} if result["sample"]["holes"] else {}
    differences = {"run": "Run", "difference": f"Minus {reference}", "interval": "95% interval"}
    differences |= {"settled_title": "Comparison", "new_queries": "On new queries"}

    def list_cells(columns: dict[str, str], rows: list[dict[str, Any]]) -> list[list[str]]:
        cells = [list(columns.values()), *([row[key] for key in columns] for row in rows)]
        return [[" ".join(str(cell).split()) for cell in row] for row in cells]

    return (
        list_cells(scores, list_score_rows(result, measure)),
        list_cells(differences, list_difference_rows(result, measure, reference)),
    )
