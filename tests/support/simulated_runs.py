"""Simulated runs and qrels, in memory and as files."""

import numpy as np

from analysis.stats.measure_specs import parse_measure
from analysis.stats.run_scores import Qrels
from analysis.stats.system_comparison import evaluate_runs, list_pairs, run_pair_tests


def simulate_runs(seed, qualities, *, query_count=20, doc_count=30, depth=20, judged_share=1.0):
    """Return the grades, 0 to 3, and a run for each of `qualities`: the weight of the grade in its scores."""
    rng = np.random.default_rng(seed)
    grades, runs = {}, [{} for _ in qualities]
    for query in range(query_count):
        truth = rng.binomial(3, rng.uniform(0.05, 0.5), doc_count)
        is_judged = rng.random(doc_count) < judged_share
        grades[f"q{query}"] = {
            f"d{doc}": int(truth[doc]) for doc in range(doc_count) if is_judged[doc] or not doc
        }
        for run, quality in zip(runs, qualities, strict=True):
            order = np.argsort(-quality * truth - rng.normal(size=doc_count))[:depth]
            run[f"q{query}"] = [f"d{doc}" for doc in order.tolist()]
    return grades, runs


def evaluate(grades, runs, measures):
    readers = [lambda depth, run=run: ((key, docs[:depth]) for key, docs in run.items()) for run in runs]
    return evaluate_runs(readers, Qrels(grades, 4), [parse_measure(name) for name in measures])


def compare_all_pairs(grades, runs, measures, **options):
    """Return the evaluation of `runs`, and the tests of all their pairs."""
    evaluation = evaluate(grades, runs, measures)
    return evaluation, run_pair_tests(evaluation, list_pairs(len(runs)), **options)


def measure_false_alarm_rate(table_count, run_count, measures, *, query_count=50, test="t"):
    """Return the share of tables of equally good runs that have a significant difference."""
    alarm_count = 0
    for seed in range(table_count):
        simulated = simulate_runs(seed, [0.7] * run_count, query_count=query_count)
        _, tests = compare_all_pairs(*simulated, measures, test=test)
        alarm_count += bool(np.isin(tests.verdicts, ["better", "worse"]).any())
    return alarm_count / table_count


def write_files(directory, grades, runs):
    """Write qrels and `runs`, which are keyed by name. Return the path of the qrels and those of the runs."""
    qrels = directory / "labels.qrels"
    qrels.write_text(
        "".join(f"{key} 0 {doc} {grade}\n" for key in grades for doc, grade in grades[key].items())
    )
    for name, run in runs.items():
        lines = (
            f"{key} Q0 {doc} {rank} {100 / rank:.6f} tag\n"
            for key in run
            for rank, doc in enumerate(run[key], 1)
        )
        (directory / f"{name}.run").write_text("".join(lines))
    return qrels, [directory / f"{name}.run" for name in runs]
