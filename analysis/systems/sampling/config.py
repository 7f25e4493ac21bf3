"""The options of a draw, and the measures that a sample can estimate."""

from dataclasses import dataclass

from analysis.stats.measure_specs import Measure, parse_measure
from jobs.errors import InputError

DEFAULT_MEASURE = "DCG@10"
MAX_BUDGET = 100_000
MAX_SEED = 2**32 - 1


@dataclass(frozen=True)
class DrawOptions:
    """Constructing it raises InputError for an option that is invalid in any study."""

    budget: int  # pairs
    measure: str = ""  # empty for the last wave's, or else `DEFAULT_MEASURE`
    predictions: str = ""  # empty for the last wave's, if it had any
    runs: tuple[str, ...] = ()  # empty for all
    seed: int = 0

    def __post_init__(self) -> None:
        if not 1 <= self.budget <= MAX_BUDGET:
            raise InputError(f"budget must be from 1 to {MAX_BUDGET:,} pairs; got {self.budget}.")
        if not 0 <= self.seed <= MAX_SEED:
            raise InputError(f"seed must be from 0 to {MAX_SEED}; got {self.seed}.")


def parse_estimable_measure(text: str, top_grade: int) -> Measure:
    """Return the measure that `text` names, or raise InputError if a sample cannot estimate it."""
    try:
        measure = parse_measure(text)
    except ValueError as error:
        raise InputError(str(error)) from error
    if not measure.is_weighted_sum:
        raise InputError(
            f"{measure.name} cannot be estimated from a sample, because it is not a weighted sum of gains. "
            f"Use DCG, P or RBP, as in {DEFAULT_MEASURE}."
        )
    if (measure.threshold or 0) > top_grade:
        raise InputError(f"{measure.name}: rel must be at most the top grade, {top_grade}.")
    return measure
