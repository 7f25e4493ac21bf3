"""Do the experts help? Trains each design on SciFact, and searches SciFact and, zero-shot, Cranfield.

    python -m benchmarks.experts_table DIRECTORY

Run `benchmarks.experts_gate` on DIRECTORY first. After a kill, the same command goes on.
"""

import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd

from analysis.stats.significance import adjust_holm, run_paired_t_test
from benchmarks.experts_data import run_command, write_cranfield
from benchmarks.ranker_data import get_data_path
from jobs.progress import ignore_progress
from ranking.data.beir import BeirSplit, read_beir_topics
from ranking.data.splits import exclude_queries
from ranking.data.topics import hash_query
from ranking.experts.config import DEFAULT_ENCODER, RETRIEVER_DEFAULTS, ExpertsConfig
from ranking.experts.lessons import RetrieverCaches
from ranking.experts.retriever import Retriever
from ranking.experts.training import fit_retriever
from ranking.training.driver import OutputDirectory

RATES = [1e-5, 1e-4, 1e-3]  # of the experts; dev chooses, with the encoder frozen
FROZEN, TUNED = (
    replace(RETRIEVER_DEFAULTS, epochs=10, checks=10),
    replace(RETRIEVER_DEFAULTS, epochs=1, checks=1),
)
CONTRASTS = [
    ("bm25", "base"),
    ("frozen-uniform", "base"),
    ("frozen-bloom", "base"),
    ("frozen-bloom", "frozen-uniform"),
    ("tuned-none", "base"),
    ("tuned-uniform", "tuned-none"),
    ("tuned-bloom", "tuned-none"),
    ("tuned-bloom", "tuned-uniform"),
]


def train_designs(directory, scifact):
    """Train each design and return its directory. Frozen embeddings are shared between designs."""
    tested = set(map(hash_query, BeirSplit(scifact, "test").queries.values()))
    topics, caches = (
        exclude_queries(read_beir_topics(scifact, "train", ignore_progress), tested),
        RetrieverCaches(Retriever.load(directory / "gate")),
    )

    def fit_variant(name, design, settings):
        about, out = {"base": "gate", "source": "scifact"}, OutputDirectory(directory / name)
        about = fit_retriever(
            Retriever.load(directory / "gate"), design, topics, None, settings, out, about, caches=caches
        )
        print(f"{name}: {about['items']} pairs, dev {about['history']['dev']}", flush=True)
        return about["best"][1]

    models, rates = {}, {"none": RETRIEVER_DEFAULTS.head_rate}
    for mixture in ("uniform", "bloom"):
        dev = {
            r: fit_variant(f"frozen-{mixture}-{r}", ExpertsConfig(mixture), replace(FROZEN, head_rate=r))
            for r in RATES
        }
        rates[mixture] = max(dev, key=dev.get)
        models[f"frozen-{mixture}"] = directory / f"frozen-{mixture}-{rates[mixture]}"
    for mixture in ("none", "uniform", "bloom"):
        # One rate for both kinds of experts, so that only the gate differs.
        fit_variant(
            f"tuned-{mixture}",
            ExpertsConfig(mixture, tune_encoder=True),
            replace(TUNED, head_rate=rates["bloom"]),
        )
        models[f"tuned-{mixture}"] = directory / f"tuned-{mixture}"
    return models


def print_comparison(collection, models, out):
    selected = [part for model in models.values() for part in ("--model", model)]
    # Cranfield numbers its queries and its documents alike, so an equal id is a coincidence.
    results = run_command("retrieve", collection, *selected, "--keep-own-id", "--out", out)
    print(f"\n{collection.name}: {results['queries']} queries")
    names = dict(zip((row["model"] for row in results["models"]), models, strict=True))
    samples = pd.read_csv(out / "queries.csv").replace({"model": names})
    print(samples.groupby("model", sort=False)[["nDCG@10", "R@100"]].mean().round(4))
    values = samples.pivot(index="query_id", columns="model", values="nDCG@10")
    print("Untrained experts change no query:", values["untrained"].equals(values["base"]))
    tests = [run_paired_t_test(values[first], values[second]) for first, second in CONTRASTS]
    for (first, second), test, p in zip(
        CONTRASTS, tests, adjust_holm([test.p for test in tests]), strict=True
    ):
        span = f"{test.value:+.4f} ({test.low:+.4f} to {test.high:+.4f})"
        print(f"{first} less {second}: {span}, p {test.p:.3g}, Holm {p:.3g}", flush=True)


def print_scores_by_overlap(scifact, out):
    """Print scores by whether a test query's relevant abstract also answered a training query."""
    train, test = (BeirSplit(scifact, split).grades for split in ("train", "test"))
    trained = set().union(*train.values())
    samples = pd.read_csv(out / "queries.csv", dtype={"query_id": str})
    samples["seen"] = [not trained.isdisjoint(test[query]) for query in samples["query_id"]]
    print(samples.pivot_table(index="model", columns="seen", values="nDCG@10").round(3))


def main(directory):
    scifact = get_data_path("beir/scifact")
    models = {"base": DEFAULT_ENCODER, "bm25": "bm25", "untrained": directory / "gate"} | train_designs(
        directory, scifact
    )
    for collection in (scifact, write_cranfield(directory / "cranfield")):
        print_comparison(collection, models, directory / f"{collection.name}-results")
    print_scores_by_overlap(scifact, directory / "scifact-results")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
