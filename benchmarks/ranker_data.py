"""The public data sets that the ranker benchmarks read, from the directory in QRELAB_TEST_DATA."""

import csv
import gzip
import json
import os
import sys
from pathlib import Path


def get_data_path(name):
    if not os.environ.get("QRELAB_TEST_DATA"):
        sys.exit("Set QRELAB_TEST_DATA to the directory of the public data sets.")
    return Path(os.environ["QRELAB_TEST_DATA"]) / name


def read_rows(name):
    with gzip.open(get_data_path(name), "rt", encoding="utf-8") as file:
        return list(csv.DictReader(file) if ".csv" in name else map(json.loads, file))


def load_workload(name):
    """Return (query, text) pairs, grouped by query."""
    if name == "sentences":
        return [(row["qtext"], row["atext"]) for row in read_rows("answers/trecqa/test.csv.gz")]
    if name == "articles":
        return [(row["query"], row["body"]) for row in read_rows("collections/wice-dev/pairs.jsonl.gz")]
    pairs = []
    for row in read_rows("collections/mediqa2019-qa/pairs.jsonl.gz"):
        parts = [row["url"], row["title"], row["body"][:200], row["body"] if name == "utsb" else ""]
        pairs.append((row["query"], " ".join(filter(None, parts))))
    return pairs
