"""Runs all 12 interventions and the plain ranker on TrecQA, within what a laptop's processor can do.

    python -m benchmarks.interventions DIRECTORY [OPTIONS OF intervene]

After a kill, the same command goes on. A later option wins, so `--seeds 5` adds seeds to a finished run.
"""

import sys

from benchmarks.ranker_data import get_data_path
from benchmarks.ranker_quality import BASE, run_command

FACTORS = {
    "keyword": ["inspec/Training.zip", "inspec/Validation.zip"],
    "sem-arc-cls": ["ud_ewt/en_ewt-ud-train.conllu.gz", "ud_ewt/en_ewt-ud-dev.conllu.gz"],
    "synonym": ["swords/swords-v1.1_dev.json.gz", "swords/swords-v1.1_test.json.gz"],
}
CAPS = """--seeds 1 --epochs 2 --batch 16 --loss hinge --rate 1.5e-4 --checks 1 --dev-samples 100
    --factor-rate 5e-5 --factor-samples 640 --labeller-words 40000 --labeller-epochs 2 --labeller-rate 1e-4"""


def main(directory, *options):
    data = ["--task", "answer", "--labeller", "ner=dslim/bert-base-NER"]
    for part in ("train", "dev", "test"):
        data += [f"--{part}", get_data_path(f"answers/trecqa/{part}.csv.gz")]
    for factor, files in FACTORS.items():
        data += [f"--{factor}", *(get_data_path(f"probes/{name}") for name in files)]
    run_command("intervene", *data, "--model", BASE, "--out", directory, *CAPS.split(), *options)


if __name__ == "__main__":
    main(*sys.argv[1:])
