"""Probing against the usual script, each in a fresh process and with an empty cache.

python -m benchmarks.probe_speed MODEL TASK... [--caps TRAIN DEV TEST] [--half]

The time runs from reading the files and opening the model to the last score. It leaves out the imports.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

from benchmarks.ranker_data import get_data_path
from ranking.probing.config import LIMIT_NAMES, ProbeConfig, ProbedModel, ProbeSuite
from ranking.probing.suite_files import read_suite


def probe_with_qrelab(suite):
    from ranking.probing.cache import ProbeCache
    from ranking.probing.runner import run_suite

    with tempfile.TemporaryDirectory() as directory:
        outcomes = run_suite(suite, ProbeCache(Path(directory), 20)).probe_results
    return {task: outcome.score for (task, *_), outcome in outcomes.items()}


def probe_with_peer(suite):
    from benchmarks.probe_peer import probe_suite

    return probe_suite(suite)


def time_contender(contender, suite):
    from transformers import BertModel  # noqa: F401

    import ranking.probing.runner  # noqa: F401

    start = time.perf_counter()
    scores = contender(suite)
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6, scores


def build_suite(model, task_names, caps):
    """Return the small suite's tasks of those names, with `caps` on train, dev and test."""
    known = read_suite(Path(__file__).parent / "suites/small.toml", get_data_path("probes"))
    limits = dict(zip(LIMIT_NAMES, caps, strict=True))
    tasks = [replace(files, **limits) for files in known.tasks if files.task in task_names]
    return ProbeSuite("", tasks, [ProbedModel(model, model)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("tasks", nargs="+", help="any that are scored by accuracy, on words or arcs")
    parser.add_argument("--caps", type=int, nargs=3, default=[1000, 300, 500])
    parser.add_argument("--half", action="store_true", help="also time the encoder in half precision")
    options = parser.parse_args()
    suite = build_suite(options.model, options.tasks, options.caps)
    half = [
        ("Qrelab, half", probe_with_qrelab, replace(suite, settings=ProbeConfig(precision="half")))
    ] * options.half
    for name, contender, selected in [
        ("Qrelab", probe_with_qrelab, suite),
        *half,
        ("The usual script", probe_with_peer, suite),
    ]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            seconds, memory, scores = pool.submit(time_contender, contender, selected).result()
        results = ", ".join(f"{task} {scores[task]:.2f}" for task in options.tasks)
        print(f"{name}: {seconds:.1f} s, {memory:.2f} GB; {results}", flush=True)


if __name__ == "__main__":
    main()
