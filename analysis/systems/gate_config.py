"""The conditions of a CI gate, its exit statuses, and the options that `compare` takes for it."""

import math
from argparse import ArgumentParser
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from annotation.formats.errors import quote_value
from jobs.errors import InputError

PASSED, FAILED, UNDECIDED = "passed", "failed", "undecided"
EXIT_STATUSES = {PASSED: 0, FAILED: 3, UNDECIDED: 4}  # 1 and 2 are errors of input and of usage


@dataclass(frozen=True)
class GateConditions:
    fail_if_worse: bool = False
    fail_below: tuple[tuple[str, float], ...] = ()  # a measure's name, and its lowest acceptable mean

    def __bool__(self) -> bool:
        return self.fail_if_worse or bool(self.fail_below)

    @classmethod
    def parse(cls, fail_if_worse: bool, fail_below: Iterable[str]) -> GateConditions:
        """Return the conditions. Each of `fail_below` has the form MEASURE=VALUE."""
        return cls(fail_if_worse, tuple(map(_parse_minimum, fail_below)))


def _parse_minimum(text: str) -> tuple[str, float]:
    measure, _, number = text.rpartition("=")
    try:
        value = float(number)
    except ValueError:
        value = math.nan
    if not (measure and math.isfinite(value)):
        raise InputError(f"--fail-below must be MEASURE=VALUE, such as nDCG@10=0.6; got {quote_value(text)}.")
    return measure, value


def add_gate_options(parser: ArgumentParser) -> None:
    """Add the arguments of `GateConditions.parse`, and `--summary`."""
    statuses = (
        f"Exit with {EXIT_STATUSES[FAILED]} if it fails, and {EXIT_STATUSES[UNDECIDED]} if it is undecided."
    )
    group = parser.add_argument_group("CI gate", statuses)
    group.add_argument(
        "--fail-if-worse", action="store_true", help="fail if a run is significantly worse than --baseline"
    )
    group.add_argument(
        "--fail-below",
        action="append",
        default=[],
        metavar="MEASURE=VALUE",
        help="fail if a run other than the baseline scores less; may be repeated",
    )
    group.add_argument("--summary", type=Path, metavar="FILE", help="write a summary in Markdown")
