"""The accuracy and speed of label aggregation: python -m benchmarks.aggregation [--peer PYTHON]

It reads the data sets in QRELAB_TEST_DATA. PYTHON is an interpreter that has crowd-kit.
"""

import argparse
import json
import os
import subprocess
import timeit
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from annotation.aggregation import DEFAULT_METHOD, METHODS
from tests.support import crowd_labels
from tests.support.crowd_labels import load_crowd_set, load_crowdtruth_pilot, load_reannotation, simulate_pool

SEEDS = range(10)
REPEAT_COUNT = 3
PEER_SCRIPT = f"""
import json, sys, timeit
import pandas as pd
from crowdkit.aggregation import DawidSkene

labels = pd.read_csv(sys.argv[1] + "/label.csv").rename(columns=dict(item="task"))
truth = pd.read_csv(sys.argv[1] + "/truth.csv", index_col="item")["truth"]
seconds = min(timeit.repeat(lambda: DawidSkene().fit_predict(labels), number=1, repeat={REPEAT_COUNT}))
accuracy = (DawidSkene().fit_predict(labels)[truth.index] == truth).mean()
print(json.dumps([accuracy, seconds]))
"""


def measure_accuracy(data):
    """Return the accuracy and the mean absolute error of each method on each set."""
    web, panel = load_crowd_set(data, "crowd-web"), load_reannotation(data, "agreement")
    conditions = ["2P-Doc-High", "2P-Doc-NoHigh", "3P-Doc-High", "3P-Doc-NoHigh"]
    groups = {
        "crowd-web": [web],
        "crowd-web, overlap 3": [web.subsample(3, seed) for seed in SEEDS],
        "crowd-relevance": [load_crowd_set(data, "crowd-relevance")],
        "CrowdTruth, four pilots": [load_crowdtruth_pilot(data, name) for name in conditions],
        "DL19, overlap 2": [load_reannotation(data, "main")],
        "DL19 panel, overlap 8": [panel],
        "DL19 panel, overlap 3": [panel.subsample(3, seed) for seed in SEEDS],
        "simulated, 20 pairs, overlap 3": [simulate_pool(seed, 20, 3, 3) for seed in range(200)],
        "simulated, 500 pairs, overlap 3": [simulate_pool(seed, 500, 6, 3) for seed in range(20)],
    }
    table = {}
    for name, sets in groups.items():
        errors = {
            method: np.concatenate([labelled_set.compute_errors(method) for labelled_set in sets])
            for method in METHODS
        }
        table[name] = {m: f"{np.mean(e == 0):.3f} ({np.abs(e).mean():.2f})" for m, e in errors.items()}
    return pd.DataFrame(table).T


def measure_calibration(labelled):
    """Return the mean confidence and the accuracy within each band of confidence."""
    grades = labelled.aggregate(DEFAULT_METHOD)
    rows = [
        (grades[key].confidence, grades[key].grade == grade)
        for key, grade in labelled.truth.items()
        if key in grades
    ]
    table = pd.DataFrame(rows, columns=["confidence", "accuracy"])
    bands = table.groupby(pd.cut(table["confidence"], [0, 0.6, 0.9, 1.01], right=False))
    return bands.mean().assign(pairs=bands.size())


def measure_extra_judgments(labelled, seed):
    """Return the accuracy at overlap 3, and with a fourth label for uncertain, random or all pairs."""
    three, four = labelled.subsample(3, seed), labelled.subsample(4, seed)
    extra = four.labels.drop(three.labels.index)
    grades = three.aggregate(DEFAULT_METHOD)
    is_uncertain = [grades[tuple(key)].confidence < 0.6 for key in extra[crowd_labels.COLUMNS[:2]].to_numpy()]
    additions = {"none": extra[:0], "below 60%": extra[is_uncertain]}
    additions |= {"as many at random": extra.sample(sum(is_uncertain), random_state=seed), "all": extra}
    return {"share of pairs sent": np.mean(is_uncertain)} | {
        name: np.mean(
            replace(three, labels=pd.concat([three.labels, rows])).compute_errors(DEFAULT_METHOD) == 0
        )
        for name, rows in additions.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", metavar="PYTHON")
    peer, data = parser.parse_args().peer, Path(os.environ["QRELAB_TEST_DATA"])
    print(f"Accuracy (mean absolute error)\n{measure_accuracy(data).to_string()}\n")
    crowds = {name: load_crowd_set(data, name) for name in ["crowd-web", "crowd-relevance"]}
    for name, labelled in (crowds | {"DL19": load_reannotation(data, "main")}).items():
        print(f"Calibration on {name}\n{measure_calibration(labelled).round(3)}\n")
    extra = pd.DataFrame(measure_extra_judgments(crowds["crowd-web"], seed) for seed in SEEDS)
    print(
        f"Accuracy on crowd-web, by the pairs that get a fourth label\n{extra.mean().round(3).to_string()}\n"
    )
    for name, labelled in crowds.items():
        timer = timeit.Timer(lambda labelled=labelled: labelled.aggregate("dawid-skene"))
        seconds = min(timer.repeat(REPEAT_COUNT, number=1))
        print(f"{name}: {seconds:.3f} s from a DataFrame to grades")
        if peer:
            output = subprocess.check_output([peer, "-c", PEER_SCRIPT, data / "judgments" / name])
            accuracy, peer_seconds = json.loads(output)
            print(
                f"  crowd-kit: {peer_seconds:.3f} s ({peer_seconds / seconds:.1f}x), accuracy {accuracy:.3f}"
            )


if __name__ == "__main__":
    main()
