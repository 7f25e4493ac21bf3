"""Each assessor's statistics, compared with their peers' on the same pairs."""

import numpy as np
import pandas as pd

from analysis.quality.flags import compute_flags

_COLUMN_DEFAULTS: dict[str, float | str] = {"benefit": "", "excluded": False, "kind": "study"}
_COLUMN_DEFAULTS |= dict.fromkeys(["uts_label", "seconds", "correct", "misled"], np.nan)


def assessors(judgments: pd.DataFrame, *, pass_mark: float = 0.7, one_step: bool = False) -> pd.DataFrame:
    """Return the statistics and `flags` of each assessor, as docs/quality.md defines them; NaN if undefined.

    `judgments` needs query_id, doc_id, assessor and utsb_label. It may have uts_label, benefit, seconds,
    excluded and kind. Rows of kind `gold` need `correct`, and `misled`: whether the snippet label would be
    wrong for the page. An excluded assessor gets a row, but is left out of every peer statistic.
    `one_step` says that a HIT had no page to read, so that a shorter time is not rushing.
    """
    rows = judgments.assign(**{key: value for key, value in _COLUMN_DEFAULTS.items() if key not in judgments})
    float_columns = ["uts_label", "utsb_label", "seconds", "correct", "misled"]
    rows = rows.astype(dict.fromkeys(float_columns, float) | {"excluded": bool}).reset_index(drop=True)
    rows["pair"] = rows.groupby(["query_id", "doc_id"], observed=True).ngroup()
    rows = rows[rows["utsb_label"].notna()]
    study_rows, gold = rows[rows["kind"] == "study"], rows[(rows["kind"] == "gold") & rows["correct"].notna()]

    table = rows.groupby("assessor", observed=True)[["excluded"]].any()
    table = table.join(
        [_summarise_agreement(study_rows), _summarise_behaviour(study_rows), _summarise_gold(gold)]
    )
    count_columns = ["judgments", "shared", "timed", "gold", "misleading", "missed"]
    table[count_columns] = table[count_columns].fillna(0).astype(int)
    return table.assign(flags=compute_flags(table, pass_mark=pass_mark, one_step=one_step))


def _compute_peer_mean(rows: pd.DataFrame, values: pd.Series[float]) -> pd.Series[float]:
    """Return, for each row, the mean of `values` over the pair's other assessors; NaN if there are none."""
    included = values.astype(float).where(~rows["excluded"])
    sums = pd.DataFrame({"total": included.fillna(0), "count": included.notna().astype(float)})
    peers = sums.groupby(rows["pair"]).transform("sum") - sums
    return peers["total"] / peers["count"].where(peers["count"] > 0)


def _compute_peer_rate(rows: pd.DataFrame, values: pd.Series[bool]) -> pd.Series[float]:
    """Return the peers' rate of `values` on each row's pair or, without overlap, in the whole study."""
    included = pd.DataFrame({"total": values & ~rows["excluded"], "count": ~rows["excluded"]}).astype(float)
    peers = included.sum() - included.groupby(rows["assessor"], observed=True).transform("sum")
    study_rate = peers["total"] / peers["count"].where(peers["count"] > 0)
    return _compute_peer_mean(rows, values.astype(float)).fillna(study_rate)


def _summarise_agreement(rows: pd.DataFrame) -> pd.DataFrame:
    others = _compute_peer_mean(rows, rows["utsb_label"])
    labels = pd.DataFrame({"own": rows["utsb_label"], "others": others})[others.notna()]
    assessor = rows["assessor"][others.notna()]
    centred = labels - labels.groupby(assessor, observed=True).transform("mean")
    sums = (centred**2).assign(product=centred.prod(axis=1)).groupby(assessor, observed=True).sum()
    norm = (sums["own"] * sums["others"]) ** 0.5
    differences = (labels["own"] - labels["others"]).groupby(assessor, observed=True)
    correlation = sums["product"] / norm.where(norm > 1e-9)
    return differences.size().to_frame("shared").assign(correlation=correlation, bias=differences.mean())


def _summarise_behaviour(rows: pd.DataFrame) -> pd.DataFrame:
    label, benefit = rows["utsb_label"], rows["benefit"]
    label_counts = rows.groupby(["assessor", "utsb_label"], observed=True)["pair"].transform("size")
    is_mode = label_counts == label_counts.groupby(rows["assessor"], observed=True).transform("max")
    mode = label.where(is_mode).groupby(rows["assessor"], observed=True).transform("min")
    agreement = peer_mode_rate = pd.Series(np.nan, index=rows.index)
    for grade in label.unique():
        agreement = agreement.mask(label == grade, _compute_peer_mean(rows, label == grade))
        peer_mode_rate = peer_mode_rate.mask(mode == grade, _compute_peer_rate(rows, label == grade))
    revised = (label - rows["uts_label"]).abs().clip(upper=1)
    by_judgment = pd.DataFrame(
        {
            "agreement": agreement,
            "favourite": mode,
            "favourite_share": label == mode,
            "others_favourite_share": peer_mode_rate,
            "revised": revised,
            "not_needed": benefit == "not_needed",
            "others_helped": _compute_peer_rate(rows, (revised == 1) | (benefit == "confirmed")),
            "explained": benefit.isin(["confirmed", "not_needed"]) | (revised == 1),
        }
    )
    table = by_judgment.groupby(rows["assessor"], observed=True).mean()
    # An imported label may not say whether the page was needed, and then a share would be too low.
    table["not_needed"] = table["not_needed"].where(table.pop("explained") > 0.95)
    seconds = rows.groupby("assessor", observed=True)["seconds"]
    return table.assign(judgments=seconds.size(), timed=seconds.count(), seconds=seconds.median())


def _summarise_gold(gold: pd.DataFrame) -> pd.DataFrame:
    misled = gold["misled"] == 1
    others = _compute_peer_mean(gold, gold["correct"])
    by_judgment = gold.assign(others=others, misled=misled, missed=misled & (gold["benefit"] == "not_needed"))
    return by_judgment.groupby("assessor", observed=True).agg(
        gold=("correct", "size"),
        gold_accuracy=("correct", "mean"),
        others_gold_accuracy=("others", "mean"),
        misleading=("misled", "sum"),
        missed=("missed", "sum"),
    )
