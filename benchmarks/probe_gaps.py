"""Why BERT-base differs from the paper on GED, Word Scramble and Keyword.

    python -m benchmarks.probe_gaps CACHE

CACHE is the directory `probes` in the QRELAB_HOME where suites/bert-base.toml has run. In the layer that dev
chose, each probe learns again from a part of its training data. Keyword is also scored by whole phrases.
"""

import os
import sys
from dataclasses import replace
from pathlib import Path

from jobs.progress import ignore_progress
from ranking.checkpoints import open_encoder
from ranking.hub import get_model_directory
from ranking.probing.cache import ProbeCache
from ranking.probing.datasets import ProbeDataset
from ranking.probing.encoding import FrozenEncoder
from ranking.probing.results import LEFT
from ranking.probing.runner import ProbeRun
from ranking.probing.suite_files import read_suite
from ranking.probing.training import ProbeTrainer
from ranking.words.instances import SPAN_F1
from ranking.words.measures import compute_percentage


def subsample_training_data(data, share):
    """Keep the first `share` of the training texts, which the cap has put in random order."""
    train = data.splits["train"]
    subsampled = replace(
        train, sentences=train.sentence_offsets[: 1 + int(share * (len(train.sentence_offsets) - 1))]
    )
    return replace(data, splits=data.splits | {"train": subsampled})


def main():
    suite = read_suite(
        Path(__file__).parent / "suites/bert-base.toml", Path(os.environ["QRELAB_TEST_DATA"]) / "probes"
    )
    name, cache = suite.models[0].model, ProbeCache(Path(sys.argv[1]), 20)
    frozen = FrozenEncoder(open_encoder(name, get_model_directory(name)))
    for files in suite.tasks:
        if files.task not in ("ged", "word-scramble", "keyword"):
            continue
        trial = ProbeRun(data := ProbeDataset.read(files), frozen, LEFT, suite, cache, ignore_progress)
        layer = trial.compute_result(control=False).best_layer
        variants = {
            f"{share:.0%} of the capped data": subsample_training_data(data, share)
            for share in (0.25, 0.5, 1)
        }
        if files.task == "keyword":
            variants[SPAN_F1] = replace(data, task=replace(data.task, measure=SPAN_F1))
        for title, variant in variants.items():
            fitting = ProbeTrainer(variant, trial.vectors, suite.settings, frozen.device)
            scores = [
                compute_percentage(fitting.train_probes(seed, [layer])["test"]).item() for seed in range(3)
            ]
            print(f"{data.task.title}, layer {layer}, {title}: {sum(scores) / 3:.2f}", flush=True)


if __name__ == "__main__":
    main()
