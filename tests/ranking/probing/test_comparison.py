import numpy as np
import pytest
from scipy import stats

from ranking.probing.change_blocks import build_change_blocks, describe_changes
from ranking.probing.comparison import ProbeComparison, compute_change
from ranking.probing.config import ProbedModel, ProbeSuite, TaskFiles
from ranking.probing.results import ProbeResult, SuiteResults


def make_result(hits, sources=None, dev=(0,), epochs=1):
    """`hits` is by seed, layer and instance, out of 10 targets."""
    hits = np.asarray(hits)
    test, shape = np.stack([hits, np.full_like(hits, 10)], 2), hits.shape[:2]
    sources = np.arange(hits.shape[2]) if sources is None else sources
    return ProbeResult(
        np.broadcast_to(dev, shape), test, np.full(shape, epochs), np.ones(shape, bool), sources
    )


def test_cosine_thresholds_get_the_paired_t_test_in_the_layers_that_dev_chose():
    before, after = np.random.default_rng(0).binomial(10, [[0.6], [0.7]], (2, 50))
    perfect = np.full(50, 10)
    change = compute_change(
        make_result([[before, perfect]], dev=(2, 1), epochs=0),
        make_result([[perfect, after]], dev=(1, 2), epochs=0),
    )
    expected = stats.ttest_rel(10 * after, 10 * before)
    assert (change["layer_before"], change["layer"], change["p"]) == (0, 1, pytest.approx(expected.pvalue))
    assert (change["change_low"], change["change_high"]) == pytest.approx(expected.confidence_interval())
    assert change["relative"] == pytest.approx(100 * (after.sum() / before.sum() - 1))


@pytest.mark.parametrize(("by_seed", "by_source"), [(0.05, 0), (0, 0.1)])
def test_noise_from_seeds_or_from_related_texts_is_not_taken_for_a_change(by_seed, by_source):
    rng, sources = np.random.default_rng(1), np.repeat(np.arange(20), 10)

    def simulate_model():
        rates = 0.5 + rng.normal(0, by_seed, (3, 1, 1)) + rng.normal(0, by_source, 20)[sources]
        return make_result(rng.binomial(10, rates.clip(0, 1)), sources)

    pairs = [(simulate_model(), simulate_model()) for _ in range(400)]
    assert np.mean([compute_change(*pair)["p"] < 0.05 for pair in pairs]) < 0.07
    naive = [stats.ttest_rel(*(result.test[:, 0, 0].mean(0) for result in pair)).pvalue for pair in pairs]
    assert np.mean(np.less(naive, 0.05)) > 0.3


def test_the_tables_are_corrected_and_count_reverse_trends():
    tasks, base = ["pos", "topic", "polysemy"], np.arange(40) % 5 + 2
    changes = {("pos", "left"): 40, ("pos", "right"): -40, ("topic", "left"): 5, ("topic", "right"): -1}
    results = {}
    for (task, side), change_count in (changes | {("polysemy", "left"): 0}).items():
        results[task, "", "base", side] = make_result(2 * [[base]])
        results[task, "", "tuned", side] = make_result(
            2 * [[base + np.sign(change_count) * (np.arange(40) < abs(change_count))]]
        )
    suite = ProbeSuite(
        "", [TaskFiles(task, "a", "b") for task in tasks], [ProbedModel("base", ""), ProbedModel("tuned", "")]
    )
    comparison = ProbeComparison(suite, SuiteResults({}, results, {}))
    table = comparison.changes.set_index("task")
    assert table["significant"].to_dict() == {"POS": True, "Polysemy": False, "Topic": False}
    assert table["p"]["Topic"] < 0.05 and table["p_bonferroni"]["Topic"] == 3 * table["p"]["Topic"]
    assert comparison.trends[["task", "reverse", "clear"]].values.tolist() == [
        ["POS", True, True],
        ["Topic", True, False],
    ]


def test_probes_with_one_seed_get_no_verdict():
    hits = np.arange(40) % 5
    results = {("pos", "", "base", "left"): make_result([[hits]])}
    results |= {("pos", "", name, "left"): make_result([[2 * hits]]) for name in "ab"}
    suite = ProbeSuite(
        "", [TaskFiles("pos", "a", "b")], [ProbedModel(name, "") for name in ("base", "a", "b")]
    )
    comparison = ProbeComparison(suite, SuiteResults({}, results, {}))
    assert comparison.changes["change"].tolist() == pytest.approx([20, 20])
    assert describe_changes(comparison.changes[:1]).startswith(
        "a cannot be tested against base. One seed cannot"
    )
    assert all("One seed cannot" in block.text for _, block in build_change_blocks(comparison))
