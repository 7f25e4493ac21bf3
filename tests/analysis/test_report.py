"""The `report` command, from the database to its files."""

import io
import json
import re

import pandas as pd
import pytest
from django.core.files.storage import default_storage
from django.core.management import CommandError, call_command

from analysis.models import Report
from annotation.models import Adjudication, HitKind, HitStatus, Score
from tests.support.factories import add_judgment, add_member, add_pair
from tests.support.simulated_studies import simulate_study, store_simulated_study


def run_command(*arguments):
    out = io.StringIO()
    call_command(*map(str, arguments), stdout=out)
    return out.getvalue()


def get_counts(results):
    return {row["what"]: row["count"] for row in results["record"]["counts"]}


@pytest.mark.slow
def test_the_two_stage_labels_of_trec_cs2014_give_their_counts_and_alphas(db, data, tmp_path):
    directory = data / "judgments/trec-cs2014-profiles70"
    pairs = pd.read_csv(directory / "examples2014.csv").rename(
        columns={"id": "doc_id", "description": "snippet"}
    )
    pairs.assign(query_id="visit", query="somewhere to visit").to_csv(tmp_path / "pairs.csv", index=False)
    names = ["assessor", "doc_id", "uts_label", "utsb_label"]
    labels = pd.read_csv(directory / "profiles2014-70.csv", header=0, names=names).query("uts_label >= 0")
    labels.assign(query_id="visit").to_csv(tmp_path / "labels.csv", index=False)
    run_command("import_pairs", "cs", tmp_path / "pairs.csv")
    run_command("import_labels", "cs", tmp_path / "labels.csv")
    run_command("report", "cs", "--out", tmp_path / "out")

    results = json.loads((tmp_path / "out/report.json").read_text())
    actual = [results["assessors"][key] for key in ["judgments", "overestimated", "underestimated"]]
    assert actual == [12_755, 1_948, 3_284]
    levels = ["nominal", "alpha", "interval"]
    assert [round(results["agreement"]["uts"][key], 4) for key in levels] == [0.0488, 0.1673, 0.1747]
    assert [round(results["agreement"]["utsb"][key], 4) for key in levels] == [0.0445, 0.1586, 0.1638]
    assert [row["benefit"] for row in results["assessors"]["benefit"]] == ["revised", "unknown"]
    assert not results["simulated"]
    assert "imulated" not in (tmp_path / "out/figures/agreement-alpha.svg").read_text()


def test_imported_runs_and_qrels_give_nists_ndcg(db, data, tmp_path, report):
    directory = data / "runs/trec-dl19-passage"
    qrels = pd.read_csv(
        directory / "qrels.dl19-passage.txt", sep=" ", names=["query_id", "q0", "doc_id", "grade"]
    )
    qrels.drop_duplicates("query_id").iloc[:, [0, 2]].assign(query="a query").to_csv(
        tmp_path / "p.csv", index=False
    )
    run_command("import_pairs", "dl", tmp_path / "p.csv")
    run_command("import_labels", "dl", directory / "qrels.dl19-passage.txt", "--grades", 4)
    run_command("import_runs", "dl", directory / "bm25base_p.run.gz", directory / "p_bert.run.gz")
    row = report("dl", "--uts-run", "bm25base_p", "--utsb-run", "p_bert", "--k", 10)["rankers"]["ndcg"][0]
    assert (row["queries"], round(row["uts"], 4), round(row["utsb"], 4)) == (43, 0.5058, 0.7380)
    assert row["significant"]


@pytest.mark.slow
def test_every_file_is_written_and_says_that_the_assessors_are_simulated(db, tmp_path):
    store_simulated_study(simulate_study(queries=20, results=6, effect=1), "sim")
    assert "simulated assessors" in run_command("report", "sim", "--out", tmp_path)
    results = json.loads((tmp_path / "report.json").read_text())
    assert [(row["truth"], row["k"]) for row in results["rankers"]["rbp"]] == [
        ("uts", 3),
        ("uts", 10),
        ("utsb", 3),
        ("utsb", 10),
    ]
    assert len(results["assessors"]["features"]) == 13
    assert results["record"]["versions"]["interpret-core"]
    assert "one model" in results["rankers"]["design"]
    assert len(pd.read_csv(tmp_path / "features.csv").dropna()) == 120

    for svg in (figures := list(tmp_path.glob("figures/*.svg"))):
        assert svg.with_suffix(".pdf").read_bytes().startswith(b"%PDF")
        assert not re.search("style|script|NaN|undefined", svg.read_text().replace("description", ""))
    for table in (tables := list(tmp_path.glob("tables/*.csv"))):
        assert "Simulated assessors" in table.with_suffix(".tex").read_text()
        assert set(pd.read_csv(table)["assessors"]) == {"simulated"}
    assert len(figures) > 40 and len(tables) > 20
    assert all("Simulated assessors" in svg.read_text() for svg in figures)
    html = (tmp_path / "report.html").read_text()
    assert "rests on simulated assessors" in html
    assert tmp_path / "figures/reactions-shapes.svg" in figures  # for a paper; the page has its panels
    assert html.count("<svg") == len(figures) - 1
    assert not re.search(r'(src|href)="[^#]|url\([^#]|@import', html)


def test_only_finished_study_work_by_included_assessors_counts(study, report):
    pairs = list(study.pairs.order_by("pk"))
    first, second, excluded = add_member(study), add_member(study), add_member(study, excluded=True)
    add_judgment(first, pairs[0], 3, 1)
    add_judgment(second, pairs[0], 1, 2)
    add_judgment(excluded, pairs[0], 4, 0)
    add_judgment(first, pairs[1], 4, 0, late=True)
    add_judgment(add_member(study), pairs[0], 4, 0, kind=HitKind.GOLD)  # the pair has its overlap already
    add_judgment(first, pairs[3], 4, None, status=HitStatus.LOCKED, benefit="", highlights=None)
    add_judgment(first, add_pair(study, "q9", "test", check_only=True), 4, 0)
    results = report("eggs")
    assert [results["assessors"][key] for key in ["judgments", "overestimated", "underestimated"]] == [
        2,
        1,
        1,
    ]
    assert get_counts(results)["Pairs"] == 6
    assert [count for what, count in get_counts(results).items() if "Left out" in what] == [1, 1, 1, 0, 2, 1]


def test_rulings_and_a_ranker_for_each_view_reach_the_report(study, report):
    for pair in study.pairs.all():
        add_judgment(add_member(study), pair, 0, 0)
    Adjudication.objects.create(pair=study.pairs.get(document__key="d1-1"), utsb_label=4)
    for view, sign, details in [("uts", 1, {}), ("utsb", -1, {}), ("uts", 1, {"replicate_of": None})]:
        details = details and {"replicate_of": study.runs.get(view="uts").pk}
        run = study.runs.create(
            name="folds", view=view, model=f"{view}-model", details=details, published=True
        )
        for pair in study.pairs.all():
            Score.objects.create(
                run=run, query_key=pair.query.key, doc_key=pair.document.key, score=sign * pair.rank
            )
    rankers = report("eggs", "--k", 1, "--p", 0.5)["rankers"]
    assert [(row["truth"], row["uts"], row["utsb"]) for row in rankers["rbp"]] == [
        ("uts", 0, 0),
        ("utsb", 0, 25),
    ]
    assert "a ranker of its own" in rankers["design"]
    assert [row["moved"] for row in rankers["seeds"]] == pytest.approx([2 / 3, 0])


def test_a_new_report_deletes_the_old_ones_files_but_not_the_users(study, report, tmp_path):
    judgment = add_judgment(add_member(study), study.pairs.first(), 3, 1)
    report("eggs", "--out", tmp_path)
    first = Report.objects.get().archive.name
    assert (tmp_path / "tables/assessors-benefit.csv").exists()
    (tmp_path / "tables/mine.csv").touch()
    judgment.delete()
    for _ in range(2):
        report("eggs", "--out", tmp_path)
    assert not (tmp_path / "tables/assessors-benefit.csv").exists()
    assert (tmp_path / "tables/mine.csv").exists()
    assert Report.objects.count() == 2
    assert not default_storage.exists(first)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--p", "1"], "--p: Give a number between 0 and 1"),
        (["--k", "0"], "--k: Give up to 4 whole numbers"),
        (["--uts-run", "bm25"], "no run named 'bm25'"),
        (["--queue", "--out", "x"], "Leave out --out"),
    ],
)
def test_bad_settings_are_refused_in_one_line(study, arguments, cause):
    with pytest.raises(CommandError, match=cause):
        run_command("report", "eggs", *arguments)
