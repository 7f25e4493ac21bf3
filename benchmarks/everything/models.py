"""Each use of a small real model, by command and in Python, on data that no code was tuned to."""

import csv
import gzip
import shutil
import sys
from itertools import islice

import pandas as pd

from benchmarks.files import measure_command, measure_process
from benchmarks.ranker_data import get_data_path
from tests.support.news_collection import write_news_collection
from tests.support.site import ROOT

TITLE, SITE = "MiniLM", "models"
SIZES = {"small": 24, "usual": 100, "tenfold": 1000}
ONCE = "--epochs 1 --checks 1"
BASE = "--model sentence-transformers/all-MiniLM-L6-v2"
COMMANDS = {
    "rank": "bench",
    "train": f"--train train.csv --task answer {BASE} --out ranker {ONCE}",
    "evaluate": "test.csv --task answer --model ranker",
    "experiment": f"bench --folds 2 {ONCE}",
    "probe": f"ner --train names --test test-names {BASE} --max-train COUNT --max-test 200 --epochs 10",
    "intervene": f"--task answer --train train.csv --test test.csv {BASE} --out factors {ONCE} --seeds 1"
    " --method feature --ner names --labeller-words 2000 --labeller-epochs 1",
    "train_gate": f"--train levels.csv --out gate {ONCE}",
    "train_experts": f"--train train.csv --model gate --out experts {ONCE}",
    "retrieve": "news --model experts",
    "personalise": "news --model experts",
    "levels": "bench --model experts",
}
PYTHON = {
    "Ranker.score": "from ranking.scoring import Ranker; Ranker.load().score(pairs)",
    "Retriever.encode": "from ranking.experts.retriever import Retriever;"
    "Retriever.load().encode([text for _, text in pairs], 'document')",
}


def format_heading(count):
    return f"{count:,} texts"


def write_inputs(directory, count):
    """Write news data in which a headline is a query whose story is one of four. Levels are synthetic."""
    with gzip.open(get_data_path("probes/ag_news/train.csv.gz"), "rt", encoding="utf-8") as file:
        stories = [row[-2:] for row in islice(csv.reader(file), 1, 1 + 2 * count)]
    pairs = pd.DataFrame(
        {
            "query_id": f"q{position // 4}",
            "query": stories[position - position % 4][0],
            "doc_id": f"d{position}",
            "text": text,
        }
        | {"label": int(position % 4 == 0), "level": position % 6 + 1}
        for position, (_, text) in enumerate(stories)
    )
    train, test = pairs[:count], pairs[count:]
    train.drop(columns="level").to_csv(directory / "train.csv", index=False)
    test.drop(columns="level").to_csv(directory / "test.csv", index=False)
    train[["text", "level"]].to_csv(directory / "levels.csv", index=False)
    study = test.assign(snippet=test["text"].str[:80], body=test["text"], title="News")
    study.drop(columns=["text", "label", "level"]).to_csv(directory / "pairs.csv", index=False)
    test.assign(round=0)[["query_id", "round", "doc_id", "label"]].to_csv(
        directory / "qrels.txt", sep=" ", header=False, index=False
    )
    (directory / "names").write_bytes(
        gzip.decompress(get_data_path("probes/wnut17/train.conll.gz").read_bytes())
    )
    (directory / "test-names").write_bytes(
        gzip.decompress(get_data_path("probes/wnut17/test.conll.gz").read_bytes())
    )
    write_news_collection(directory / "news", test)


def measure_timings(site, count):
    shutil.rmtree(site.directory)
    site.directory.mkdir()
    write_inputs(site.directory, count)
    site.run("import_pairs", "bench", "pairs.csv")
    site.run("import_labels", "bench", "qrels.txt", "--grades", 2)
    for name, options in COMMANDS.items():
        yield f"`{name}`", measure_command(site, name, *options.replace("COUNT", str(count)).split())
    reading = "import csv; pairs = [(row['query'], row['text']) for row in csv.DictReader(open('test.csv'))]"
    for name, code in PYTHON.items():
        python = [sys.executable, "-c", f"{reading}; {code}"]
        yield (
            f"Python: `{name}`",
            measure_process(python, site.directory, site.env | {"PYTHONPATH": str(ROOT)}),
        )
