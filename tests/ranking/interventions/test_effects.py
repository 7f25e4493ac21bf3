import numpy as np
import pytest
from scipy import stats

from ranking.interventions.blocks import build_blocks, describe_effects
from ranking.interventions.effects import compute_effects, estimate_effect


def simulate_noise(rng, seed_deviation=0.0, queries=60, seeds=5):
    parts = [(0.05, (queries, 1)), (seed_deviation, seeds), (0.15, (queries, seeds))]
    return sum(rng.normal(0, deviation, shape) for deviation, shape in parts)


def make_result(task, gains, queries=40):
    """`gains` has what each factor and method adds to the plain ranker's 0.5."""
    rng, trials = np.random.default_rng(0), []
    for (factor, method), gain in ({(None, "plain"): None} | gains).items():
        for seed in range(2):
            noise = rng.normal(0, 0.05, queries)
            values = np.full(queries, 0.5) if gain is None else 0.5 + gain + noise - noise.mean()
            named = {f"q{index}": values[index] for index in rng.permutation(queries)}
            trials.append({"factor": factor, "method": method, "seed": seed, "weight": None, "values": named})
    settings = {"epochs": 1, "samples": None, "batch": 8, "loss": "hinge", "rate": 3e-5}
    plan = {"seeds": 2, "factor_samples": None, "factor_rate": 1e-5}
    metadata = {"task": task, "measure": "R@1", "base": "it", "source": "a.csv", "pairs": 9, "left_out": 0}
    metadata |= {"epoch_pairs": 8, "left_for_test": 0}
    labellers = [{"factor": "ner", "name": "mute", "tags": {"O": 7}}]
    return metadata | {
        "queries": queries,
        "settings": settings,
        "plan": plan,
        "labellers": labellers,
        "trials": trials,
    }


def test_one_seed_gives_no_verdict_but_keeps_the_t_test_over_queries():
    differences = simulate_noise(np.random.default_rng(0), seeds=1) + 0.3
    estimate = estimate_effect(differences)
    assert estimate["p_queries"] == pytest.approx(stats.ttest_1samp(differences[:, 0], 0).pvalue)
    assert np.isnan([estimate[name] for name in ("p", "difference_low", "detectable")]).all()

    single = make_result("answer", {("ner", "feature"): 0.3})
    single["trials"], single["plan"]["seeds"] = single["trials"][::2], 1
    rows = compute_effects(single)
    assert "Nothing can be tested. One seed cannot" in describe_effects(single, rows)
    table = build_blocks([(single, rows)])["Every intervention on answer retrieval"].table
    assert [row[4]["text"] for row in table.format_cells()["rows"]] == ["–", "–"]


def test_the_detectable_effect_has_the_power_that_scipy_gives_it():
    values = stats.zscore(np.arange(34.0), ddof=1)[:, None].repeat(2, axis=1)
    shift = estimate_effect(values)["detectable"] * 34**0.5
    assert stats.nct.sf(stats.t.ppf(0.975, 33), 33, shift) == pytest.approx(0.8)


def test_an_effect_of_the_detectable_size_is_found_with_80_percent_power():
    rng = np.random.default_rng(0)
    size = np.median([estimate_effect(simulate_noise(rng), 12)["detectable"] for _ in range(50)])
    assert (
        0.7
        < np.mean([estimate_effect(simulate_noise(rng) + size)["p"] < 0.05 / 12 for _ in range(300)])
        < 0.9
    )


def test_a_ranker_shows_no_change_against_itself():
    actual = estimate_effect(np.zeros((30, 3)))
    assert (actual["difference"], actual["p"]) == (0, 1) and np.isnan(actual["detectable"])


def test_the_papers_tables_have_a_column_for_each_task():
    gains = {("ner", "parameter"): 0.1, ("keyword", "parameter"): 0, ("keyword", "objective"): -0.2}
    tasks = [
        (task_result, compute_effects(task_result))
        for task_result in (make_result("answer", gains), make_result("response", {("ner", "parameter"): 0}))
    ]
    actual = build_blocks(tasks)

    def get_cell_texts(title, *columns):
        return [
            [row[index]["text"] for index in columns] for row in actual[title].table.format_cells()["rows"]
        ]

    assert get_cell_texts("The methods, with Keyword", 0, 1, 2, 5) == [
        ["Plain", "0.500", "–", "0.500"],
        ["Parameter", "0.500", "+0.0%", "–"],
        ["Objective", "0.300", "−40.0%", "–"],
    ]
    assert get_cell_texts("The factors, by parameter", 0, 2, 3, 6, 7)[1] == [
        "NER",
        "+20.0%",
        "< 0.001",
        "+0.0%",
        "1.000",
    ]
    assert [text for [text] in get_cell_texts("Every intervention on answer retrieval", 4)] == [
        "–",
        "yes",
        "no",
        "yes",
    ]
    assert "NER by parameter (+0.100) significantly helps." in describe_effects(*tasks[0])
    assert "Keyword by objective (−0.200) significantly harms." in describe_effects(*tasks[0])
    assert "No intervention significantly changes that" in describe_effects(*tasks[1])
    assert "No word was tagged for NER" in actual["The labellers"].text


def test_too_few_queries_give_values_but_no_verdict():
    few = make_result("answer", {("ner", "feature"): 0.3}, queries=3)
    assert "Nothing can be tested" in describe_effects(few, compute_effects(few))
    assert compute_effects(few)["value"].tolist() == pytest.approx([0.5, 0.8])
