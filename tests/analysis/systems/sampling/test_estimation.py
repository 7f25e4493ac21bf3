"""`compare` and the Systems pages on a sampled study."""

import csv
import io
import re

import pytest
from django.core.management import CommandError, call_command
from django.db.models import F

from analysis.loading import load_study
from analysis.stats import Lacking
from analysis.stats.rankers import ReportConfig, RunComparison
from analysis.systems import store
from analysis.systems.config import ComparisonOptions
from annotation.exporters.files import build_export
from annotation.judging import slots
from annotation.label_sets import storing
from annotation.models import Role
from annotation.sampling import waves
from jobs.progress import ignore_progress
from tests.support.factories import add_member, create_client


@pytest.fixture
def judged(pooled, run_command):
    """`pooled`, with a complete wave of 60 pairs."""
    run_command("sample", "eggs", "--budget", 60)
    pooled.judge_pairs()
    return pooled


def index_systems(result):
    return {row["run"]: row for row in result["systems"]}


def index_verdicts(result):
    return {(test["run"], test["other"]): test["settled"] for test in result["tests"]}


def get_width(row):
    return row["DCG@10_high"] - row["DCG@10_low"]


def assert_covers_truth(pooled, result):
    for name, row in index_systems(result).items():
        assert row["DCG@10_low"] <= pooled.compute_true_dcg(name) <= row["DCG@10_high"]


def test_estimates_cover_the_full_scores_and_predictions_narrow_them(judged, run_command):
    plain, assisted = run_command("compare", "eggs"), run_command("compare", "eggs", "--predictions", "llm")
    for result in (plain, assisted):
        assert_covers_truth(judged, result)
        assert (result["measures"], result["sample"]["labelled_pairs"]) == (["DCG@10"], 60)
        assert index_verdicts(result) == {
            ("good", "fair"): "undecided",
            ("good", "poor"): "better",
            ("fair", "poor"): "better",
        }
    assert sum(map(get_width, assisted["systems"])) < sum(map(get_width, plain["systems"]))
    assert assisted["sample"]["predictions"]["title"] == "llm (model-labelled)"


def test_a_census_gives_the_plain_scores_exactly(pooled, run_command):
    pooled.add_run("copy", pooled.scores["good"])
    run_command("sample", "eggs", "--budget", 1000)
    pooled.judge_pairs()
    measures = ["--measures", "DCG@10", "P(rel=2)@5", "RBP@10"]
    estimated, plain = (
        run_command("compare", "eggs", "--predictions", "llm", *measures),
        run_command("compare", "eggs", *measures),
    )
    assert "sample" not in plain
    assert index_verdicts(estimated)["good", "copy"] == "tied"
    for name, row in index_systems(estimated).items():
        assert row["DCG@10"] == pytest.approx(pooled.compute_true_dcg(name))
        for measure in plain["measures"]:
            assert [row[measure + end] for end in ("", "_low", "_high")] == pytest.approx(
                [index_systems(plain)[name][measure]] * 3
            )
        interval = [row["DCG@10_new_queries_low"], row["DCG@10_new_queries_high"]]
        assert interval == pytest.approx(
            [index_systems(plain)[name][f"DCG@10_{end}"] for end in ("low", "high")]
        )


def test_a_part_of_a_wave_is_never_used(pooled, run_command):
    run_command("sample", "eggs", "--budget", 40)
    pooled.judge_pairs(pooled.study.pairs.filter(open_slots__gt=0)[:39])
    with pytest.raises(CommandError, match="39 of its 40 pairs"):
        run_command("compare", "eggs")
    assert run_command("compare", "eggs", "--against", "llm")["against"]["pairs"] == 39
    pooled.judge_pairs()
    first = run_command("compare", "eggs")
    run_command("sample", "eggs", "--budget", 40)
    pooled.judge_pairs(pooled.study.pairs.filter(open_slots__gt=0)[:20])
    partial = run_command("compare", "eggs")
    assert partial["systems"] == first["systems"]
    assert partial["notes"] == ["Wave 2 is not used yet: 20 of 40 pairs have a label."]
    pooled.judge_pairs()
    both = run_command("compare", "eggs")
    assert sum(map(get_width, both["systems"])) < sum(map(get_width, first["systems"]))
    assert_covers_truth(pooled, both)


def test_skipped_pairs_are_counted_and_widen_the_intervals(pooled, run_command):
    run_command("sample", "eggs", "--budget", 60)
    open_pairs = list(pooled.study.pairs.filter(open_slots__gt=0))
    skipped = [pair for pair in open_pairs if pooled.grades[pair.query.key, pair.document.key] == 3][:8]
    pooled.study.pairs.filter(pk__in=[pair.pk for pair in skipped]).update(skips=slots.SKIP_LIMIT)
    pooled.judge_pairs(set(open_pairs) - set(skipped))
    result = run_command("compare", "eggs")
    assert result["sample"]["skipped_pairs"] == 8
    assert "no label for 8 sampled pairs" in result["notes"][0]
    assert "could move an estimate of DCG@10 by up to" in result["notes"][1]
    assert all(row["DCG@10_low"] <= row["DCG@10_min"] < row["DCG@10_max"] for row in result["systems"])
    assert_covers_truth(pooled, result)


def test_a_run_outside_the_design_is_bounded_until_a_wave_covers_it(pooled, run_command):
    run_command("sample", "eggs", "--budget", 40, "--runs", "poor")
    pooled.judge_pairs()
    result = run_command("compare", "eggs")
    assert result["sample"]["uncovered_pairs"] > 30
    assert_covers_truth(pooled, result)
    run_command("sample", "eggs", "--budget", 40)
    pooled.judge_pairs()
    assert run_command("compare", "eggs")["sample"]["uncovered_pairs"] == 0


def test_results_that_cannot_be_judged_leave_a_comparison_unsettled(judged, run_command):
    judged.add_run(
        "new", {query: {f"x{rank}": -rank for rank in range(10)} for query in judged.scores["good"]}
    )
    assert index_verdicts(run_command("compare", "eggs"))["good", "new"] == "undecided"
    assert (
        index_verdicts(run_command("compare", "eggs", "--unjudged-not-relevant"))["good", "new"] == "better"
    )


def test_intervals_allow_for_any_grade_of_a_result_that_cannot_be_judged(judged, run_command):
    unpooled = {f"new{index}": 9.0 + index for index in range(5)}
    judged.add_run("late", {query: unpooled | scores for query, scores in judged.scores["poor"].items()})
    result = run_command("compare", "eggs", "--baseline", "good")
    [test] = [test for test in result["tests"] if test["run"] == "late"]
    for grade in (3, 0):
        judged.grades |= {(query, doc): grade for query in judged.scores["late"] for doc in unpooled}
        assert_covers_truth(judged, result)
        difference = judged.compute_true_dcg("late") - judged.compute_true_dcg("good")
        assert test["difference_low"] <= difference <= test["difference_high"]
    rows = {row["run"]: row for row in run_command("compare", "eggs", "--unjudged-not-relevant")["systems"]}
    assert rows["late"]["DCG@10_max"] == pytest.approx(rows["late"]["DCG@10"])


def test_a_ranker_predicts_by_default(judged, run_command):
    for view in ("uts", "utsb"):
        judged.add_run("bert", judged.scores["good"], view=view)
    result = run_command("compare", "eggs", "--runs", "fair", "poor")
    assert "bert" in result["sample"]["predictions"]["title"]
    assert (
        result["systems"]
        == run_command("compare", "eggs", "--runs", "fair", "poor", "--predictions", "bert")["systems"]
    )
    assert_covers_truth(judged, result)


def test_a_sample_that_was_judged_elsewhere_is_estimated_too(pooled, run_command):
    run_command("sample", "eggs", "--budget", 60)
    grades = {row[:2]: pooled.grades[row[:2]] for row in waves.iter_sample_rows(pooled.study)}
    storing.add_labels(
        storing.create_label_set(pooled.study, "vendor", source="human", grade_count=4), grades
    )
    result = run_command("compare", "eggs")
    assert (result["labels"]["names"], result["sample"]["labelled_pairs"]) == (["vendor"], 60)
    assert_covers_truth(pooled, result)


@pytest.mark.parametrize("extra_count", [1, 12])
def test_additional_labels_do_not_turn_an_imported_sample_into_plain_scores(pooled, run_command, extra_count):
    run_command("sample", "eggs", "--budget", 30)
    keys = [row[:2] for row in waves.iter_sample_rows(pooled.study)]
    keys += [key for key in pooled.grades if key not in keys][:extra_count]
    label_set = storing.create_label_set(pooled.study, "vendor", source="human", grade_count=4)
    storing.add_labels(label_set, {key: pooled.grades[key] for key in keys})
    result = run_command("compare", "eggs")
    assert result["sample"]["labelled_pairs"] >= 30
    assert_covers_truth(pooled, result)


@pytest.mark.parametrize("share", [0.2, 0.9])
def test_qrels_that_are_independent_of_the_draw_get_plain_scores(pooled, run_command, share):
    run_command("sample", "eggs", "--budget", 30)
    keys = list(pooled.grades)[: round(share * len(pooled.grades))]
    label_set = storing.create_label_set(pooled.study, "nist", source="human", grade_count=4)
    storing.add_labels(label_set, {key: pooled.grades[key] for key in keys})
    assert "sample" not in run_command("compare", "eggs")


def test_a_models_labels_are_not_the_default_before_the_first_judgment(pooled, run_command):
    run_command("sample", "eggs", "--budget", 30)
    with pytest.raises(CommandError, match="0 of its 30 pairs have a label"):
        run_command("compare", "eggs")
    assert run_command("compare", "eggs", "--labels", "llm")["labels"]["is_model_labelled"]
    client = create_client(add_member(pooled.study, Role.RESEARCHER))
    assert "Estimates appear here" in client.get("/studies/eggs/systems/").text


def test_the_gate_is_undecided_until_the_first_wave_is_judged(pooled, run_command):
    run_command("sample", "eggs", "--budget", 30)
    with pytest.raises(CommandError, match="Gate undecided"):
        run_command("compare", "eggs", "--baseline", "good", "--fail-if-worse")
    pooled.judge_pairs()
    client = create_client(add_member(pooled.study, Role.RESEARCHER))
    context = client.get("/studies/eggs/systems/gate/", {"baseline": "good"}).context
    assert {check["measure"] for check in context["gate"]["checks"]} == {"DCG@10"}


def test_the_page_of_estimates_has_each_runs_holes_and_a_link_to_add_runs(judged):
    judged.add_run(
        "late", {query: {"unpooled": 9.0, **scores} for query, scores in judged.scores["good"].items()}
    )
    client = create_client(add_member(judged.study, Role.ADMIN))
    html = client.get("/studies/eggs/systems/").text
    assert re.search(r'>late</a>.*?"number">8</td>\s*</tr>', html, re.DOTALL)
    assert client.get(re.search(r'href="([^"]+)">Add runs', html)[1]).status_code == 200


def test_labels_of_a_set_that_counts_as_judged_are_used(pooled, run_command):
    label_set = storing.create_label_set(pooled.study, "nist", source="human", grade_count=4)
    pooled.study.label_sets.filter(name="nist").update(counts_as_judged=True)
    storing.add_labels(label_set, {key: grade for key, grade in pooled.grades.items() if key[0] < "q4"})
    run_command("sample", "eggs", "--budget", 30)
    assert pooled.study.pairs.filter(open_slots__gt=0, query__key__gte="q4").count() == 30
    pooled.judge_pairs()
    result = run_command("compare", "eggs")
    assert (result["labels"]["names"], result["notes"]) == (["human", "nist"], [])
    assert result["sample"]["labelled_pairs"] == len(list(waves.iter_sample_rows(pooled.study))) > 80
    assert store.find_comparison(pooled.study, ComparisonOptions(labels=("human",)))


def test_what_cannot_be_estimated_is_refused(pooled, run_command):
    with pytest.raises(CommandError, match="need a probability sample"):
        run_command("compare", "eggs", "--predictions", "llm")
    run_command("sample", "eggs", "--budget", 30)
    pooled.judge_pairs()
    with pytest.raises(CommandError, match="nDCG@10 cannot be estimated"):
        run_command("compare", "eggs", "--measures", "nDCG@10")
    with pytest.raises(CommandError, match="its labels cannot be llm"):
        run_command("compare", "eggs", "--labels", "llm", "--predictions", "good")


def test_no_output_has_a_plain_score_of_the_sample(judged, run_command, tmp_path):
    assert run_command("compare", "eggs", "--labels", "llm", "--against", "human")["against"]["systems"] == []
    output = io.StringIO()
    call_command("compare", "eggs", "--out", tmp_path, stdout=output)
    assert "Of 3 comparisons, 2 are settled." in output.getvalue()
    assert "Estimated effectiveness" in (tmp_path / "tables/systems.tex").read_text()
    assert not (tmp_path / "tables/queries.csv").exists()
    with (tmp_path / "tables/tests.csv").open(encoding="utf-8-sig") as file:
        assert [row["settled"] for row in csv.DictReader(file)] == ["undecided", "better", "better"]
    client = create_client(add_member(judged.study, Role.RESEARCHER))
    for path in ("", "significance/", "pair/", "pair/query/?query=q1"):
        assert (
            "Scores are estimated from 60 labels"
            in client.get(f"/studies/eggs/systems/{path}", follow=True).text
        )
    assert "sample-of-human" in build_export(judged.study, "qrels").name
    judged.study.queries.update(text=F("key"))  # the Workbench identifies a query by its text
    assert waves.SAMPLE_EXPORT_NOTE in build_export(judged.study, "workbench-judgments").notes
    judged.study.runs.filter(name="fair").update(configuration="engine")
    with pytest.raises(CommandError, match="only a sample"):
        run_command("history", "eggs")
    runs = judged.study.runs.filter(name__in=["good", "poor"])
    comparison = RunComparison(
        load_study(judged.study, *runs, ignore_progress), ReportConfig(partly_judged=True)
    )
    with pytest.raises(Lacking, match="only a sample"):
        comparison.measure_run(comparison.uts)
