"""Measures the open estimates of Bing's four features on public data."""

import gzip
import re

import ir_measures
import pandas as pd
from scipy import stats

from analysis.features import features
from annotation.text import bm25
from annotation.text.snippets import make_snippet


def measure_navigational(data):
    table = pd.read_csv(data / "queries/orcas-i-gold/orcas_test.tsv.gz", sep="\t", keep_default_na=False)
    expected = table["label_manual"] == "Navigational"
    predicted = features(table.rename(columns={"qid": "query_id"}).assign(query_id=table.index))[
        "navigational"
    ]
    paired = expected.to_numpy(), predicted.to_numpy() == 1
    interval = stats.bootstrap(paired, compute_f1, paired=True, n_resamples=2000, rng=0).confidence_interval
    hits = (paired[0] & paired[1]).sum()
    results = {"precision": hits / paired[1].sum(), "recall": hits / paired[0].sum()}
    return results | {"F1": compute_f1(*paired), "low": interval.low, "high": interval.high}


def compute_f1(expected, predicted, axis=-1):
    return 2 * (expected * predicted).sum(axis) / (expected.sum(axis) + predicted.sum(axis))


def search_with_bm25(queries, documents):
    """Return the pairs table of BM25's top ten, from {id: text} and {id: (title, body)}."""
    run = bm25.rank_documents(queries, ((key, " ".join(fields)) for key, fields in documents.items()), 10)
    rows = [
        (key, queries[key], doc, documents[doc][0], make_snippet(queries[key], documents[doc][1]), rank)
        for key, results in run.items()
        for rank, (doc, _) in enumerate(results, 1)
    ]
    return pd.DataFrame(rows, columns=["query_id", "query", "doc_id", "title", "snippet", "rank"])


def load_scifact(data, split="test"):
    directory = data / "beir/scifact"
    qrels = pd.read_csv(directory / f"qrels/{split}.tsv", sep="\t", dtype=str).values
    corpus, queries = (
        pd.read_json(directory / f"{name}.jsonl", lines=True, dtype=False).set_index("_id")
        for name in ("corpus", "queries")
    )
    documents = {row.Index: (row.title, row.text) for row in corpus.itertuples()}
    pairs = search_with_bm25({key: queries.at[key, "text"] for key, _, _ in qrels}, documents)
    return pairs, [ir_measures.Qrel(key, doc, int(grade)) for key, doc, grade in qrels]


def load_cranfield(data):
    directory = data / "collections/cranfield"
    records = re.split(r"(?m)^\.I ", gzip.decompress((directory / "cran.all.1400.gz").read_bytes()).decode())
    fields = [re.split(r"(?m)^\.[TABW]\s*$", record) for record in records[1:]]
    documents = {parts[0].strip(): (parts[1], " ".join(parts[-1].split())) for parts in fields}
    texts = re.split(r"\.I \d+\s+\.W", (directory / "cran.qry").read_text())[1:]
    pairs = search_with_bm25({str(n): " ".join(text.split()) for n, text in enumerate(texts, 1)}, documents)
    lines = map(str.split, (directory / "cranqrel").read_text().strip().splitlines())
    return pairs, [ir_measures.Qrel(key, doc, 5 - int(code)) for key, doc, code in lines if code != "-1"]


def load_mediqa(data):
    directory = data / "collections/mediqa2019-qa"
    pairs = pd.read_json(directory / "pairs.jsonl.gz", lines=True, dtype=False)
    pairs["snippet"] = list(map(make_snippet, pairs["query"], pairs["body"], strict=True))
    return pairs, list(ir_measures.read_trec_qrels(str(directory / "qrels.txt")))


def correlate_performance(pairs, qrels):
    """Return the predictor's correlations with each query's nDCG@10."""
    run = [ir_measures.ScoredDoc(row.query_id, row.doc_id, -float(row.rank)) for row in pairs.itertuples()]
    observed = {
        results.query_id: results.value
        for results in ir_measures.iter_calc([ir_measures.nDCG @ 10], qrels, run)
    }
    predicted = features(pairs)["performance"].groupby(pairs["query_id"]).first()
    paired = predicted, predicted.index.map(observed)
    pearson = stats.pearsonr(*paired)
    low, high = pearson.confidence_interval()
    tau = stats.kendalltau(*paired).statistic
    return {"queries": len(predicted), "r": pearson.statistic, "low": low, "high": high, "tau": tau}
