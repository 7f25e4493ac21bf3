"""The `retrieve` command."""

import json
import shutil
from io import StringIO

import ir_measures
import pandas as pd
import pytest
from django.core.management import CommandError, call_command
from scipy.stats import ttest_rel

from annotation.formats.runs import read_run
from annotation.models import Study
from ranking.data.topics import hash_query
from tests.support.bloom import LEVEL_WORDS, generate_levelled_texts, write_beir, write_json_lines
from tests.support.labelled import call_json_command
from tests.support.trec import parse_trec_measure
from tests.support.workers import run_queued_jobs

TEXTS = list(generate_levelled_texts(130))
QUERIES = {f"q{level}": f"{level_word} cat" for level, level_word in enumerate(LEVEL_WORDS, 1)}


@pytest.fixture
def beir(db, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    grades = [
        (f"q{level}", f"d{index}", 1 + ("cat" in text))
        for index, (text, levels) in enumerate(TEXTS)
        for level in levels
    ]
    documents = {f"d{index}": text for index, (text, _) in enumerate(TEXTS)}
    return write_beir(tmp_path / "pets", documents, QUERIES | {"q0": "egg"}, test=[*grades, ("q0", "d0", 0)])


def test_the_measures_and_the_test_are_those_of_outside_tools_on_the_runs(beir, encoder):
    result = call_json_command(
        "retrieve", beir, "--model", encoder, "--run", "a", "--model", "bm25", "--run", "b", "--out", "out"
    )
    table = pd.read_csv(
        beir / "qrels/test.tsv", sep="\t", header=0, names=["query_id", "doc_id", "relevance"]
    )
    qrels = table[table["query_id"] != "q0"]
    for name in ("nDCG@10", "R@100"):
        first, second = (
            pd.DataFrame(
                ir_measures.iter_calc([parse_trec_measure(name)], qrels, ir_measures.read_trec_run(run))
            )
            .sort_values("query_id")["value"]
            .to_numpy()
            for run in "ab"
        )
        assert [result[name], result["models"][1][name]] == pytest.approx([first.mean(), second.mean()])
        assert result["models"][1]["against_first"][name]["p"] == pytest.approx(
            ttest_rel(second, first).pvalue
        )
    assert (result["queries"], result["queries_without_relevant"]) == (6, 1)
    assert pd.read_csv("out/comparison.csv")["nDCG@10"][0] == pytest.approx(result["nDCG@10"])
    assert "bm25 & " in (beir.parent / "out/comparison.tex").read_text()


def test_a_changed_corpus_is_searched_as_it_now_is(beir, encoder):
    call_json_command("retrieve", beir, "--model", encoder)
    with (beir / "corpus.jsonl").open("a") as corpus:
        corpus.write('{"_id": "q1", "title": "red", "text": "cat"}\n')
    call_json_command("retrieve", beir, "--model", encoder, "--run", "run", "--keep-own-id")
    assert read_run(beir.parent / "run")["q1"][0] == ("q1", pytest.approx(1))
    for options in ([], ["--skip-own-id"]):
        out = StringIO()
        call_command("retrieve", str(beir), "--model", str(encoder), "--run", "run", *options, stdout=out)
        assert "own id was dropped (see --keep-own-id): 1" in out.getvalue()
        results = dict(read_run(beir.parent / "run")["q1"])
        assert (len(results), "q1" in results) == (100, False)


def test_queries_that_a_model_had_in_train_or_dev_are_left_out(beir, encoder):
    trained = shutil.copytree(encoder, beir.parent / "trained")
    record = {"train_queries": [hash_query("Red cat?")], "dev_queries": [hash_query(QUERIES["q2"])]}
    (trained / "qrelab.json").write_text(json.dumps(record))
    result = call_json_command("retrieve", beir, "--model", "bm25", "--model", trained)
    assert (result["queries"], result["queries_seen_in_training"], result["queries_seen_in_dev"]) == (4, 1, 1)
    assert call_json_command("retrieve", beir, "--model", trained, "--allow-seen")["queries"] == 6


def test_an_index_is_rebuilt_when_column_selects_another_text(beir, encoder):
    rows = [json.loads(line) for line in (beir / "corpus.jsonl").read_text().splitlines()]
    write_json_lines(beir / "corpus.jsonl", (row | {"other": "egg"} for row in rows))
    command = ["retrieve", beir, "--model", encoder]
    assert (
        call_json_command(*command)["nDCG@10"]
        > call_json_command(*command, "--column", "body=other")["nDCG@10"]
    )


def test_a_worker_makes_a_study_of_the_results(beir, encoder):
    call_json_command(
        "retrieve", beir, "--model", encoder, "--study", "pets", "--pool", 3, "--run", "run", "--queue"
    )
    assert [job.state for job in run_queued_jobs()] == ["finished"]
    study, best = Study.objects.get(), read_run(beir.parent / "run")["q2"][:3]
    pooled = (
        study.pairs.filter(query__key="q2").order_by("rank").values_list("document__key", "document__body")
    )
    assert list(pooled) == [(key, TEXTS[int(key[1:])][0]) for key, _ in best]
    assert (study.runs.get().name, study.label_sets.get().labels.exists()) == ("encoder", True)


def test_a_study_gets_results_for_its_own_queries(beir, encoder, study):
    result = call_json_command(
        "retrieve", beir, "--model", encoder, "--study", "eggs", "--own-queries", "--pool", 2
    )
    bodies = study.pairs.filter(rank=None).values_list("document__body", flat=True)
    assert result["study"]["new_pairs"] == sum("egg egg" in body for body in bodies) == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--run", "pets/corpus.jsonl"], "not an input"),
        (["--run", "nowhere/run"], "a directory that exists"),
        (["--split", "dev"], "Its splits: test"),
        (["--depth", 10], "from 100"),
        (["--column", "body=missing"], "no table has a column"),
        (["--pool", 3], "go with --study"),
        (["--study", "new", "--own-queries"], "no queries"),
    ],
)
def test_an_invalid_option_is_named_before_any_search(beir, options, message):
    with pytest.raises(CommandError, match=message):
        call_json_command("retrieve", beir, "--model", "bm25", *options)


@pytest.mark.long
def test_scifact_gives_the_published_figure(db, data):
    assert call_json_command("retrieve", data / "beir/scifact")["nDCG@10"] == pytest.approx(
        0.64508, abs=0.0005
    )
