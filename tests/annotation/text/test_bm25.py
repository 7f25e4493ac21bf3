import csv
import json
import random

import bm25s
import ir_measures
import pytest

from annotation.text import bm25


def test_scores_are_those_of_bm25s():
    rng = random.Random(0)
    words = [f"w{n}" for n in range(60)]
    texts = [" ".join(rng.choices(words, k=rng.randint(1, 40))) for _ in range(200)]
    oracle = bm25s.BM25(k1=bm25.K1, b=bm25.B, method="lucene")
    oracle.index([text.split() for text in texts], show_progress=False)
    for query in texts[:10]:
        for index in (bm25.Bm25Index(texts), bm25.Bm25Index(texts, queries=[query])):
            assert index.compute_scores(query) == pytest.approx(oracle.get_scores(query.split()), rel=1e-5)


def test_only_documents_that_match_are_returned():
    documents = [("a", "Vitamin D"), ("b", "vitamins"), ("c", ""), ("d", "煮鸡蛋的方法")]
    queries = {"letter": "vitamin d", "unknown": "zebra", "empty": "", "stop": "the", "chinese": "鸡蛋"}
    run = bm25.rank_documents(queries, iter(documents), 10)
    doc_ids = {query: "".join(key for key, _ in results) for query, results in run.items()}
    assert doc_ids == {"letter": "ab", "unknown": "", "empty": "", "stop": "", "chinese": "d"}
    assert bm25.rank_documents({"q": "egg"}, [], 10) == {"q": []}


def test_scifact_scores_about_as_published(data):
    def read_lines(name):
        return (data / "beir/scifact" / name).read_text(encoding="utf-8").splitlines()

    judged = list(csv.reader(read_lines("qrels/test.tsv")[1:], delimiter="\t"))
    query_ids = {query for query, _, _ in judged}
    queries = {
        row["_id"]: row["text"]
        for row in map(json.loads, read_lines("queries.jsonl"))
        if row["_id"] in query_ids
    }
    documents = (
        (row["_id"], f"{row['title']} {row['text']}") for row in map(json.loads, read_lines("corpus.jsonl"))
    )
    run = {query: dict(results) for query, results in bm25.rank_documents(queries, documents, 10).items()}
    qrels = [ir_measures.Qrel(query, document, int(grade)) for query, document, grade in judged]
    # The BEIR paper gives 0.665 for Lucene's BM25, with other parameters.
    assert (ir_measures.nDCG @ 10).calc_aggregate(qrels, run) == pytest.approx(0.665, abs=0.03)
