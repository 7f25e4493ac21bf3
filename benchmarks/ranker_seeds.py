"""Trains all-MiniLM-L6-v2 on TrecQA with `train`'s defaults under several seeds, and prints MRR@10.

    python -m benchmarks.ranker_seeds RESULTS.jsonl [--seeds 5] [--loss LOSS]

Rows are shuffled, and only questions with both labels are used. After a kill, finished seeds are kept.
"""

import argparse
import json
import random
from collections import defaultdict
from pathlib import Path
from statistics import fmean, stdev

from benchmarks.ranker_data import read_rows
from ranking.data.topics import Candidate, LabelledTopic
from ranking.evaluation.reranking import measure_queries, rerank_topics
from ranking.scoring import Ranker
from ranking.training.config import LOSSES, TrainingConfig
from ranking.training.finetuning import FineTuning

BASE = "sentence-transformers/all-MiniLM-L6-v2"


def load_topics(split):
    rows, candidates = read_rows(f"answers/trecqa/{split}.csv.gz"), defaultdict(list)
    random.Random(0).shuffle(rows)
    for index, row in enumerate(rows):
        candidates[row["qtext"]].append(Candidate(str(index), row["atext"], int(row["label"])))
    topics = [LabelledTopic(str(index), *item) for index, item in enumerate(candidates.items())]
    return [topic for topic in topics if topic.has_distinct_labels]


def measure_seed(seed, loss):
    train, dev, test = map(load_topics, ("train", "dev", "test"))
    tuning = FineTuning(BASE, "answer", train, dev, TrainingConfig(seed=seed, loss=loss))
    history = tuning.run()
    scores = measure_queries("MRR@10", test, rerank_topics(Ranker(tuning.checkpoint), test))
    return {"seed": seed, "checks": history.dev, "dev": history.best[1], "test": fmean(scores.values())}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("results_file", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--loss", choices=LOSSES)
    options = parser.parse_args()
    with options.results_file.open("a+") as file:
        file.seek(0)
        results = list(map(json.loads, file))
        for seed in range(len(results), options.seeds):
            results.append(measure_seed(seed, options.loss))
            print(json.dumps(results[-1]), file=file, flush=True)
    for split in ("dev", "test"):
        values = [result[split] for result in results]
        spread = f", standard deviation {stdev(values):.3f}" if len(values) > 1 else ""
        print(f"{split}: mean {fmean(values):.3f}{spread}; {', '.join(f'{value:.3f}' for value in values)}")


if __name__ == "__main__":
    main()
