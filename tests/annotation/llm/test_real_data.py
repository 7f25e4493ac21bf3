"""Recorded labels of a large model, and a small model on a real server."""

import csv
import gzip
import json

import pytest
from django.core.management import CommandError, call_command
from sklearn.metrics import cohen_kappa_score

from annotation.label_sets.loading import load_labels
from annotation.llm.loading import load_llm_judgments
from annotation.models import LabelSet, Pair, Study
from tests.support.factories import make_study
from tests.support.llama_server import MODEL, start_llama_server
from tests.support.llm_server import KEY, build_completion

pytestmark = pytest.mark.long


def read_qrels(path):
    return {
        (query, doc): int(grade) for query, _, doc, grade in map(str.split, path.read_text().splitlines())
    }


def test_replayed_deepseek_v3_labels_give_their_published_kappa(data, db, server, judge, tmp_path):
    directory = data / "evaluation/trec-dl19"
    nist, recorded = read_qrels(directory / "nist.qrels"), read_qrels(directory / "llm/DSV3.qrels")
    topics = dict(line.split("\t") for line in (directory / "topics.tsv").read_text().splitlines())
    with gzip.open(directory / "passages.jsonl.gz") as file:
        passages = {row["docid"]: row["doc"] for row in map(json.loads, file)}
    with (tmp_path / "pairs.csv").open("w", newline="") as file:
        # Some passages are duplicates with different recorded labels, so the title identifies the passage.
        rows = [(query, topics[query], doc, doc, passages[doc]) for query, doc in nist]
        csv.writer(file).writerows([("query_id", "query", "doc_id", "title", "body"), *rows])
    call_command("import_pairs", "eggs", tmp_path / "pairs.csv", "--grades", "4")
    keys = {
        (text, doc): (key, doc)
        for key, text, doc in Pair.objects.values_list("query__key", "query__text", "title")
    }

    def replay(request):
        label = recorded.get(keys[request.data["query"], request.data["title"]])
        if label is None:
            return build_completion(None, refusal="No label was recorded.")
        return {"explanation": "Recorded.", "label": label, "benefit": "confirmed", "quotes": []}

    server.respond = replay
    summary = judge("--concurrency", 64)
    grades = load_labels(Study.objects.get(), ["llm"]).grades
    assert (summary["labelled"], summary["failed"]) == (9259, 1)
    assert grades == recorded
    assert round(cohen_kappa_score([nist[key] for key in grades], list(grades.values())), 3) == 0.360


def test_a_small_model_on_llama_cpp_completes_both_turns(db, judge, tmp_path, monkeypatch):
    make_study(queries=1, results=2)
    options = ["--model", MODEL, "--concurrency", 1, "--timeout", 600, "--max-output-tokens", 400]
    with start_llama_server(tmp_path, KEY) as url:
        monkeypatch.setenv("QRELAB_LLM_URL", url)
        monkeypatch.setenv("QRELAB_LLM_KEY", "an-incorrect-key")
        with pytest.raises(CommandError, match="did not accept the key"):
            judge(*options)
        monkeypatch.setenv("QRELAB_LLM_KEY", KEY)
        estimate, summary = judge(*options, "--estimate"), judge(*options)
    rows = load_llm_judgments(LabelSet.objects.get())
    assert (summary["labelled"], summary["requests"], summary["rejected_parameters"]) == (2, 4, [])
    assert all(row["uts_label"] in range(5) and row["utsb_label"] in range(5) for row in rows)
    assert estimate["input_tokens"] == pytest.approx(summary["input_tokens"], rel=0.3)
