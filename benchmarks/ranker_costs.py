"""What lower precision does to the order, and what many pairs or a huge body cost.

python -m benchmarks.ranker_costs order|size
"""

import resource
import sys
import time
from itertools import cycle, groupby, islice
from statistics import fmean

from scipy.stats import kendalltau

from benchmarks.ranker_data import load_workload
from ranking.config import PRECISIONS
from ranking.scoring import Ranker


def measure_order():
    rankers = {precision: Ranker.load(precision=precision, device="cpu") for precision in PRECISIONS}
    for view in ("uts", "utsb"):
        queries = [list(pairs) for _, pairs in groupby(load_workload(view), key=lambda pair: pair[0])]
        queries = [pairs for pairs in queries if len(set(pairs)) > 2][::7]
        scores = {name: [ranker.score(pairs) for pairs in queries] for name, ranker in rankers.items()}
        for name in ("half", "int8"):
            taus = [
                kendalltau(*paired).statistic for paired in zip(scores["exact"], scores[name], strict=True)
            ]
            print(
                f"{view}, {name}: mean tau {fmean(taus):.3f} within each of {len(taus)} queries", flush=True
            )


def measure_size():
    ranker = Ranker.load(device="cpu")
    for count, _ in enumerate(ranker.stream(islice(cycle(load_workload("sentences")), 12_000)), 1):
        if count % 2000 == 0:
            print(f"After {count:,} pairs: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MB")
    query, article = max(load_workload("articles"), key=lambda pair: len(pair[1]))
    for characters in (5000, 5_000_000) * 2:
        body, start = (article * 100)[:characters], time.perf_counter()
        ranker.score([(query, body)] * 32)
        print(f"A body of {characters:,} characters: {(time.perf_counter() - start) / 32 * 1000:.1f} ms")


if __name__ == "__main__":
    {"order": measure_order, "size": measure_size}[sys.argv[1]]()
