"""The tables and inline plots of the Systems pages, as template context."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from django.utils.html import escape
from django.utils.safestring import SafeString, mark_safe

from analysis.systems import wording
from analysis.systems.runs import System
from analysis.systems.wording import Result, format_range, format_score
from annotation.label_sets.loading import LoadedLabels
from annotation.models import Pair, Study

MAX_MATRIX_RUNS = 100
TIE_TOLERANCE = 1e-9

_MATRIX_SYMBOLS = {"better": "+", "worse": "−", "undecided": "?"}


@dataclass(frozen=True)
class Axis:
    """A linear scale from `low` to `high`, in per cent of a plot's width."""

    low: float
    high: float
    step: float

    @classmethod
    def from_values(cls, values: Sequence[float]) -> Axis:
        """Return an axis with up to seven round ticks that includes `values`."""
        span = max(max(values) - min(values), 0.01)
        magnitude = 10 ** math.floor(math.log10(span / 5))
        step = next(factor * magnitude for factor in (1, 2, 5, 10) if factor * magnitude >= span / 5)
        low = math.floor(round(min(values) / step, 6)) * step
        return cls(low, max(math.ceil(round(max(values) / step, 6)) * step, low + step), step)

    def format_position(self, value: float) -> str:
        return f"{6 + 88 * (value - self.low) / (self.high - self.low):.1f}%"

    def list_ticks(self) -> list[tuple[str, str]]:
        """Return the position and text of each tick."""
        values = [
            self.low + index * self.step for index in range(round((self.high - self.low) / self.step) + 1)
        ]
        return [(self.format_position(value), f"{round(value, 9):zg}") for value in values]


def build_system_table(result: Result, measure: str) -> dict[str, Any]:
    """Return the rows of systems, sorted by `measure` and with its intervals plotted."""
    systems, marks, baseline = result["systems"], wording.format_marks(result), wording.get_baseline(result)
    keys = [measure, f"{measure}_low", f"{measure}_high"]
    axis = Axis.from_values([row[key] for row in systems for key in keys if row[key] is not None])
    highest = {name: max(row[name] for row in systems) for name in wording.list_tested_measures(result)}
    numbered = sorted(enumerate(systems, 1), key=lambda entry: -round(entry[1][measure], 12))
    reference = baseline or numbered[0][1]
    rows = []
    for number, row in numbered:
        cells = [
            {"text": format_score(row[name]), "mark": marks.get((row["run"], name), "")}
            | {"is_best": len(systems) > 1 and name in highest and math.isclose(row[name], highest[name])}
            | {"interval": format_range(row[f"{name}_low"], row[f"{name}_high"])}
            for name in result["measures"]
        ]
        other = reference if row is not reference else next((r for _, r in numbered if r is not row), None)
        rows.append(
            {"number": number, "run": row["run"], "holes": row["holes"], "cells": cells}
            | {"plot": [axis.format_position(row[key]) for key in keys if row[key] is not None]}
            | {"is_baseline": row is baseline}
            | {"link": other and urlencode({"first": row["run"], "second": other["run"], "by": measure})}
        )
    return {
        "rows": rows,
        "ticks": axis.list_ticks(),
        "reference_position": axis.format_position(reference[measure]),
    }


def build_matrix(result: Result, measure: str, pair_url: str) -> list[tuple[str, SafeString]]:
    """Return each run's name with the HTML cells of its verdicts. A template is too slow for that.

    `pair_url` is the URL of the page for two runs, with a query string.
    """
    rows = sorted(result["systems"], key=lambda row: -round(row[measure], 12))[:MAX_MATRIX_RUNS]
    names = [escape(row["run"]) for row in rows]
    second_parameters = [escape("&" + urlencode({"second": row["run"]})) for row in rows]
    matrix = []
    for row, name in zip(rows, names, strict=True):
        url, cells = escape(f"{pair_url}&{urlencode({'first': row['run']})}"), []
        for other, other_name, parameter in zip(rows, names, second_parameters, strict=True):
            verdict = wording.get_verdict(result, measure, row, other)
            title = f"{name} against {other_name}: {wording.VERDICT_TITLES[verdict]}"
            link = f'<a href="{url}{parameter}" title="{title}">{_MATRIX_SYMBOLS.get(verdict, "·")}</a>'
            cells.append("<td></td>" if other is row else f'<td class="verdict-{verdict}">{link}</td>')
        matrix.append((row["run"], mark_safe("".join(cells))))
    return matrix


def build_pair_tests(result: Result, first: str, second: str) -> list[dict[str, Any]]:
    """Return for each measure both scores and, if the pair was tested, the test of `first` minus `second`."""
    systems = {row["run"]: row for row in result["systems"]}
    tests = {
        test["measure"]: test for test in result["tests"] if {test["run"], test["other"]} == {first, second}
    }
    rows = []
    for measure in result["measures"]:
        scores = [systems[name][measure] for name in (first, second)]
        row = {"measure": measure, "scores": list(map(format_score, scores))}
        row["difference"] = format_score(scores[0] - scores[1], "+")
        if test := tests.get(measure):
            sign = 1 if test["run"] == first else -1
            verdict = wording.get_verdict(result, measure, systems[first], systems[second])
            row |= {"verdict": verdict, "verdict_title": wording.VERDICT_TITLES[verdict]}
            row["interval"] = format_range(test["difference_low"], test["difference_high"], "+", sign)
            if test["difference_max"] - test["difference_min"] > TIE_TOLERANCE:
                row["hole_range"] = format_range(test["difference_min"], test["difference_max"], "+", sign)
            if (p := test["p_holm"]) is not None:
                row["p"] = "< 0.001" if p < 0.001 else f"{p:.3f}"
        rows.append(row)
    return rows


def list_query_deltas(
    result: Result, measure: str, first: str, second: str
) -> list[tuple[float, str, float, float]]:
    """Return each query's difference, id and two scores, with the largest win of `first` first."""
    scores = result["scores"][measure]
    rows = zip(result["queries"], scores[first], scores[second], strict=True)
    deltas = [(a - b if abs(a - b) > TIE_TOLERANCE else 0.0, query_id, a, b) for query_id, a, b in rows]
    return sorted(deltas, key=lambda row: -row[0])


def build_delta_plot(deltas: Sequence[float]) -> dict[str, Any]:
    """Return the outlines of the wins and the losses, in a box 100 wide and 100 high."""
    top, bottom = max(deltas[0], 0), min(deltas[-1], 0)
    scale, width = 100 / (top - bottom or 1), 100 / len(deltas)
    zero = top * scale if top or bottom else 50
    gap = 0.15 if len(deltas) <= 150 else 0
    bars = [
        f"M{(index + gap / 2) * width:.3f} {zero:.2f}v{-delta * scale:.2f}"
        f"h{width * (1 - gap):.3f}V{zero:.2f}z"
        for index, delta in enumerate(deltas)
    ]
    return {
        "wins": "".join(bar for bar, delta in zip(bars, deltas, strict=True) if delta > 0),
        "losses": "".join(bar for bar, delta in zip(bars, deltas, strict=True) if delta < 0),
        "zero": f"{zero:.2f}",
        "top": format_score(top, "+"),
        "bottom": format_score(bottom, "+"),
    }


def build_rankings(
    study: Study, systems: Sequence[System], query_key: str, labels: LoadedLabels, depth: int
) -> list[list[dict[str, Any]]]:
    """Return the top `depth` results of two systems, each with its grade and its rank in the other system."""
    ranked = [[doc for doc, _ in system.load_ranking([query_key]).get(query_key, [])] for system in systems]
    shown = {doc_key for doc_keys in ranked for doc_key in doc_keys[:depth]}
    pairs = Pair.objects.filter(query__study=study, query__key=query_key, document__key__in=shown)
    texts = {row["document__key"]: row for row in pairs.values("pk", "document__key", "title", "snippet")}
    columns = []
    for doc_keys, other_keys in zip(ranked, reversed(ranked), strict=True):
        other_ranks = {doc_key: rank for rank, doc_key in enumerate(other_keys, 1)}
        grades = [labels.grades.get((query_key, doc_key)) for doc_key in doc_keys[:depth]]
        columns.append(
            [
                {"doc_key": doc_key, "pair": texts.get(doc_key), "other_rank": other_ranks.get(doc_key)}
                | {"grade": grade, "shade": math.ceil(3 * (grade or 0) / (labels.grade_count - 1))}
                for doc_key, grade in zip(doc_keys, grades, strict=False)
            ]
        )
    return columns
