"""The report's LLM section, on simulated judges whose behaviour is known."""

import numpy as np
import pytest
from django.core.management import CommandError
from django.utils import timezone
from sklearn.metrics import cohen_kappa_score

from analysis.stats import PAIR
from analysis.stats.data import Data
from analysis.stats.llm_judge import LlmJudge, measure_overlap
from analysis.stats.rankers import ReportConfig
from analysis.study_report import llm
from analysis.study_report.question import ReportContext
from annotation.label_sets.storing import add_labels, create_label_set
from annotation.models import Role
from annotation.models.llm import LlmJudgment
from tests.support.factories import add_judgment, add_member, create_client
from tests.support.simulated_studies import simulate_study


@pytest.fixture(scope="module")
def simulated():
    return simulate_study(queries=30, results=8, assessors=8)


def build_context(data, judgments):
    return ReportContext(data, ReportConfig(), {}, llm=LlmJudge("gpt", judgments, "gpt-x"))


def select_first_assessor(simulated):
    return simulated.judgments.drop_duplicates(PAIR)


def test_agreement_equals_scikit_learns_kappa_with_pairs_weighted_equally(simulated):
    judgments = simulated.judgments.sample(frac=0.7, random_state=0)
    model = select_first_assessor(simulated)[[*PAIR, "utsb_label"]]
    rows = llm.build_agreement_block(build_context(Data(simulated.pairs, judgments), model)).table.rows
    rows = rows.set_index("comparison")
    with_model = judgments.merge(model, on=PAIR)
    between_people = judgments.merge(judgments, on=PAIR).query("assessor_x != assessor_y")
    with_overlap = with_model[with_model.duplicated(PAIR, keep=False)]
    for name, table in [("all", with_model), ("llm", with_overlap), ("people", between_people)]:
        weights = 1 / table.groupby(PAIR)["query_id"].transform("size")
        labels = table["utsb_label_x"], table["utsb_label_y"]
        assert rows.loc[name, "pairs"] == round(weights.sum())
        assert rows.loc[name, "equal"] == pytest.approx(np.average(labels[0] == labels[1], weights=weights))
        for column, kind in [("kappa", None), ("weighted", "quadratic")]:
            expected = cohen_kappa_score(*labels, weights=kind, sample_weight=weights)
            assert rows.loc[name, column] == pytest.approx(expected)
    assert rows.loc["difference", "kappa"] == pytest.approx(rows["kappa"]["llm"] - rows["kappa"]["people"])


def test_the_verdict_on_agreement_follows_the_judge(simulated):
    first, data = select_first_assessor(simulated), simulated.data()
    random_labels = first.assign(utsb_label=np.random.default_rng(0).permutation(first["utsb_label"]))
    for model, verdict in [
        (first, "agrees with assessors more than"),
        (random_labels, "agrees with assessors less than"),
        (first.head(20), "Too little data for a verdict"),
    ]:
        assert verdict in llm.build_agreement_block(build_context(data, model)).text
    peer = build_context(Data(simulated.pairs, simulated.judgments.drop(first.index)), first)
    assert "neither significantly more nor less" in llm.build_agreement_block(peer).text
    assert (
        "needs an overlap of 2"
        in llm.build_agreement_block(build_context(Data(simulated.pairs, first), first)).text
    )


def test_a_judge_that_lowers_long_snippets_is_described_as_such(simulated):
    is_long = simulated.pairs["snippet"].str.len().rank(method="first") > 210
    model = simulated.pairs[PAIR].assign(uts_label=3, utsb_label=3 - is_long, benefit="not_needed")
    model.loc[model.index[~is_long][:30], "benefit"] = "confirmed"
    context = build_context(simulated.data(), model.assign(truncated=model.index < 2))
    benefit = llm.build_benefit_block(context)
    rows = benefit.table.rows.set_index("judge")
    assert rows.loc["llm", ["pairs", "changed", "helped"]].tolist() == [240, 0.125, 0.25]
    assert rows.loc["people", "changed"] == pytest.approx(
        (simulated.judgments["benefit"] == "revised").mean()
    )
    assert rows.loc["ranker", "changed"] == pytest.approx(
        (context.comparison.rank_changes["move"] != 0).mean()
    )
    assert "less often than assessors" in benefit.text and "the start of 2 long pages" in benefit.text
    directions = llm.build_directions_block(context)
    assert directions.values == {"overestimated": 30, "underestimated": 0}
    assert "100% had been too high" in directions.text and "led it to an overestimate" in directions.text
    assert "is associated with snippet length." in llm.build_importances_block(context).text


def test_assessors_are_compared_only_on_the_pairs_that_the_llm_judged(simulated):
    model = simulated.pairs[PAIR].iloc[:120].assign(uts_label=1, utsb_label=1)
    judgments = simulated.judgments.iloc[3 * 80 :]
    block = llm.build_benefit_block(build_context(Data(simulated.pairs, judgments), model))
    assert block.table.rows.set_index("judge")["pairs"].to_dict() == {
        "llm": 120,
        "llm_shared": 40,
        "people": 40,
    }
    assert "confirmed" not in block.text


def test_overlap_is_the_f1_over_characters():
    assert measure_overlap([[0, 10], [20, 30]], [[5, 25]], 100) == (True, 0.5, pytest.approx(0.2))
    assert measure_overlap([[0, 10]], [[10, 20]], 100)[:2] == (False, 0)


def test_quotes_far_from_the_highlights_overlap_less_than_assessors_do(simulated):
    lengths = simulated.pairs["body"].str.len()
    model = simulated.pairs[PAIR].assign(utsb_label=1, highlights=[[[size - 1, size]] for size in lengths])
    block = llm.build_quotes_block(build_context(simulated.data(), model.assign(unmatched_quotes=1)))
    highlighted = simulated.judgments.dropna(subset="highlights").groupby(PAIR)["highlights"].agg(list)
    pairs_of_two = [abs(spans[0][0][0] - spans[1][0][0]) for spans in highlighted if len(spans) == 2]
    assert block.table.rows["pairs"].tolist() == [len(highlighted), *[(highlighted.map(len) > 1).sum()] * 2]
    assert block.table.rows["touching"].tolist() == [0, 0, 1]
    assert block.table.rows["overlap"][2] == pytest.approx(1 - np.mean(pairs_of_two) / 50, abs=0.03)
    assert "less than their overlap with each other" in block.text and "leaves out 240 quotes" in block.text


def test_the_command_reports_on_the_chosen_set_and_never_counts_it_as_a_person(study, report):
    pairs, member = list(study.pairs.order_by("pk")), add_member(study)
    for pair, label in zip(pairs, [0, 1, 2, 3], strict=False):
        add_judgment(member, pair, label, label)
    without_llm = report("eggs")
    client = create_client(add_member(study, Role.RESEARCHER))
    assert client.get("/studies/eggs/results/llm/").status_code == 404

    judged = create_label_set(
        study, "gpt", source="model", grade_count=5, details={"model": "x", "prompt": ""}
    )
    imported = create_label_set(study, "llama", source="model", grade_count=5)
    keys = [(pair.query.key, pair.document.key) for pair in pairs]
    for label_set, grade in [(judged, 2), (imported, 4)]:
        add_labels(label_set, dict.fromkeys(keys, grade), "utsb")
    LlmJudgment.objects.bulk_create(
        LlmJudgment(
            label_set=judged, pair=pair, uts_label=1 + index % 2, utsb_label=2, judged_at=timezone.now()
        )
        for index, pair in enumerate(pairs)
    )
    results = report("eggs")
    assert results["llm"]["answer"].startswith(
        "The page changed the label of “gpt” (model-labelled) in 50% of 6"
    )
    assert (results["llm"]["underestimated"], results["llm"]["agreement"][0]["equal"]) == (3, 0.25)
    assert all(results[key] == without_llm[key] for key in ["agreement", "assessors"])
    assert "“gpt”, by x" in client.get("/studies/eggs/results/llm/").text
    assert client.get("/studies/eggs/queries/?figure=llm_under").status_code == 200

    chosen = report("eggs", "--llm", "llama")["llm"]
    assert (chosen["labels"], chosen["agreement"][0]["equal"]) == ("llama", 0)
    with pytest.raises(CommandError, match="--llm: No model-labelled set named other"):
        report("eggs", "--llm", "other")
