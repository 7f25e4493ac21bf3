"""The options of a comparison, shared by the command, the page, the job and the API."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from analysis.stats.measure_specs import GAINS, Measure, parse_measure
from annotation.aggregation import METHODS
from jobs.errors import InputError

DEFAULT_MEASURES = ("nDCG@10", "AP", "RR", "P@10", "Judged@10")
MAX_MEASURES = 30
TEST_TITLES = {"t": "paired t-test", "randomisation": "paired randomisation test"}
VIEWS = ("utsb", "uts")


@dataclass(frozen=True)
class ComparisonOptions:
    """Constructing it raises InputError for an option that is invalid in any study."""

    labels: tuple[str, ...] = ()  # label sets in order of priority; empty for the study's default
    measures: tuple[str, ...] = ()  # empty for DEFAULT_MEASURES
    runs: tuple[str, ...] = ()  # empty for all
    baseline: str = ""  # empty to test all pairs of runs
    against: str = ""  # a label set to compare with `labels`
    predictions: str = ""  # a label set or run that narrows the estimates from a sample
    test: str = "t"
    threshold: int = 1  # the lowest relevant grade, for measures whose name has no `rel`
    gain: str = "linear"  # for measures whose name has no `dcg`
    view: str = "utsb"
    aggregate: str | None = None  # how `human` combines a pair's judgments; None for the default
    unjudged_not_relevant: bool = False

    def __post_init__(self) -> None:
        choices = {"test": TEST_TITLES, "gain": GAINS, "view": VIEWS, "aggregate": METHODS}
        for name, allowed in choices.items():
            if (value := getattr(self, name)) is not None and value not in allowed:
                raise InputError(f"{name} must be one of {', '.join(allowed)}; got {value!r}.")
        if self.threshold < 1:
            raise InputError(f"threshold must be a grade of 1 or more; got {self.threshold}.")
        if len(self.measures) > MAX_MEASURES:
            raise InputError(f"Give at most {MAX_MEASURES} measures; got {len(self.measures)}.")
        self.parse_measures()

    def parse_measures(self) -> list[Measure]:
        """Return the distinct measures, with `threshold` and `gain` applied."""
        try:
            measures = [
                parse_measure(text, threshold=self.threshold, gain=self.gain)
                for text in self.measures or DEFAULT_MEASURES
            ]
        except ValueError as error:
            raise InputError(str(error)) from error
        return list(dict.fromkeys(measures))

    def to_json(self) -> dict[str, Any]:
        """Return the fields, with lists for tuples."""
        return {
            name: list(value) if isinstance(value, tuple) else value for name, value in asdict(self).items()
        }

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> ComparisonOptions:
        """Invert `to_json`. A field that is absent, None, "" or [] takes its default."""
        given: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in fields.items()
            if value not in (None, "", [])
        }
        return cls(**given)
