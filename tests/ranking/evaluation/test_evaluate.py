from io import StringIO

import ir_measures
import pytest
from django.core.management import CommandError, call_command
from scipy.stats import ttest_rel

from ranking.models import Training
from tests.support.labelled import QUICK_TRAINING_OPTIONS, call_json_command
from tests.support.tiny_models import make_planted_topics, write_topic_table
from tests.support.workers import run_queued_jobs


@pytest.fixture
def directory(db, headless, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_topic_table(tmp_path / "train.csv", make_planted_topics(40))
    write_topic_table(tmp_path / "test.csv", make_planted_topics(32, start=100) + make_planted_topics(40)[:1])
    options = [
        "--task",
        "answer",
        "--model",
        headless,
        "--out",
        "trained",
        "--epochs",
        4,
        *QUICK_TRAINING_OPTIONS,
    ]
    call_json_command("train", "--train", "train.csv", *options)
    return tmp_path


def test_models_are_compared_on_unseen_queries_as_outside_tools_would(directory, tiny):
    options = ["--model", tiny, "--run", "a", "--model", "trained", "--run", "b", "--qrels", "qrels"]
    result = call_json_command("evaluate", "test.csv", "--task", "answer", *options)
    qrels, values = list(ir_measures.read_trec_qrels("qrels")), []
    for run in "ab":
        metrics = ir_measures.iter_calc([ir_measures.RR], qrels, ir_measures.read_trec_run(run))
        values.append([metric.value for metric in sorted(metrics)])
    first, second = result["models"]
    assert (result["queries"], result["queries_seen_in_training"]) == (32, 1)
    assert result["MRR@10"] == first["MRR@10"] == pytest.approx(sum(values[0]) / 32)
    assert second["MRR@10"] == pytest.approx(sum(values[1]) / 32)
    assert second["against_first"]["p"] == pytest.approx(ttest_rel(*values).pvalue)
    assert second["against_first"]["low"] > 0
    assert Training.objects.get().results["test.csv"]["value"] == second["MRR@10"]

    write_topic_table(directory / "seen.csv", make_planted_topics(1))
    with pytest.raises(CommandError, match="trained on all of its queries"):
        call_json_command("evaluate", "seen.csv", "--task", "answer", "--model", "trained")
    assert (
        call_json_command("evaluate", "seen.csv", "--task", "answer", "--model", "trained", "--allow-seen")[
            "queries"
        ]
        == 1
    )
    with pytest.raises(CommandError, match="not an input"):
        call_json_command("evaluate", "test.csv", "--task", "answer", "--run", "test.csv")


def test_layers_are_measured_for_a_ranker_and_for_its_frozen_base(directory, headless):
    command = ["evaluate", "test.csv", "--task", "response", "--layers", "--train", "train.csv", "--model"]
    [row] = call_json_command(*command, "trained")["models"]
    base = row["base"]["layers"]
    assert len(row["layers"]["values"]) == len(base["values"]) == 2
    assert row["layers"]["values"][-1] > 0.9
    assert row["base"]["gain"]["difference"] == pytest.approx(row["R@1"] - base["value"])
    assert Training.objects.get().results["test.csv"]["base_layers"] == base["values"]

    out = StringIO()
    call_command(*command, str(headless), "--model", "trained", stdout=out)
    assert f"{base['value']:.4f}  headless, frozen" in out.getvalue()
    with pytest.raises(CommandError, match="no trained head"):
        call_json_command("evaluate", "test.csv", "--task", "answer", "--model", headless)


def test_queries_that_chose_the_checkpoint_are_not_measured(db, headless, tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    parts = {
        "train": make_planted_topics(4),
        "dev": make_planted_topics(3, start=10),
        "test": make_planted_topics(6, start=20),
    }
    for name, topics in (parts | {"mixed": parts["dev"] + parts["test"]}).items():
        write_topic_table(tmp_path / f"{name}.csv", topics)
    options = ["--task", "answer", "--model", headless, "--out", "trained", *QUICK_TRAINING_OPTIONS]
    call_json_command("train", "--train", "train.csv", "--dev", "dev.csv", *options)
    options = ["--task", "answer", "--model", tiny, "--model", "trained"]
    mixed, clean = (call_json_command("evaluate", name, *options) for name in ("mixed.csv", "test.csv"))
    assert (mixed["queries"], mixed["queries_seen_in_dev"], mixed["models"]) == (6, 3, clean["models"])
    assert call_json_command("evaluate", "mixed.csv", *options, "--allow-seen")["queries"] == 9
    with pytest.raises(CommandError, match="chose its checkpoint"):
        call_json_command("evaluate", "dev.csv", *options)
    with pytest.raises(CommandError, match="dev queries of their own"):
        call_json_command(
            "evaluate", "test.csv", *options, "--layers", "--train", "train.csv", "--dev", "test.csv"
        )


def test_encoding_and_column_reach_a_queued_job(db, tiny, tmp_path):
    path = tmp_path / "test.csv"
    path.write_text("query,odpověď,label\nčaj,good,1\nčaj,bad,0\n", encoding="cp1250")
    command = ["evaluate", path, "--task", "answer", "--model", tiny, "--column", "text=odpověď"]
    call_json_command(*command, "--encoding", "cp1250", "--queue")
    assert [job.result["queries"] for job in run_queued_jobs()] == [1]
    with pytest.raises(CommandError, match="no table has a column"):
        call_json_command(*command, "--encoding", "cp1250", "--column", "doc_id=missing")
