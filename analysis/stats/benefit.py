"""When assessors needed the page. Each function takes `Data.changes`, and weights pairs equally."""

import numpy as np
import pandas as pd

from analysis.features import get_feature_names
from analysis.stats import Lacking
from analysis.stats.significance import ClusteredSample, Estimate, compare_features

BENEFITS = {
    "revised": "Revised",
    "confirmed": "Confirmed",
    "not_needed": "Not needed",
    "": "Unchanged, unknown",
}
DIRECTIONS = {"over": -1, "under": 1}
REASONS = {"missing_term": "Missing term", "video": "Video or image", "other": "Other"}
_POSITION_BINS = {1: "1", 2: "2", 3: "3", 5: "4–5", 8: "6–8", 12: "9–12", np.inf: "13+"}


def benefit_shares(changes: pd.DataFrame) -> pd.DataFrame:
    """Return the count and share of judgments for each benefit."""
    sample, rows = ClusteredSample.weight_by_pair(changes), []
    for benefit, name in BENEFITS.items():
        mask = changes["benefit"] == benefit
        if benefit or mask.any():
            row = {"benefit": benefit or "unknown", "name": name, "judgments": int(mask.sum())}
            rows.append(row | sample.estimate_share(mask).to_columns("share"))
    table = pd.DataFrame(rows)
    if not changes["benefit"].isin(["confirmed", "not_needed"]).any() and (changes["benefit"] == "").any():
        return table[table["benefit"].isin(["revised", "unknown"])]  # none is stated, so 0% would mislead
    return table


def select_known_benefits(changes: pd.DataFrame) -> tuple[pd.DataFrame, bool]:
    """Return the judgments with a known `helped`, and whether any benefit was stated.

    Assessors who never state a benefit are omitted, since only their revisions would be known. If that is
    everyone, `helped` means that the label was revised.
    """
    unknown, stated = changes["benefit"] == "", changes["benefit"].isin(["confirmed", "not_needed"])
    if unknown.any() and not stated.any():
        return changes.assign(helped=~unknown), False
    never_stating = set(changes.loc[unknown, "assessor"]) - set(changes.loc[stated, "assessor"])
    known = changes[~unknown & ~changes["assessor"].isin(never_stating)]
    return known.assign(helped=known["benefit"] != "not_needed"), True


def count_label_changes(changes: pd.DataFrame, grade_count: int) -> pd.DataFrame:
    """Return the count and share of judgments for each combination of UTS and UTSB label."""
    weights = ClusteredSample.weight_by_pair(changes).weights
    weighted = changes[["uts_label", "utsb_label"]].astype(int).assign(weight=weights)
    cells = weighted.groupby(["uts_label", "utsb_label"])["weight"].agg(judgments="size", share="sum")
    full_index = pd.MultiIndex.from_product([range(grade_count)] * 2, names=cells.index.names)
    cells["share"] /= cells["share"].sum()
    return cells.reindex(full_index, fill_value=0).reset_index()


def compare_directions(changes: pd.DataFrame) -> tuple[pd.DataFrame, Estimate]:
    """Return over- and underestimates as shares of revisions, and the test that they are equal."""
    sample, revised = ClusteredSample.weight_by_pair(changes), changes["change"] != 0
    if not revised.any():
        raise Lacking("Nobody revised a label after seeing the page.")
    rows = [
        {"direction": direction, "judgments": int((changes["change"] == sign).sum())}
        | sample.estimate_share(changes["change"] == sign, revised).to_columns("share")
        for direction, sign in DIRECTIONS.items()
    ]
    return pd.DataFrame(rows), sample.test_majority(changes["change"] > 0, revised)


def tabulate_reasons(changes: pd.DataFrame) -> pd.DataFrame:
    """Return each reason's share by direction, among the judgments that give a reason."""
    sample, has_reason = ClusteredSample.weight_by_pair(changes), changes["reason"] != ""
    if not has_reason.any():
        raise Lacking("Nobody gave a reason in place of a highlight.")
    rows = []
    for reason, name in REASONS.items():
        mask = changes["reason"] == reason
        row = {"reason": reason, "name": name, "judgments": int(mask.sum())}
        for direction, sign in (DIRECTIONS | {"same": 0}).items():
            row |= sample.estimate_share(mask, has_reason & (changes["change"] == sign)).to_columns(direction)
        rows.append(row)
    return pd.DataFrame(rows)


def compute_reason_shares(changes: pd.DataFrame) -> dict[str, float]:
    """Return the share of revisions in each direction that give a reason."""
    sample, has_reason = ClusteredSample.weight_by_pair(changes), changes["reason"] != ""
    masks = {key: changes["change"] == sign for key, sign in DIRECTIONS.items()}
    return {key: sample.estimate_mean(has_reason, mask).value for key, mask in masks.items()}


def estimate_position_trend(judgments: pd.DataFrame) -> tuple[pd.DataFrame, Estimate]:
    """Return the share helped at each position, and its change for each doubling of the position.

    The trend is within one assessor's HITs on one query, so a query's result count cannot confound it.
    """
    rows = judgments.dropna(subset="position")
    if rows["position"].nunique() < 2:
        raise Lacking("This needs assessors who judged several results of a query here, in a recorded order.")
    sample = ClusteredSample.weight_by_pair(rows)
    groups = np.searchsorted(list(_POSITION_BINS), rows["position"])
    bins = {name: groups == index for index, name in enumerate(_POSITION_BINS.values())}
    table = sample.tabulate_shares(rows["helped"], bins, "position")
    log_positions = np.log2(rows["position"].to_numpy())
    sums = pd.DataFrame({"moment": log_positions * sample.weights, "weight": sample.weights}, rows.index)
    sums = sums.groupby([rows["query_id"], rows["assessor"]]).transform("sum")
    centred = (log_positions - sums["moment"] / sums["weight"]).round(12)
    return table, sample.estimate_ratio(centred * rows["helped"], centred**2)


def compare_benefit_features(judgments: pd.DataFrame) -> pd.DataFrame:
    """Compare the features of judgments where the page `helped` with those of the rest."""
    if judgments["helped"].nunique() < 2:
        raise Lacking("This needs some judgments where the page helped and some where it was not needed.")
    return compare_features(judgments, judgments["helped"], list(get_feature_names(judgments)))
