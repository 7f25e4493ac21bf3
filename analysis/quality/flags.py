"""Rules that flag assessors for low-effort or random judgments.

A flag requires both a large effect size and statistical significance, so that neither a few bad
judgments nor a small difference over thousands of judgments sets one.
"""

import numpy as np
import pandas as pd
from scipy.special import bdtr

_MIN_JUDGMENTS = 10
_DOMINANT_SHARE = 0.9
_SIGNIFICANCE_LEVEL = 0.002
_MIN_HIT_SECONDS = 3  # too short to read a result and its page
_MIN_ONE_STEP_SECONDS = 1  # too short to read a result


def compute_flags(table: pd.DataFrame, *, pass_mark: float, one_step: bool = False) -> pd.Series[list[str]]:
    """Return the flag names for each row of the table of `assessors`."""
    flag_table = table[[]].assign(
        rushing=_is_rushing(table, _MIN_ONE_STEP_SECONDS if one_step else _MIN_HIT_SECONDS),
        one_answer=_has_constant_label(table),
        cheapest_path=_overuses_not_needed(table),
        guessing=_is_guessing(table),
        fails_gold=_fails_gold(table, pass_mark),
    )
    return pd.Series(
        [list(flag_table.columns[row]) for row in flag_table.to_numpy(bool)], table.index, dtype=object
    )


def _is_rushing(table: pd.DataFrame, min_seconds: float) -> pd.Series[bool]:
    is_timed = table["timed"] >= _MIN_JUDGMENTS
    median = table["seconds"][is_timed & ~table["excluded"]].median()
    return is_timed & (table["seconds"].lt(median / 4) | table["seconds"].lt(min_seconds))


def _has_constant_label(table: pd.DataFrame) -> pd.Series[bool]:
    return _is_far_below_peers(
        1 - table["favourite_share"], 1 - table["others_favourite_share"], table["judgments"]
    )


def _overuses_not_needed(table: pd.DataFrame) -> pd.Series[bool]:
    missed_on_gold = (table["missed"] >= 3) & (table["missed"] >= 0.8 * table["misleading"])
    is_dominant = (table["not_needed"] >= _DOMINANT_SHARE) & (table["judgments"] >= _MIN_JUDGMENTS)
    is_below_peers = _is_far_below_peers(1 - table["not_needed"], table["others_helped"], table["judgments"])
    return (is_dominant & missed_on_gold) | is_below_peers


def _is_guessing(table: pd.DataFrame) -> pd.Series[bool]:
    """Flag a low correlation with the peers, where the peers correlate with each other."""
    correlation = table["correlation"].where(table["shared"] >= _MIN_JUDGMENTS).clip(-0.99, 0.99)
    median = correlation[~table["excluded"]].median()
    z_score = (np.arctanh(median) - np.arctanh(correlation)) * (table["shared"] - 3).clip(lower=0) ** 0.5
    return correlation.lt(median / 3) & pd.Series(z_score).gt(2.6)


def _fails_gold(table: pd.DataFrame, pass_mark: float) -> pd.Series[bool]:
    """Flag low gold accuracy. The threshold drops to the peers' accuracy if that is below `pass_mark`."""
    threshold = table["others_gold_accuracy"].fillna(pass_mark).clip(upper=pass_mark)
    accuracy = table["gold_accuracy"]
    return (accuracy <= threshold * 2 / 3) & _is_significantly_lower(accuracy, threshold, table["gold"])


def _is_far_below_peers(
    rate: pd.Series[float], peer_rate: pd.Series[float], count: pd.Series[int]
) -> pd.Series[bool]:
    """Flag a `rate` that is near zero and significantly below `peer_rate`, which defaults to 0.5."""
    peer_rate = peer_rate.fillna(0.5)
    is_low_rate = (1 - rate >= _DOMINANT_SHARE) & (rate <= peer_rate / 4)
    return is_low_rate & (count >= _MIN_JUDGMENTS) & _is_significantly_lower(rate, peer_rate, count)


def _is_significantly_lower(
    rate: pd.Series[float], expected: pd.Series[float], count: pd.Series[int]
) -> pd.Series[bool]:
    p_values = bdtr((rate * count).round().to_numpy(), count.to_numpy(), expected.to_numpy())
    return pd.Series(p_values < _SIGNIFICANCE_LEVEL, rate.index)
