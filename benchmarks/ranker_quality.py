"""Fine-tunes a small encoder on each task, and compares it with its frozen self on held-out queries.

    python -m benchmarks.ranker_quality answer|response|document|cranfield|mediqa|folds DIRECTORY

It writes the task's tables into the directory, then runs and prints the `train` and `evaluate` commands.
`folds` makes a study of MEDIQA there, and trains a ranker for each view.
After a kill, the same command goes on from the last check.
"""

import csv
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from annotation.text import bm25
from benchmarks.experts_data import write_cranfield
from benchmarks.ranker_data import get_data_path, read_rows
from jobs.progress import ignore_progress
from ranking.data.beir import read_beir_topics, read_documents

BASE = "sentence-transformers/all-MiniLM-L6-v2"
CAPS = {
    "answer": "--epochs 2 --checks 6 --loss cross-entropy",
    "response": "--epochs 1 --samples 12000 --checks 2 --dev-samples 600 --loss hinge --rate 1e-4",
    "document": "--epochs 1 --batch 16 --checks 2 --rate 1e-4",
    "cranfield": "--epochs 2 --batch 16 --checks 2 --rate 1e-4",
    "mediqa": "--epochs 1 --batch 16 --checks 2",
    "folds": "--folds 3 --epochs 1 --samples 320 --batch 16 --checks 1 --dev-samples 100",
}


def load_answer_task():
    return {
        split: [
            (row["qtext"], row["atext"], row["label"]) for row in read_rows(f"answers/trecqa/{split}.csv.gz")
        ]
        for split in ("train", "dev", "test")
    }


def load_response_task():
    """MuTual's test labels are not public. So its dev is our test, and its last 300 dialogues our dev."""

    def flatten_dialogues(dialogues):
        return [
            (row["article"], option, int(letter == row["answers"]), row["id"])
            for row in dialogues
            for letter, option in zip("ABCD", row["options"], strict=True)
        ]

    train, test = read_rows("responses/mutual/train.jsonl.gz"), read_rows("responses/mutual/dev.jsonl.gz")
    return {
        "train": flatten_dialogues(train[:-300]),
        "dev": flatten_dialogues(train[-300:]),
        "test": flatten_dialogues(test),
    }


def load_cranfield():
    """Its neighbouring queries share documents, so each part is a run of them."""
    with tempfile.TemporaryDirectory() as directory:
        topics = read_beir_topics(write_cranfield(Path(directory)), "test", ignore_progress, keep_own_id=True)
    rng, tables = random.Random(0), {"train": [], "dev": [], "test": []}
    for topic in topics:
        part = "train" if int(topic.id) <= 140 else "dev" if int(topic.id) <= 160 else "test"
        selected = topic.candidates[:50]
        if part == "train":
            others = [item for item in topic.candidates if not item.label]
            selected = [item for item in topic.candidates if item.label] + rng.sample(others, 10)
        tables[part] += [(topic.query, item.text, item.label, topic.id) for item in selected]
    return tables


def generate_cloze_pairs():
    """An abstract's title, and its last sentence, each as a query for the rest of it. No label is read."""
    with tempfile.TemporaryDirectory() as directory:
        texts = dict(read_documents(write_cranfield(Path(directory)) / "corpus.jsonl"))
    rng, sentences = random.Random(0), {key: text.split(" . ") for key, text in texts.items()}
    for query_index, rest in [(0, slice(1, None)), (-1, slice(-1))]:
        queries = {key: parts[query_index] for key, parts in sentences.items() if len(parts) > 2}
        for key, results in bm25.rank_documents(queries, texts.items(), 200).items():
            if others := [other for other, _ in results if other != key and other in queries]:
                for item in (key, rng.choice(others)):
                    text = truncate_words(" . ".join(sentences[item][rest]), 50)
                    yield queries[key], text, int(item == key), f"cloze{query_index}-{key}"


def truncate_words(text, words):
    return " ".join(text.split()[:words])


def load_document_task():
    """Cranfield with cloze queries added. Training texts are cut short, to save time."""
    tables = load_cranfield()
    judged = [(query, truncate_words(text, 80), *rest) for query, text, *rest in tables["train"]]
    return tables | {"train": [*judged, *generate_cloze_pairs()]}


def load_mediqa():
    def read_fields(name):
        return [line.split() for line in get_data_path(f"collections/mediqa2019-qa/{name}").open()]

    grades = {(query, doc): grade for query, _, doc, grade in read_fields("qrels.txt")}
    splits = {query: split.replace("validation", "dev") for query, split in read_fields("splits.tsv")}
    tables = {"train": [], "dev": [], "test": []}
    for row in read_rows("collections/mediqa2019-qa/pairs.jsonl.gz"):
        query, text = row["query_id"], f"{row['title']} {row['body']}"
        tables[splits[query]].append((row["query"], text, grades[query, row["doc_id"]], query))
    return tables


TABLES = {
    make.__name__.removeprefix("load_").removesuffix("_task"): make
    for make in (load_answer_task, load_response_task, load_document_task, load_cranfield, load_mediqa)
}


def run_command(*arguments):
    print("qrelab", *arguments, flush=True)
    subprocess.run([sys.executable, "manage.py", *map(str, arguments)], check=True)


def run_cross_validation(directory):
    source = get_data_path("collections/mediqa2019-qa")
    run_command("import_pairs", "mediqa", source / "pairs.jsonl.gz", "--grades", 4)
    run_command("import_labels", "mediqa", source / "qrels.txt")
    run_command("experiment", "mediqa", *CAPS["folds"].split())
    run_command("report", "mediqa", "--out", directory / "report")


def main(task, directory):
    directory = Path(directory) / task
    directory.mkdir(parents=True, exist_ok=True)
    os.environ["QRELAB_HOME"] = str(directory / "home")
    if task == "folds":
        run_cross_validation(directory)
        return
    for split, table in TABLES[task]().items():
        with (directory / f"{split}.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([["query", "text", "label", "query_id"][: len(table[0])], *table])
    kind = "document" if task in ("cranfield", "mediqa") else task
    data = ["--train", directory / "train.csv", "--dev", directory / "dev.csv", "--task", kind]
    run_command("train", *data, "--model", BASE, "--out", directory / "ranker", *CAPS[task].split())
    run_command("evaluate", directory / "test.csv", *data, "--model", directory / "ranker", "--layers")


if __name__ == "__main__":
    main(*sys.argv[1:])
