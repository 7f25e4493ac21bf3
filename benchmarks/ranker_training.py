"""Training speed beside sentence-transformers' CrossEncoderTrainer: same model, batch, pairs and loss.

    python -m benchmarks.ranker_training sentences:32:6 utsb:8:3 --peer PYTHON

A workload is a name as in ranker_speed, the batch size and the steps to time, after one that is not timed.
PYTHON is an interpreter that has sentence-transformers[train].
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time

from benchmarks.ranker_data import load_workload


def read_clock(step, step_count):
    """Return the time. A GPU is waited for only where `benchmarks.gpu` starts and stops timing."""
    import torch

    if torch.cuda.is_available() and step in (20, step_count):
        torch.cuda.synchronize()
    return time.perf_counter()


def train_with_qrelab(model, pairs, batch):
    from itertools import batched

    from ranking.batches import get_default_device
    from ranking.config import RANKING_TASKS
    from ranking.data.topics import Candidate, LabelledTopic
    from ranking.training.config import TrainingConfig
    from ranking.training.finetuning import prepare_checkpoint
    from ranking.training.lessons import RankingLesson
    from ranking.training.loop import Trainer

    topics = [
        LabelledTopic(str(n), query, [Candidate("d", text, n % 2)]) for n, (query, text) in enumerate(pairs)
    ]
    dev = [LabelledTopic("dev", "q", [Candidate("a", "a", 0), Candidate("b", "b", 1)])]
    checkpoint, settings = prepare_checkpoint(model, "study", 0), TrainingConfig(epochs=1, batch=batch)
    checkpoint.model.to(get_default_device())
    lesson = RankingLesson(checkpoint, RANKING_TASKS["study"], settings, topics, dev)
    trainer, ends = Trainer(lesson, settings), []
    for items in batched([(topic.query, tuple(topic.candidates)) for topic in topics], batch):
        trainer.step(list(items))
        ends.append(read_clock(len(ends) + 1, len(pairs) // batch))
    return ends


def train_with_peer(model, pairs, batch):
    import torch
    from datasets import Dataset
    from sentence_transformers import cross_encoder
    from sentence_transformers.cross_encoder.losses import BinaryCrossEntropyLoss
    from torch.utils.data import BatchSampler
    from transformers import TrainerCallback

    ends = []

    class Clock(TrainerCallback):
        def on_step_end(self, *arguments, **options):
            ends.append(read_clock(len(ends) + 1, len(pairs) // batch))

    def in_order(dataset, batch_size, drop_last, **unused):
        return BatchSampler(range(len(dataset)), batch_size, drop_last)

    encoder = cross_encoder.CrossEncoder(model, num_labels=1, max_length=512)
    rows = [{"query": query, "text": text, "label": float(n % 2)} for n, (query, text) in enumerate(pairs)]
    with tempfile.TemporaryDirectory() as directory:
        arguments = cross_encoder.CrossEncoderTrainingArguments(
            directory,
            num_train_epochs=1,
            per_device_train_batch_size=batch,
            batch_sampler=in_order,
            bf16=torch.cuda.is_available(),
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
            logging_strategy="no",
        )
        cross_encoder.CrossEncoderTrainer(
            encoder,
            arguments,
            Dataset.from_list(rows),
            loss=BinaryCrossEntropyLoss(encoder),
            callbacks=[Clock],
        ).train()
    return ends


def measure_rates(train, model, workloads):
    rates = []
    for name, batch, steps in (item.split(":") for item in workloads):
        pairs = random.Random(0).sample(load_workload(name), int(batch) * (int(steps) + 1))
        ends = train(model, pairs, int(batch))
        rates.append(int(batch) * int(steps) / (ends[-1] - ends[0]))
    return rates


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="+")
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--peer", metavar="PYTHON", default=sys.executable)
    parser.add_argument("--as-peer", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.as_peer:
        print("\n" + json.dumps(measure_rates(train_with_peer, options.model, options.workloads)))
        return
    from ranking.hub import get_model_directory

    directory = str(get_model_directory(options.model))
    command = [options.peer, "-m", __spec__.name, *options.workloads, "--model", directory, "--as-peer"]
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    peer = json.loads(subprocess.check_output(command, text=True, env=offline).splitlines()[-1])
    for name, rate, other in zip(
        options.workloads, measure_rates(train_with_qrelab, directory, options.workloads), peer, strict=True
    ):
        print(f"{options.model}, {name}: {rate:.1f} pairs/s against {other:.1f}, {rate / other:.2f}x")


if __name__ == "__main__":
    main()
