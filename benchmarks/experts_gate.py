"""Trains the gate on learning objectives, and tests it on those and on questions that it never saw.

    python -m benchmarks.experts_gate DIRECTORY

The other benchmarks of the experts take the model from DIRECTORY/gate.
"""

import json
import sys
from pathlib import Path

from benchmarks.experts_data import run_command, write_objectives, write_questions


def main(directory):
    directory.mkdir(parents=True, exist_ok=True)
    write_objectives(directory)
    write_questions(directory / "questions.csv")
    data = ["--train", directory / "train.csv", "--dev", directory / "dev.csv"]
    tests = ["--test", directory / "test.csv", "--test", directory / "questions.csv"]
    tests.append("--allow-seen")  # the published figure is on the whole test split
    print(json.dumps(run_command("train_gate", *data, *tests, "--out", directory / "gate"), indent=2))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
