"""Time a full report against one EBM fit at interpret's defaults.

python -m benchmarks.report_speed NEW_DIRECTORY
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import django
import numpy as np
import pandas as pd
from django.core.management import call_command
from interpret.glassbox import ExplainableBoostingRegressor


def time_report(directory):
    """Return the seconds of the whole command, from starting Python to the last file."""
    start_time = time.perf_counter()
    command = [sys.executable, "manage.py", "report", "study", "--out", directory / "study"]
    subprocess.run(command, capture_output=True, check=True)
    return time.perf_counter() - start_time


def compute_delta_labels():
    from annotation.models import Judgment

    rows = Judgment.objects.values_list("pair__document__key", "uts_label", "utsb_label")
    table = pd.DataFrame(rows, columns=["doc_id", "before", "after"])
    return table.assign(delta_label=np.sign(table["after"] - table["before"]))


def main(directory):
    os.environ |= {"QRELAB_HOME": str(directory / "home"), "DJANGO_SETTINGS_MODULE": "qrelab.settings"}
    django.setup()
    from analysis.features import FEATURES
    from tests.support.simulated_studies import simulate_study, store_simulated_study

    call_command("migrate", verbosity=0)
    store_simulated_study(simulate_study(queries=1000, effect=0.3, body=8000, assessors=200), "study")
    qrelab = min(time_report(directory) for _ in range(2))
    print(f"The report: {qrelab:.1f} s", flush=True)
    pairs = pd.read_csv(directory / "study/features.csv")
    judgments = compute_delta_labels().merge(pairs[["doc_id", *FEATURES]])
    for name, rows in [("pairs", pairs), ("judgments", judgments)]:
        start_time = time.perf_counter()
        model = ExplainableBoostingRegressor().fit(rows[FEATURES], rows["delta_label"])
        seconds = time.perf_counter() - start_time
        print(f"EBM on {len(rows):,} {name}: {seconds:.1f} s; the report's share: {qrelab / seconds:.2f}")
        peer = pd.Series(model.term_importances(), model.term_names_)[FEATURES]
        results = pd.DataFrame(
            json.loads((directory / "study/report.json").read_text())["reactions"]["importances"]
        )
        results = results[results["model"] == "People"].set_index("feature")["importance"]
        top = peer.idxmax()
        print(f"  importance of {top}: {peer[top]:.3f}; in the report {results[top]:.3f}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
