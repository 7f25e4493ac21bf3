"""Error and coverage of estimates from a sample, with NIST's labels standing in for the assessors.

python -m benchmarks.sampling DATA/evaluation/trec-dl19 DATA/evaluation/trec-dl20
"""

import argparse
import io
import os
import tempfile
from dataclasses import replace
from pathlib import Path

import django
import numpy as np
from django.core.management import call_command

from analysis.stats.sample_design import Floats
from analysis.stats.sample_estimates import NO_RUN, estimate_contrasts
from analysis.stats.system_comparison import list_pairs
lazy from analysis.stats.gain_prediction import ModelOutput
lazy from analysis.systems.sampling.config import DrawOptions
lazy from analysis.systems.sampling.draws import WaveDesign, design_wave
lazy from analysis.systems.sampling.inputs import SampleState
lazy from analysis.systems.sampling.predictions import load_predictions
lazy from annotation.label_sets.loading import load_labels
lazy from annotation.models import Study

HEADINGS = "Predictions | Coverage: scores | differences | Error against uniform: with them | people alone"


def import_collection(directory: Path) -> Study:
    """Create a study from the depth-10 pool, with NIST's labels and each model's as label sets."""
    slug, output = directory.name, io.StringIO()
    files = ["--topics", directory / "topics.tsv", "--documents", directory / "passages.jsonl.gz"]
    files += ["--runs", *sorted((directory / "runs").iterdir())]
    call_command("import_collection", slug, *files, "--grades", 4, "--overlap", 1, stdout=output)
    for path in [directory / "nist.qrels", *sorted((directory / "llm").iterdir())]:
        source = "human" if path.stem == "nist" else "model"
        call_command("import_labels", slug, path, name=path.stem, source=source, grades=4, stdout=output)
    return Study.objects.get(slug=slug)


def compute_uniform_error(weights: Floats, residuals: Floats, budget: int) -> float:
    """Return the exact mean squared error of the scores under simple random sampling of `residuals`."""
    pair_count = len(residuals)
    return float((weights * residuals).var(axis=1, ddof=1).mean() * pair_count * (pair_count / budget - 1))


def simulate_draws(
    design: WaveDesign, output: ModelOutput | None, grades: Floats, options: argparse.Namespace
) -> dict[str, float]:
    """Draw by `design` and estimate with `output`. Return the coverage, squared error and margins."""
    run_count = len(design.weights)
    contrasts = np.vstack([[(run, NO_RUN) for run in range(run_count)], list_pairs(run_count)])
    scores = np.append(design.weights @ design.measure.compute_gains(grades, design.top_grade), 0)
    truth = scores[contrasts[:, 0]] - scores[contrasts[:, 1]]
    predictor, rng = design.frame.build_predictor(output), np.random.default_rng(options.seed)
    records = []
    for _ in range(options.draws):
        state = design.state
        for _ in range(options.waves):
            wave = replace(design, state=state)
            probabilities = wave.compute_probabilities(options.budget // options.waves)
            is_drawn = state.is_drawn.copy()
            is_drawn[wave.draw_indexes(probabilities, rng)] = True
            state = SampleState(probabilities, is_drawn, np.where(is_drawn, grades, np.nan))
        sample = state.build_sample(design.measure, design.top_grade, predictor, output)
        estimates = estimate_contrasts(design.weights, contrasts, sample)
        low, high = estimates.interval
        records.append(
            [(low - 1e-9 <= truth) & (truth <= high + 1e-9), estimates.value - truth, (high - low) / 2]
        )
    covered, errors, margins = np.swapaxes(records, 0, 1)
    return {
        "scores": covered[:, :run_count].mean(),
        "differences": covered[:, run_count:].mean(),
        "error": np.square(errors[:, :run_count]).mean(),
        "bias": errors[:, :run_count].mean(),
        "margin": float(np.median(margins[:, :run_count])),
    }


def measure_collection(directory: Path, options: argparse.Namespace) -> None:
    study = import_collection(directory)
    plain, _ = design_wave(study, DrawOptions(options.budget, options.measure))
    frame, measure = plain.frame, plain.measure
    grades = frame.align_values(load_labels(study, ["nist"]).grades)
    print(
        f"\n{directory.name}: {len(grades):,} pairs, {np.isnan(grades).sum()} of them unjudged and read as 0"
    )
    grades = np.nan_to_num(grades)
    gains = measure.compute_gains(grades, plain.top_grade)
    people_error = compute_uniform_error(plain.weights, gains - gains.mean(), options.budget)
    models = {path.stem: load_predictions(study, path.stem) for path in sorted((directory / "llm").iterdir())}
    values = {name: frame.align_values(model.values) for name, model in models.items()}
    values["shuffled"] = np.random.default_rng(options.seed).permutation(values["gpt-4o"])
    outputs = {name: models["gpt-4o"].build_output(item) for name, item in values.items()}
    cases = [(name, name, name) for name in outputs]
    cases += [("gpt-4o, after the draw", "", "gpt-4o"), ("none", "", "")]
    print(f"{HEADINGS} | Bias | Margin | Forecast")
    for title, design_name, name in cases:
        if options.only and title not in options.only:
            continue
        design = replace(plain, output=outputs.get(design_name))
        figures = simulate_draws(design, outputs.get(name), grades, options)
        predicted = (
            measure.compute_gains(np.nan_to_num(values[name]), plain.top_grade) if name else gains.mean()
        )
        model_error = compute_uniform_error(plain.weights, gains - predicted, options.budget)
        print(
            f"{title} | {figures['scores']:.1%} | {figures['differences']:.1%} | "
            f"{figures['error'] / model_error:.3f} | "
            f"{figures['error'] / people_error:.3f} | {figures['bias']:+.4f} | {figures['margin']:.3f} | "
            f"{design.forecast_precision(options.budget)['score_margin']:.3f}",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("collections", type=Path, nargs="+")
    parser.add_argument("--budget", type=int, default=500)
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--waves", type=int, default=1, help="split the budget into this many")
    parser.add_argument("--measure", default="DCG@10")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", metavar="PREDICTIONS", help="the rows to measure")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.environ |= {"QRELAB_HOME": home, "DJANGO_SETTINGS_MODULE": "qrelab.settings"}
        django.setup()
        call_command("migrate", verbosity=0)
        for collection in arguments.collections:
            measure_collection(collection, arguments)
