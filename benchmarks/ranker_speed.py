"""Scoring on a CPU, text in to logits out, beside sentence-transformers.

    python -m benchmarks.ranker_speed uts:300 utsb:96 [--model NAME] [--onnx PYTHON] [--openvino PYTHON]

A workload is uts, utsb, sentences or articles, and the number of pairs to sample from it. Each PYTHON is
an interpreter that has sentence-transformers with that extra. Contenders take turns, and each one's best
round counts. With --rounds 0, it only exports the models.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from benchmarks.ranker_data import load_workload
from benchmarks.ranker_limit import count_operations, measure_product_rate
from ranking.config import DEFAULT_MODEL, PRECISIONS
from ranking.scoring import Ranker, load_ranker_checkpoint

DEFAULT = ("torch", 32)


def start_peer(python, directory, backend):
    command = [python, str(Path(__file__).with_name("ranker_peer.py")), str(directory), backend]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def run(pairs, batch):
        print(json.dumps({"pairs": pairs, "batch": batch}), file=process.stdin, flush=True)
        return json.loads(process.stdout.readline())

    return run


def load_qrelab(directory, precision):
    ranker = Ranker.load(directory, precision=precision, device="cpu")

    def run(pairs, batch):
        start = time.perf_counter()
        logits = ranker.score(pairs)
        return time.perf_counter() - start, logits

    return run


def save_model(name, cache):
    """Save the model where each back end can export it, adding a random head to an encoder."""
    directory = cache / name.replace("/", "--")
    if not directory.exists():
        torch.manual_seed(0)
        checkpoint = load_ranker_checkpoint(name)
        checkpoint.model.save_pretrained(directory)
        checkpoint.tokenizer.save_pretrained(directory)
    return directory


def time_contenders(contenders, pairs, options):
    """Return each setting's best time and logits. Only a back end's best batch size runs again."""
    settings = [
        (name, batch) for name in contenders for batch in ([0] if "qrelab" in name else options.batches)
    ]
    results = {}
    for _ in range(options.rounds):
        for name, batch in dict.fromkeys([DEFAULT, *settings]):
            time.sleep(0.1)  # The last contender's threads spin for a moment.
            result = contenders[name](pairs, batch)
            results[name, batch] = min(result, results.get((name, batch), result))
        settings = [min((key for key in results if key[0] == name), key=results.get) for name in contenders]
    return {key: results[key] for key in dict.fromkeys([DEFAULT, *settings])}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=["uts:300", "utsb:96"])
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--onnx", metavar="PYTHON")
    parser.add_argument("--openvino", metavar="PYTHON")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 4, 16])
    parser.add_argument("--exports", type=Path, help="a directory that keeps the exported models")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        print_comparison(save_model(options.model, options.exports or Path(temporary_directory)), options)


def print_comparison(directory, options):
    pythons = {"torch": sys.executable, "torch-bf16": sys.executable}
    pythons |= dict.fromkeys(["onnx", "onnx-int8"], options.onnx)
    pythons |= dict.fromkeys(["openvino", "openvino-bf16"], options.openvino)
    contenders, warm_up = {}, load_workload("utsb")[:4]
    for name, python in pythons.items():
        if python:
            contenders[name] = start_peer(python, directory, name)
            if name in ("onnx", "openvino"):  # It exports the model that the next one reads.
                contenders[name](warm_up, 2)
    contenders |= {f"qrelab-{precision}": load_qrelab(directory, precision) for precision in PRECISIONS}
    if not torch.ops.mkldnn._is_mkldnn_bf16_supported():  # It would be emulated, at a sixth of the speed.
        contenders = {name: one for name, one in contenders.items() if not name.endswith(("bf16", "half"))}
    for run in contenders.values():
        run(warm_up, 2)
    ranker = Ranker.load(directory, device="cpu")
    limit = measure_product_rate(ranker.checkpoint.model.config)

    for name, count in (item.split(":") for item in options.workloads if options.rounds):
        pairs = random.Random(0).sample(load_workload(name), int(count))
        lengths = [len(one.ids) for one in ranker.tokeniser(pairs)]
        results = time_contenders(contenders, pairs, options)
        print(f"\n{options.model}, {name}: {count} pairs of {np.mean(lengths):.0f} tokens")
        print(f"{'':<16}{'batch':>6}{'pairs/s':>9}{'x default':>11}{'largest logit difference':>26}")
        default_seconds, reference = results[DEFAULT]
        for (contender, batch), (seconds, logits) in results.items():
            difference = np.abs(np.subtract(logits, reference)).max()
            speed = f"{len(pairs) / seconds:>9.1f}{default_seconds / seconds:>11.2f}"
            print(f"{contender:<16}{batch or '':>6}{speed}{difference:>26.6f}")
        rate = count_operations(ranker.checkpoint.model.config, lengths) / results["qrelab-exact", 0][0]
        print(
            f"Exact scoring does {rate / limit:.0%} of this machine's {limit / 1e9:.0f} GFLOP/s.", flush=True
        )


if __name__ == "__main__":
    main()
