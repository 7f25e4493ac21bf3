"""Names of effectiveness measures, parsed and spelled as in ir_measures: `nDCG@10`, `AP(rel=2)`."""

import re
from dataclasses import dataclass

lazy import numpy as np
lazy from numpy.typing import ArrayLike, NDArray

FAMILIES = ("nDCG", "DCG", "AP", "RR", "P", "R", "RBP", "Bpref", "Judged")
GAINS = ("linear", "exponential")
DEFAULT_PERSISTENCE = 0.8
MAX_CUTOFF = 1_000_000

_ALIASES = {family.lower(): family for family in FAMILIES}
_ALIASES |= {"map": "AP", "mrr": "RR", "precision": "P", "recall": "R"}
_BINARY_FAMILIES = ("AP", "RR", "P", "R", "Bpref")
_PARAMETERS = {"nDCG": ["dcg"], "DCG": ["dcg"], "RBP": ["p", "rel"], "Judged": []}  # the others take `rel`
_GAINS_BY_DCG = {"log2": "linear", "exp-log2": "exponential"}
_SYNTAX = re.compile(r"([A-Za-z]+)(?:\(([^()]*)\))?(?:@([0-9]{1,9}))?")


@dataclass(frozen=True)
class Measure:
    family: str
    cutoff: int | None = None
    threshold: int | None = None  # the lowest relevant grade; None if the measure uses graded gains
    gain: str = "linear"
    persistence: float = DEFAULT_PERSISTENCE

    @property
    def name(self) -> str:
        parameters = [f"p={self.persistence}"] * (self.persistence != DEFAULT_PERSISTENCE)
        if self.threshold and (self.threshold > 1 or self.family == "RBP"):
            parameters.append(f"rel={self.threshold}")
        parameters += ["dcg='exp-log2'"] * (self.gain == "exponential")
        arguments = f"({','.join(parameters)})" if parameters else ""
        return self.family + arguments + (f"@{self.cutoff}" if self.cutoff else "")

    @property
    def is_tested(self) -> bool:
        """Whether runs are tested on it. Judged describes the labels, not the run's effectiveness."""
        return self.family != "Judged"

    @property
    def is_weighted_sum(self) -> bool:
        """Whether a query's score is the sum of each result's rank weight times its gain."""
        return self.family in ("DCG", "P", "RBP")

    def compute_rank_weights(self, ranks: ArrayLike) -> NDArray[np.float64]:
        """Return the weight of a gain at each of `ranks`, which start at 1. It is 0 beyond the cut-off."""
        positions = np.asarray(ranks, dtype=float)
        match self.family:
            case "nDCG" | "DCG":
                weights = 1 / np.log2(positions + 1)
            case "RBP":
                weights = (1 - self.persistence) * self.persistence ** (positions - 1)
            case "AP" | "RR":
                weights = 1 / positions
            case "P":
                weights = np.full(positions.shape, 1 / (self.cutoff or 1))
            case _:
                weights = np.ones(positions.shape)
        return np.asarray(np.where(positions <= (self.cutoff or np.finfo(float).max), weights, 0.0))

    def compute_gains(self, grades: ArrayLike, top_grade: int) -> NDArray[np.float64]:
        """Return the gain of each of `grades`, on a scale from 0 to `top_grade`."""
        values: NDArray[np.float64] = np.asarray(grades, dtype=float)
        if self.threshold:
            return (values >= self.threshold).astype(float)
        if self.family == "RBP":
            return values / top_grade
        return np.exp2(values) - 1 if self.gain == "exponential" else values


def split_measures(text: str) -> list[str]:
    """Split a list of measures at the spaces and commas that are outside parentheses."""
    return re.findall(r"(?:\([^()]*\)|[^\s,])+", text)


def parse_measure(text: str, *, threshold: int = 1, gain: str = "linear") -> Measure:
    """Return the measure that `text` names, or raise ValueError.

    `threshold` is the default for AP, RR, P, R and Bpref, and `gain` for nDCG and DCG.
    """
    match = _SYNTAX.fullmatch("".join(text.split()))
    if not match or not (family := _ALIASES.get(match[1].lower())):
        raise ValueError(
            f"{text!r} is not a measure. Use {', '.join(FAMILIES)}, as in nDCG@10 or 'AP(rel=2)'."
        )
    cutoff = int(match[3]) if match[3] else None
    if cutoff is not None and not 1 <= cutoff <= MAX_CUTOFF:
        raise ValueError(f"{text}: the cut-off must be from 1 to {MAX_CUTOFF:,}; got {cutoff}.")
    if cutoff is None and family in ("P", "R"):
        raise ValueError(f"{text}: {family} needs a cut-off, as in {family}@10.")
    parameters = _parse_parameters(text, family, match[2] or "")
    if family in _BINARY_FAMILIES:
        parameters.setdefault("rel", str(threshold))
    if "rel" in parameters and not re.fullmatch(r"[1-9][0-9]{0,2}", parameters["rel"]):
        raise ValueError(f"{text}: rel must be a grade of 1 or more; got {parameters['rel']}.")
    if parameters.get("dcg", "log2") not in _GAINS_BY_DCG:
        raise ValueError(f"{text}: dcg must be 'log2' or 'exp-log2'; got {parameters['dcg']!r}.")
    persistence = parameters.get("p", str(DEFAULT_PERSISTENCE))
    if not re.fullmatch(r"0?\.[0-9]+", persistence) or not 0 < float(persistence) < 1:
        raise ValueError(f"{text}: p must be between 0 and 1; got {persistence}.")
    return Measure(
        family,
        cutoff,
        int(parameters["rel"]) if "rel" in parameters else None,
        _GAINS_BY_DCG.get(parameters.get("dcg", ""), gain) if family in ("nDCG", "DCG") else "linear",
        float(persistence),
    )


def _parse_parameters(text: str, family: str, arguments: str) -> dict[str, str]:
    allowed, parameters = _PARAMETERS.get(family, ["rel"]), {}
    for argument in filter(None, arguments.split(",")):
        key, _, value = argument.partition("=")
        if key not in allowed:
            raise ValueError(
                f"{text}: {family} takes {' and '.join(allowed) or 'no parameter'}; got {key!r}."
            )
        parameters[key] = value.strip("'\"")
    return parameters
