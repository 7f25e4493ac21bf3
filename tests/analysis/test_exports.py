"""`load_exports` gives the figures of the `report` command."""

import io
import re
from pathlib import Path

import pandas as pd
import pytest
from django.core.management import call_command

from analysis.answers import Analysis
from analysis.exports import load_exports
from analysis.stats.data import Data
from annotation.judging.slots import SKIP_LIMIT
from annotation.models import Adjudication
from ranking.models import Experiment
from tests.support.simulated_studies import simulate_study, store_simulated_study

ROOT = Path(__file__).parents[2]


def run_command(*arguments):
    call_command(*map(str, arguments), stdout=io.StringIO(), stderr=io.StringIO())


def export_tables(slug, directory, extension="csv"):
    paths = [directory / f"{kind}.{extension}" for kind in ["pairs", "labels"]]
    for path in paths:
        run_command("export", slug, path.stem, "--format", extension, "--out", path)
    return paths


def select_figures(results):
    """Return the results without the names of grades and runs, which the exports do not hold."""
    figures = {key: dict(results[key]) for key in ["agreement", "assessors", "rankers", "evidence"]}
    figures["assessors"]["label_changes"] = [
        row | {"name": ""} for row in results["assessors"]["label_changes"]
    ]
    figures["rankers"].pop("design", None)
    # An exported run has no record of where the ranker stopped reading.
    figures["evidence"] = [results["evidence"]["reach"][0]["share"], results["evidence"]["places"]]
    return figures


@pytest.fixture
def exported_study(db, tmp_path):
    """Four grades, ids that CSV and TREC files escape, rulings, a set-aside pair and uncounted judgments."""
    tables = simulate_study(queries=8, results=4, assessors=4)
    tables.judgments["utsb_label"] = tables.judgments["utsb_label"].clip(upper=3)
    unchanged = tables.judgments.eval("uts_label == utsb_label and benefit == 'revised'")
    tables.judgments.loc[unchanged, "benefit"] = "confirmed"
    tables.judgments = tables.judgments[~tables.judgments["doc_id"].isin(["d8", "d12"])]
    ids = {"doc_id": {"d0": "-Ab3x", "d1": "007", "d2": "NA", "d3": 'a "b"'}, "query_id": {"q1": "#1"}}
    for name in ["pairs", "judgments", "uts", "utsb"]:
        setattr(tables, name, getattr(tables, name).replace(ids))
    tables.pairs["body"] = "- " + tables.pairs["body"]
    tables.pairs = tables.pairs.round(6)  # Excel holds 15 digits
    study = store_simulated_study(tables, "eggs")
    study.grades = study.grades[:4]
    study.save()
    study.members.filter(pseudonym="simulated-0").update(excluded=True)
    study.judgments.filter(position=1).update(late=True, holds_slot=False)
    study.pairs.filter(document__key="d12").update(skips=SKIP_LIMIT)
    for pair in study.pairs.filter(document__key__in=["-Ab3x", "d8"]):
        Adjudication.objects.create(pair=pair, utsb_label=0)
    for view in ["uts", "utsb"]:
        run_command("export", "eggs", "run", "--view", view, "--out", tmp_path / f"{view}.run")
    return study


@pytest.mark.parametrize("extension", ["xlsx", "jsonl"])
def test_exports_give_the_reports_figures(exported_study, report, tmp_path, extension):
    runs = {f"{view}_run": tmp_path / f"{view}.run" for view in ["uts", "utsb"]}
    data = load_exports(*export_tables("eggs", tmp_path, extension), **runs)
    assert select_figures(Analysis(data).results) == select_figures(report("eggs"))


def test_the_example_in_the_docs_gives_the_reports_figures(
    exported_study, report, tmp_path, monkeypatch, capsys
):
    export_tables("eggs", tmp_path)
    expected, namespace = report("eggs"), {}
    monkeypatch.chdir(tmp_path)
    exec(re.search("```python\n(.*?)```", (ROOT / "docs/analysis.md").read_text(), re.DOTALL)[1], namespace)
    assert expected["rankers"]["answer"] in capsys.readouterr().out
    assert select_figures(namespace["results"]) == select_figures(expected)
    assert namespace["alpha"].value == pytest.approx(expected["agreement"]["utsb"]["alpha"])


def test_swapped_runs_and_a_contradicting_scale_are_refused(exported_study, tmp_path):
    pairs_path, labels_path = export_tables("eggs", tmp_path)
    with pytest.raises(ValueError, match="cannot be the UTS run"):
        load_exports(pairs_path, labels_path, uts_run=tmp_path / "utsb.run", utsb_run=tmp_path / "uts.run")
    pairs, labels = pd.read_csv(pairs_path), pd.read_csv(labels_path)
    with pytest.raises(ValueError, match="gives 5 grades, but the `grades` column of `judgments` says 4"):
        Data(pairs, labels, grades=5)
    assert len(Data(pairs.drop(columns="body"), labels).grades) == 4


def test_the_apostrophes_of_a_csv_export_are_removed(db, tmp_path):
    for kind in ["pairs", "labels"]:
        run_command(f"import_{kind}", "s", ROOT / f"tests/cases/20-csv-escape-in-pandas/{kind}.csv")
    paths = export_tables("s", tmp_path)
    (tmp_path / "qrels.txt").write_text("q1 0 -Ab3x 1\nq1 0 d3 2\n")
    data = load_exports(*paths, qrels=tmp_path / "qrels.txt", qrels_grades=3)
    assert data.highlights[["doc_id", "place"]].to_numpy().tolist() == [["-Ab3x", 4 / len("- boil the eggs")]]
    assert data.compute_gains("utsb").set_index("doc_id")["gain"].to_dict() == {"-Ab3x": 0.5, "d3": 1}
    with pytest.raises(ValueError, match="load_exports"):
        Data(*map(pd.read_csv, paths))


def test_an_experiments_exported_runs_are_loaded_as_separately_trained(exported_study, tmp_path):
    paths = export_tables("eggs", tmp_path)
    runs = {f"{view}_run": tmp_path / f"{view}.run" for view in ["uts", "utsb"]}
    assert load_exports(*paths, **runs).run_names.is_page_only
    exported_study.runs.update(name=Experiment(pk=3, model="org/base", label="utsb").run_name)
    for view in ["uts", "utsb"]:
        run_command("export", "eggs", "run", "--view", view, "--out", runs[f"{view}_run"])
    assert load_exports(*paths, **runs).run_names.is_trained_per_view
