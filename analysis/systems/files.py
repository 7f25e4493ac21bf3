"""The files of a comparison: JSON, CSV, LaTeX and figures."""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import batched
from typing import Any

import pandas as pd

from analysis.reporting import charts, latex
from analysis.reporting.archive import ArchiveFile
from analysis.reporting.tables import ResultTable
from analysis.stats.label_agreement import CHANGES
from analysis.systems import wording
from analysis.systems.sampling import tables as sample_tables
from analysis.systems.sampling.wording import describe_basis
from analysis.systems.wording import Result

_MAX_PLOTTED_RUNS = 100
_TEST_COLUMNS = ["measure", "run", "other", "difference", "difference_low", "difference_high", "p", "p_holm"]
_TEST_COLUMNS += ["difference_min", "difference_max", "verdict"]
_CHANGE_COLUMNS = [
    "measure",
    "run",
    "other",
    "difference",
    "verdict",
    "difference_against",
    "verdict_against",
    "change",
]


def list_file_builders(result: Result) -> dict[str, Callable[[], bytes]]:
    """Return a function that builds each file, by its path."""
    builders: dict[str, Callable[[], bytes]] = {"comparison.json": lambda: json.dumps(result).encode()}
    write_csv = partial(_write_csv, {"labels": result["labels"]["title"]})
    if result["systems"]:
        figures = [measure + suffix for measure in result["measures"] for suffix in ("", "_low", "_high")]
        render_plot = cache(partial(_render_plot, result))
        builders |= {
            "tables/systems.csv": lambda: write_csv(result["systems"], ["run", *figures, "holes"]),
            "tables/systems.tex": lambda: format_latex_table(result).encode(),
            "tables/queries.csv": lambda: write_csv(
                _list_query_rows(result), ["run", "query_id", *result["measures"]]
            ),
            "tables/tests.csv": lambda: write_csv(result["tests"], _TEST_COLUMNS),
            "tables/holes.csv": lambda: _write_csv({}, result["decisive_holes"], ["query_id", "doc_id"]),
            "figures/systems.svg": lambda: render_plot().encode(),
            "figures/systems.pdf": lambda: charts.convert_to_pdf(render_plot()),
            "figures/systems.tex": lambda: _format_latex_figure(result).encode(),
        }
    if "sample" in result:
        estimates = [
            measure + suffix for measure in result["measures"] for suffix in sample_tables.SCORE_SUFFIXES
        ]
        del builders["tables/queries.csv"], builders["tables/holes.csv"]
        builders |= {
            "tables/systems.csv": lambda: write_csv(result["systems"], ["run", *estimates, "holes"]),
            "tables/systems.tex": lambda: _format_latex_estimates(result).encode(),
            "tables/tests.csv": lambda: write_csv(result["tests"], sample_tables.TEST_COLUMNS),
        }
    if against := result.get("against"):
        write_both = partial(
            _write_csv, {"labels": result["labels"]["title"], "against": against["labels"]["title"]}
        )
        cells = [(i, j, count) for i, row in enumerate(against["confusion"]) for j, count in enumerate(row)]
        summary_columns = ["pairs", "accuracy", "kappa", "weighted_kappa", "alpha", "alpha_low", "alpha_high"]
        builders |= {
            "tables/agreement.csv": lambda: write_both([against], summary_columns),
            "tables/confusion.csv": lambda: write_both(cells, ["grade", "grade_against", "pairs"]),
        }
        if against["measures"]:
            builders |= {
                "tables/conclusions.csv": lambda: write_both(
                    against["measures"], ["measure", "tau", "tau_top", *CHANGES]
                ),
                "tables/conclusions.tex": lambda: _format_latex_conclusions(result).encode(),
                "tables/changes.csv": lambda: write_both(against["changes"], _CHANGE_COLUMNS),
            }
    return builders


def iter_files(result: Result) -> Iterator[ArchiveFile]:
    """Yield every file of `result`."""
    return ((path, build()) for path, build in list_file_builders(result).items())


def _write_csv(constants: Mapping[str, str], rows: Sequence[Any], columns: list[str]) -> bytes:
    return ResultTable("", pd.DataFrame(rows, columns=columns).assign(**constants), {}).to_csv()


def _list_query_rows(result: Result) -> list[tuple[Any, ...]]:
    return [
        (row["run"], *cells)
        for row in result["systems"]
        for cells in zip(
            result["queries"], *(result["scores"][m][row["run"]] for m in result["measures"]), strict=True
        )
    ]


def format_latex_table(result: Result) -> str:
    """Return the table of systems. One that is longer than a page continues in further floats."""
    rows, measures, marks = result["systems"], result["measures"], wording.format_marks(result)
    highest = {measure: max(row[measure] for row in rows) for measure in wording.list_tested_measures(result)}
    lines = []
    for number, row in enumerate(rows, 1):
        lines.append([str(number), latex.escape_latex(row["run"])])
        for measure in measures:
            cell = wording.format_score(row[measure])
            if len(rows) > 1 and measure in highest and math.isclose(row[measure], highest[measure]):
                cell = rf"\textbf{{{cell}}}"
            if mark := marks.get((row["run"], measure)):
                cell += rf"\textsuperscript{{{latex.escape_latex(mark)}}}"
            lines[-1].append(cell)
    caption = f"Effectiveness of {wording.describe_scope(result)}"
    caption += " The highest scores are in bold." * (len(rows) > 1 and bool(highest))
    caption = f"{caption} {wording.explain_marks(result)}".strip()
    headings = [r"\#", "Run", *map(latex.escape_latex, measures)]
    label, alignments = f"{result['study']}-systems", "rl" + "l" * len(measures)
    first, *others = batched(lines, latex.MAX_TABLE_ROWS - 5)  # the caption takes five rows
    tables = [latex.format_table(caption, label, alignments, [headings, *first])]
    for number, chunk in enumerate(others, 2):
        continued = f"Effectiveness, continued. Labels: {result['labels']['title']}."
        tables.append(latex.format_table(continued, f"{label}-{number}", alignments, [headings, *chunk]))
    return "\n".join(tables)


def _format_latex_estimates(result: Result) -> str:
    columns = {"run": ("Run", "")} | {measure: (measure, ".4f") for measure in result["measures"]}
    caption = (
        f"Estimated effectiveness of {wording.describe_scope(result)} {describe_basis(result)} Brackets hold "
        "95% intervals for the score that full judging of these queries would give."
    )
    return ResultTable("systems", pd.DataFrame(result["systems"]), columns).to_latex(
        caption, f"{result['study']}-systems"
    )


def _render_plot(result: Result) -> str:
    measure, rows = result["measures"][0], pd.DataFrame(result["systems"][:_MAX_PLOTTED_RUNS])
    spec = charts.build_dot_plot(
        rows, "run", measure, "Estimated " * ("sample" in result) + measure, zero=False
    )
    return charts.render_chart(spec, f"Labels: {result['labels']['title']}")


def _format_latex_figure(result: Result) -> str:
    intervals = "95% intervals" if "sample" in result else "95% intervals over queries"
    caption = f"{result['measures'][0]} with {intervals}, for {wording.describe_scope(result)}"
    caption += f" {describe_basis(result)}" if "sample" in result else ""
    caption += f" The best {_MAX_PLOTTED_RUNS} are shown." * (len(result["systems"]) > _MAX_PLOTTED_RUNS)
    return latex.format_figure("figures/systems.pdf", caption, f"{result['study']}-systems")


def _format_latex_conclusions(result: Result) -> str:
    against = result["against"]
    columns = {
        "measure": ("Measure", ""),
        "tau": ("Kendall's tau", ".3f"),
        "tau_top": ("Tau, ten best", ".3f"),
    }
    columns |= {change: (change.capitalize(), ",.0f") for change in CHANGES}
    caption = (
        f"{wording.describe_label_agreement(result)} The table compares the order of "
        f"{len(against['systems']):,} runs on {against['query_count']:,} queries, and counts what becomes of "
        "the significant differences on changing from the first set to the second."
    )
    table = ResultTable("conclusions", pd.DataFrame(against["measures"]), columns)
    return table.to_latex(caption, f"{result['study']}-conclusions")
