"""The location of highlights, agreement on them, and the effect of missing query terms."""

import numpy as np
import pandas as pd

from analysis.stats import PAIR, Lacking
from analysis.stats.agreement import compute_resampled_alphas
from analysis.stats.data import Data
from analysis.stats.significance import ClusteredSample, Estimate, Floats, add_significance, bootstrap_queries

_TENTHS = 10
# Each outcome must be observed or expected this often, since the t-test rejects too often on rare events.
_MIN_EVENTS = 10


def _require_highlights(data: Data) -> pd.DataFrame:
    if data.highlights.empty:
        raise Lacking("This needs highlights, and no judgment has any yet.")
    return data.highlights


def select_comarked_pairs(data: Data) -> pd.DataFrame:
    """Return the token coincidences of the pairs that two or more assessors highlighted."""
    pairs = data.token_agreement[data.token_agreement["one"] + data.token_agreement["both"] > 0]
    if pairs.empty:
        raise Lacking("This needs a pair on which two assessors both made highlights.")
    return pairs


def estimate_chance_overlap(data: Data) -> Estimate:
    """Return the F1 that assessors would reach by marking the same numbers of tokens at random."""
    pairs = select_comarked_pairs(data)
    return ClusteredSample(pairs).estimate_share(pairs["chance_both"] / (pairs["both"] + pairs["one"]))


def estimate_token_agreement(data: Data) -> tuple[Estimate, Estimate]:
    """Return nominal alpha over tokens, and the F1 between two assessors' tokens on the same pair."""
    pairs = select_comarked_pairs(data)
    cells = pairs.groupby("query_id")[["neither", "one", "both"]].sum().to_numpy()[:, [[0, 1], [1, 2]]]
    overlap = ClusteredSample(pairs).estimate_share(pairs["both"] / (pairs["both"] + pairs["one"]))
    return bootstrap_queries(cells, lambda totals: compute_resampled_alphas(totals, "nominal")), overlap


def classify_highlights(data: Data) -> dict[str, tuple[pd.DataFrame, pd.Series[bool]]]:
    """Return, by kind, the highlights that can be classified and a mask of those that are of that kind."""
    highlights = _require_highlights(data)
    kinds = {"in_snippet": (highlights, highlights["in_snippet"])}
    if data.utsb is not None:
        read = highlights.merge(data.utsb.ranking[[*PAIR, "stop"]].dropna())
        if not read.empty:
            beyond = read["start"] >= read["stop"]
            kinds |= {"beyond": (read, beyond), "unseen": (read, beyond & ~read["in_snippet"])}
    return kinds


def _compare_with_chance(sample: ClusteredSample, mask: pd.Series[bool], chances: Floats) -> dict[str, float]:
    """Return the share of rows in `mask`, the mean of their `chances`, and the test of the difference."""
    excess = sample.estimate_mean(mask.to_numpy(dtype=float) - chances)
    counts = np.array([[events.sum(), len(events) - events.sum()] for events in (mask, chances)])
    if counts.max(axis=0).min() < _MIN_EVENTS:
        excess = Estimate(excess.value)
    chance = {"chance": sample.estimate_mean(chances).value}
    return (
        sample.estimate_share(mask).to_columns("share")
        | chance
        | excess.to_columns("excess")
        | {"p": excess.p}
    )


def tabulate_visibility(data: Data) -> pd.DataFrame:
    """Return the shares of highlights in the snippet and in truncated text, tested against chance."""
    rows = pd.DataFrame(
        {"where": where, "highlights": int(mask.sum())}
        | _compare_with_chance(
            ClusteredSample.weight_by_pair(highlights), mask, highlights[f"chance_{where}"].to_numpy()
        )
        for where, (highlights, mask) in classify_highlights(data).items()
    )
    return add_significance(rows)


def tabulate_positions(data: Data) -> tuple[pd.DataFrame, dict[str, float]]:
    """Return the share of highlights whose midpoint is in each tenth of the page, and in its first half."""
    highlights = _require_highlights(data)
    sample, tenths = ClusteredSample.weight_by_pair(highlights), (highlights["place"] * _TENTHS).astype(int)
    # The middle of a random passage is uniform, except within half its length of either end of the page.
    page_shares = highlights["page_share"].to_numpy()[:, None]
    edges = np.arange(_TENTHS + 1) / _TENTHS
    below_edge = np.clip((edges - page_shares / 2) / np.maximum(1 - page_shares, 1e-12), 0, 1)
    table = pd.DataFrame(
        {"part": f"{10 * tenth}–{10 * tenth + 10}%", "highlights": int((tenths == tenth).sum())}
        | sample.estimate_share(tenths == tenth).to_columns("share")
        | {"chance": sample.estimate_mean(below_edge[:, tenth + 1] - below_edge[:, tenth]).value}
        for tenth in range(_TENTHS)
    )
    return table, _compare_with_chance(sample, highlights["place"] < 0.5, below_edge[:, _TENTHS // 2])


def select_evidenced(data: Data) -> pd.DataFrame:
    """Return the judgments that have a highlight, a marked image or a reason, with a flag for each kind.

    If any of them was shown a page with its images, only those are returned: others could mark no image.
    """
    keys = [*PAIR, "assessor"]
    highlighted = data.highlights[keys].drop_duplicates().assign(has_highlight=True)
    rows = data.judgments.merge(highlighted, how="left", on=keys)
    rows["has_highlight"] = rows["has_highlight"].eq(True)
    rows = rows[rows["has_highlight"] | rows["has_marked_image"] | (rows["reason"] != "")]
    if rows.empty:
        raise Lacking("This needs judgments with a highlight, a marked image or a reason.")
    has_images = rows["has_marked_image"] | rows["views_used"].str.contains("reader|original")
    return rows.assign(has_images=has_images)[has_images | (not has_images.any())]


def classify_image_evidence(rows: pd.DataFrame) -> dict[str, pd.Series[bool]]:
    """Return a mask of `rows`, from `select_evidenced`, for each kind of evidence that is not text."""
    is_marked, has_reason = rows["has_marked_image"], rows["reason"] == "video"
    only_images = is_marked & ~rows["has_highlight"]
    masks = {"marked_image": is_marked, "only_images": only_images} if rows["has_images"].any() else {}
    return masks | {"no_text": only_images | has_reason}


def tabulate_image_evidence(rows: pd.DataFrame) -> pd.DataFrame:
    """Return each kind's share of `rows`, from `select_evidenced`, and of the underestimates among them."""
    sample, is_underestimate = ClusteredSample.weight_by_pair(rows), rows["utsb_label"] > rows["uts_label"]
    return pd.DataFrame(
        {"evidence": kind, "judgments": int(mask.sum())}
        | sample.estimate_share(mask).to_columns("share")
        | sample.estimate_share(mask, is_underestimate).to_columns("underestimates")
        for kind, mask in classify_image_evidence(rows).items()
    )


def select_overestimable(changes: pd.DataFrame) -> pd.DataFrame:
    """Return the judgments of pages with a body whose UTS label is above the lowest grade."""
    return changes[changes["query_in_body"].notna() & (changes["uts_label"] > 0)]


def tabulate_missing_terms(changes: pd.DataFrame) -> tuple[pd.DataFrame, Estimate]:
    """Return the share overestimated by term coverage, and its difference between missing any and none.

    The lowest UTS label is omitted: it cannot be an overestimate, and is typical where no term matches.
    """
    rows = select_overestimable(changes)
    coverage, is_overestimate = rows["query_in_body"], rows["change"] < 0
    if (coverage == 1).nunique() < 2:
        raise Lacking("This needs judged pages that hold every term of their query, and others that do not.")
    groups = {"None missing": coverage == 1, "Up to half missing": coverage.between(0.5, 1, "left")}
    groups["Most missing"] = coverage < 0.5
    sample = ClusteredSample.weight_by_pair(rows)
    table = sample.tabulate_shares(is_overestimate, groups, "terms")
    return table, sample.estimate_difference(is_overestimate, coverage < 1, coverage == 1)
