"""Loading the files of `qrelab export` for analysis, without a database."""

import csv
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from analysis.features import ESTIMATED_FEATURES
from analysis.stats import PAIR
from analysis.stats.data import TIME_COLUMNS, Data, Run
from annotation.formats.query_ids import escape_id, escape_query_id
from annotation.formats.tables import Table

_IdMaps = Mapping[str, Mapping[str, str]]  # for query_id and doc_id, each id by its escaped form

# `Experiment.run_name`, as a run's tag spells it. Such a ranking has a separate model for each view.
_EXPERIMENT_NAME = re.compile(r"(?P<base>.+),_trained_on_UTSB?_labels(_\(experiment_\d+\))?")
_PAIR_TYPES: dict[str, type] = (
    dict.fromkeys([*PAIR, "query", "url", "title", "snippet", "body"], str)
    | dict.fromkeys(["rank", *ESTIMATED_FEATURES], float)
    | dict.fromkeys(["check_only", "set_aside"], bool)
)
_LABEL_TYPES: dict[str, type] = (
    dict.fromkeys([*PAIR, "assessor", "benefit", "reason", "highlights", "status", "kind"], str)
    | dict.fromkeys(["marked_images", "views_used"], str)
    | dict.fromkeys(["uts_label", "utsb_label", "position", *TIME_COLUMNS, "grades", "ruling"], float)
    | dict.fromkeys(["excluded", "simulated", "seen_before", "late"], bool)
)


def load_exports(
    pairs: Path | str,
    labels: Path | str | None = None,
    *,
    uts_run: Path | str | None = None,
    utsb_run: Path | str | None = None,
    other_runs: Iterable[Path | str] = (),
    qrels: Path | str | None = None,
    qrels_grades: int | None = None,
) -> Data:
    """Read a study's exports into the `Data` that its report is made from.

    Args:
        pairs: The `pairs` export, as CSV, Excel or JSON Lines.
        labels: The `labels` export, which also holds the scale and the rulings.
        uts_run: The `run` export to compare from.
        utsb_run: The `run` export to compare to.
        other_runs: Further `run` exports, for the order of systems.
        qrels: A label set in TREC's format, on which the runs are scored instead of the judgments.
        qrels_grades: The number of grades of `qrels`. Required with `qrels`.

    Raises:
        jobs.errors.InputError: A table is malformed, or lacks a required column.
        ValueError: A run is given as the other view's run, or a label is outside its scale.
    """
    pair_rows = _read_table(pairs, _PAIR_TYPES, [*PAIR, "query"])
    judgments = pd.DataFrame(columns=PAIR)
    if labels is not None:
        judgments = _read_table(labels, _LABEL_TYPES, [*PAIR, "utsb_label", "grades"])
    ids = {
        column: {escape(key): key for key in pair_rows[column].unique()}
        for column, escape in [("query_id", escape_query_id), ("doc_id", escape_id)]
    }
    uts, utsb = (None if path is None else _read_run(path, ids) for path in (uts_run, utsb_run))
    reference = None
    if qrels is not None:
        if qrels_grades is None:
            raise ValueError("`qrels` have a scale of their own, so `qrels_grades` is required.")
        reference = _read_trec(qrels, {0: "query_id", 2: "doc_id", 3: "grade"}, ids)
    return Data(
        pair_rows,
        judgments,
        uts=uts,
        utsb=utsb,
        systems=[_read_run(path, ids) for path in other_runs],
        reference=reference,
        reference_grades=qrels_grades,
    )


def _read_table(path: Path | str, types: Mapping[str, type], required: list[str]) -> pd.DataFrame:
    """Read a table with the importers' reader, which undoes the escaping of CSV and Excel cells."""
    # Equal cells share one string, since a body is repeated for each of its queries.
    interned: dict[str, str] = {}
    rows = (
        {name: interned.setdefault(cell, cell) for name, cell in row.items() if cell}
        for row in Table(path, dict.fromkeys(types, ()), required)
    )
    table = pd.DataFrame(rows, columns=list(types), dtype=object)
    for name, cell_type in types.items():
        if cell_type is float:
            table[name] = table[name].astype(float)
        elif cell_type is bool:
            table[name] = table[name].fillna("").astype("str").str.lower().isin(["true", "1"])
    return table


def _read_trec(path: Path | str, fields: dict[int, str], ids: _IdMaps) -> pd.DataFrame:
    """Read the `fields` of a run or qrels, by index."""
    options: dict[str, Any] = {"dtype": str, "na_filter": False, "quoting": csv.QUOTE_NONE}
    table: pd.DataFrame = pd.read_csv(path, sep=r"\s+", header=None, usecols=list(fields), **options)
    table = table.rename(columns=fields)
    return table.assign(**{column: table[column].map(ids[column]).fillna(table[column]) for column in PAIR})


def _read_run(path: Path | str, ids: _IdMaps) -> Run:
    """Read a run, named by its tag. The tag of a ranker's run ends in its view."""
    rows = _read_trec(path, {0: "query_id", 2: "doc_id", 4: "score", 5: "tag"}, ids)
    run = Run(rows["tag"].iloc[0], rows[PAIR].assign(score=rows["score"].map(float)))
    if match := re.fullmatch(r"(.+)-(utsb?)", run.name):
        run = replace(run, ranking_name=match[1], view=match[2])
        if experiment := _EXPERIMENT_NAME.fullmatch(run.ranking_name):
            run = replace(run, model=f"{experiment['base']}, trained for {run.view.upper()}")
    return run
