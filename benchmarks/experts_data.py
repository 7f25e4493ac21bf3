"""Converts the public data sets of the Bloom experts to the forms that the commands read."""

import csv
import gzip
import json
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd

from benchmarks.ranker_data import get_data_path, read_rows
from ranking.data.topics import hash_query


def run_command(*arguments):
    """Run a `qrelab` command and return its JSON output."""
    manage = Path(__file__).parent.parent / "manage.py"
    command = [sys.executable, str(manage), *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def write_lines(path, objects):
    """Write JSON Lines, unless the file is unchanged, so that its index stays valid."""
    path.parent.mkdir(parents=True, exist_ok=True)
    text = "".join(json.dumps(item) + "\n" for item in objects)
    if not path.exists() or path.read_text() != text:
        path.write_text(text)


def write_objectives(directory):
    """Write the learning objectives of Li and others, in their own split."""
    table = pd.read_csv(get_data_path("bloom/edm2022_clo/sample_full.csv.gz"))
    for part, selected in pd.read_csv(get_data_path("bloom/edm2022_clo/split.csv")).groupby("split"):
        table.iloc[selected["row"]].to_csv(directory / f"{part}.csv", index=False)


def load_questions():
    """Return the questions of Scaria and others to which both of their experts gave the same level."""
    results = read_rows("bloom/scaria_questions/questions.csv.gz")
    return [
        row | {"level": int(row["level_expert1"])}
        for row in results
        if row["level_expert1"] and row["level_expert1"] == row["level_expert2"]
    ]


def load_distinct_questions():
    return list({hash_query(row["question"]): row for row in load_questions()}.values())


def write_questions(path):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(
            [("text", "level"), *((row["question"], row["level"]) for row in load_questions())]
        )


def write_cranfield(directory):
    """Write Cranfield as BEIR data. Its codes run from 1 (best) to 4; qrels number queries by position."""
    source = get_data_path("collections/cranfield")

    def parse_entries(text):
        for entry in re.split(r"^\.I ", text, flags=re.MULTILINE)[1:]:
            key, *parts = re.split(r"^\.([TABW])\s*$", entry, flags=re.MULTILINE)
            fields = {}
            for name, value in zip(parts[::2], parts[1::2], strict=True):
                fields[name] = " ".join(f"{fields.get(name, '')} {value}".split())
            yield key.strip(), fields

    documents = parse_entries(gzip.decompress((source / "cran.all.1400.gz").read_bytes()).decode())
    # An abstract starts with its title already.
    write_lines(directory / "corpus.jsonl", ({"_id": key, "text": fields["W"]} for key, fields in documents))
    queries = enumerate(parse_entries((source / "cran.qry").read_text()), 1)
    write_lines(
        directory / "queries.jsonl", ({"_id": str(n), "text": fields["W"]} for n, (_, fields) in queries)
    )
    judged = map(str.split, (source / "cranqrel").read_text().strip().splitlines())
    lines = [f"{query}\t{doc}\t{5 - int(code)}\n" for query, doc, code in judged if int(code) > 0]
    (directory / "qrels").mkdir(exist_ok=True)
    (directory / "qrels/test.tsv").write_text("query-id\tcorpus-id\tscore\n" + "".join(lines))
    return directory
