"""Checks each model feature on a GPU against the CPU, and times it beside its peer.

    QRELAB_TEST_DATA=DIRECTORY python -m benchmarks.gpu MODEL_DIRECTORY [PART...]

It needs no Django and no network, but does need sentence-transformers, datasets and chardet.
MODEL_DIRECTORY holds cross-encoder/ms-marco-MiniLM-L6-v2. The second model is BERT-base with random weights
and that tokenizer.
"""

import argparse
import sys
import tempfile
import time
import unittest
from pathlib import Path

import torch
import transformers

from benchmarks.gpu import features

PARTS = {
    "scoring": features.time_scoring,
    "training": features.time_training,
    "probing": features.time_probing,
    "retrieval": features.time_retrieval,
    "interventions": features.time_interventions,
}


def save_bert_base(tokenizer_directory, output_directory):
    transformers.AutoTokenizer.from_pretrained(tokenizer_directory).save_pretrained(output_directory)
    torch.manual_seed(0)
    model = transformers.BertForSequenceClassification(transformers.BertConfig(num_labels=1))
    model.save_pretrained(output_directory)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model_directory", type=Path)
    parser.add_argument("parts", nargs="*", help=f"any of tests, {', '.join(PARTS)} (default: all)")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("Torch finds no GPU here.")
    sys.stdout.reconfigure(line_buffering=True)
    print(torch.cuda.get_device_name(), "with torch", torch.__version__)
    start, parts = time.perf_counter(), options.parts or ["tests", *PARTS]
    modules = ["tests.ranking.test_devices", "tests.ranking.test_gpu"] if "tests" in parts else []
    passed = not modules or unittest.main(None, argv=["tests", *modules], exit=False).result.wasSuccessful()
    with tempfile.TemporaryDirectory() as bert_directory:
        save_bert_base(options.model_directory, bert_directory)
        models = {"MiniLM": str(options.model_directory.resolve()), "BERT-base": bert_directory}
        for part in filter(PARTS.__contains__, parts):
            print(f"After {time.perf_counter() - start:.0f} s: {part}")
            for name, directory in models.items():
                PARTS[part](name, directory)
    print(f"Finished in {time.perf_counter() - start:.0f} s")
    sys.exit(not passed)


if __name__ == "__main__":
    main()
