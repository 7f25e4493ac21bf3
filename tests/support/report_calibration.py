"""Measures the report's false findings, power and coverage on simulated studies."""

from analysis.stats import agreement, benefit, cost, ebm
from analysis.stats.rankers import RunComparison
from tests.support.simulated_studies import simulate_study


def run_feature_tests(data):
    """Return each family of tests on features, with a column `sign` for the direction."""
    comparison = RunComparison(data)
    compared = {
        "people": benefit.compare_benefit_features(benefit.select_known_benefits(data.changes)[0]),
        "ranker": comparison.compare_features(),
    }
    rows = {"label EBM": ebm.build_label_targets(data.changes, adjusted=False)}
    rows["rank EBM"] = ebm.build_rank_targets(comparison.rank_changes, adjusted=False)
    models = {name: ebm.fit_ebm(values_by_key, data.pairs) for name, values_by_key in rows.items()}
    tests = {name: table.assign(sign=table["difference"]) for name, table in compared.items()}
    tests |= {name: m.importances.assign(sign=m.importances["trend"]) for name, m in models.items()}
    return {name: table.set_index("feature") for name, table in tests.items()}, models, comparison


def compute_true_alpha(**design):
    """Alpha describes one panel of assessors, but in these studies their UTS labels are all alike."""
    return agreement.alpha(simulate_study(10**6, **design).judgments, "uts_label").value


def interval_covers(row, name, expected):
    return (row[f"{name}_low"] <= expected) & (expected <= row[f"{name}_high"])


def measure_false_findings(data, alpha):
    tests, models, comparison = run_feature_tests(data)
    rbp = comparison.compare_measure("rbp")
    position = benefit.estimate_position_trend(benefit.select_known_benefits(data.changes)[0])[1]
    results = {f"any feature found: {name}": table["significant"].any() for name, table in tests.items()}
    flat = [abs(s.scores) <= s.errors for model in models.values() for s in model.shapes.values()]
    return results | {
        "any feature found: in any of the four": any(results.values()),
        "any feature found: people, by the paper's test": (tests["people"]["p_naive"] < 0.05).any(),
        "query length found: people, by the paper's test": tests["people"]["p_naive"]["query_length"] < 0.05,
        "any delta RBP found": rbp["significant"].any(),
        "any segment found": comparison.compare_segments()["significant"].any(),
        "a trend by position found": position.p < 0.05,
        "the query picker found better than chance": cost.evaluate_query_selection(comparison)[1]["p"] < 0.05,
        "covered: feature differences": interval_covers(tests["people"], "difference", 0).mean(),
        "covered: delta RBP": interval_covers(rbp, "delta", 0).mean(),
        "covered: share not needed": interval_covers(
            benefit.benefit_shares(data.changes).iloc[2], "share", 0.5
        ),
        "covered: share overestimated": interval_covers(
            benefit.compare_directions(data.changes)[0].iloc[0], "share", 0.5
        ),
        "covered: alpha": interval_covers(
            agreement.compute_alphas(data.judgments, "uts_label"), "alpha", alpha
        ),
        "covered: EBM bands": sum(values_by_key.mean() for values_by_key in flat) / len(flat),
    }


PLANTED = {
    "people": ("query_length", 1),
    "ranker": ("question", 1),
    "label EBM": ("snippet_length", -1),
    "rank EBM": ("title_length", 1),
}


def measure_power(data):
    tests, _, _ = run_feature_tests(data)
    results = {}
    for name, (feature, sign) in PLANTED.items():
        row = tests[name].loc[feature]
        results[f"planted effect found: {name}"] = bool(row["significant"] and row["sign"] * sign > 0)
        results[f"planted effect found with the wrong sign: {name}"] = (
            row["significant"] and row["sign"] * sign < 0
        )
    return results
