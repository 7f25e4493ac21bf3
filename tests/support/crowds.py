"""A simulated crowd with known cheats in it, as a table of judgments."""

import numpy as np
import pandas as pd

HONEST = ["honest", "noisy"]
CHEATS = ["random", "constant", "lazy", "rushing"]
CROWD = ["honest"] * 16 + ["noisy"] * 4 + CHEATS
_RESULTS, _OVERLAP, _TOP = 12, 3, 4


def simulate_crowd(seed, *, hits=60, gold_share=0.1, crowd=CROWD):
    """Return judgments: about `hits` for each assessor, whose name starts with their kind."""
    rng = np.random.default_rng(seed)
    rounds, teams = hits // _RESULTS, len(crowd) // _OVERLAP
    page = rng.normal(1.8, 0.6, (rounds * teams, 1)) + rng.normal(0, 1.1, (rounds * teams, _RESULTS))
    snippet = page + rng.normal(0, 1.5, page.shape) * (rng.random(page.shape) < 0.4)
    query_assignment = np.array([rng.permutation(len(crowd)) % teams + n * teams for n in range(rounds)])

    gold_page = rng.integers(0, _TOP + 1, round(hits * gold_share))
    gold_snippet = np.where(np.arange(len(gold_page)) % 2, gold_page, (gold_page + 2) % (_TOP + 1))
    tables = []
    for number, kind in enumerate(crowd):
        queries = query_assignment[:, number]
        columns = _simulate_answers(
            rng, kind, np.r_[snippet[queries].ravel(), gold_snippet], np.r_[page[queries].ravel(), gold_page]
        )
        columns["query_id"] = np.r_[queries.repeat(_RESULTS), np.full(len(gold_page), -1)]
        columns["doc_id"] = np.r_[np.tile(np.arange(_RESULTS), rounds), np.arange(len(gold_page))]
        truth = np.r_[np.full(rounds * _RESULTS, np.nan), gold_page]
        columns["kind"] = np.where(np.isnan(truth), "study", "gold")
        columns["correct"] = abs(columns["utsb_label"] - truth) <= 1
        columns["misled"] = abs(columns["uts_label"] - truth) > 1
        tables.append(pd.DataFrame(columns | {"assessor": f"{kind}-{number}"}))
    return pd.concat(tables, ignore_index=True)


def _simulate_answers(rng, kind, snippet, page):
    """Only the rusher is quick, so time gives none of the other cheats away."""
    count = len(page)
    noise = rng.uniform(1.2, 1.5) if kind in ("noisy", "rushing") else rng.uniform(0.55, 1.1)
    offset = rng.normal(0, 0.35) + rng.normal(0, noise, count)

    def round_to_grade(true_grade):
        return np.clip(np.round(true_grade + offset + rng.normal(0, 0.15, count)), 0, _TOP).astype(int)

    uts, utsb = round_to_grade(snippet), round_to_grade(page)
    confirms = rng.random(count) < rng.uniform(0, 0.6)
    cheats = rng.random(count) < 0.95  # now and then, a constant or lazy clicker does a HIT properly
    if kind == "random":
        uts, utsb = rng.integers(0, _TOP + 1, (2, count))
    elif kind == "constant":
        uts, utsb = np.where(cheats, rng.integers(0, _TOP + 1), [uts, utsb])
    elif kind == "lazy":
        utsb, confirms = np.where(cheats, uts, utsb), confirms & ~cheats
    typical_seconds = 5 if kind == "rushing" else 40 * rng.lognormal(0, 0.35)
    return {
        "uts_label": uts,
        "utsb_label": utsb,
        "benefit": np.where(uts != utsb, "revised", np.where(confirms, "confirmed", "not_needed")),
        "seconds": typical_seconds * rng.lognormal(0, 0.6, count),
    }


def compute_flag_rates(seeds, **settings):
    """Return, for each kind of assessor, the share who got each flag, and the share who got any."""
    from analysis.quality.assessors import assessors

    flags = pd.concat(assessors(simulate_crowd(seed, **settings))["flags"] for seed in seeds)
    table = flags.str.join("|").str.get_dummies().assign(any=flags.map(bool))
    return table.groupby(table.index.str.split("-").str[0]).mean()
