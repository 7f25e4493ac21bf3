import html
import json
import math
import re
import shlex
from datetime import UTC, datetime

import pytest
from django.core.management import CommandError, call_command
from markdown_it import MarkdownIt
from scipy import stats

from annotation.label_sets.storing import add_labels, create_label_set
from annotation.models import Role, Run
from tests.support.factories import add_member, create_client, make_study
from tests.support.rankings import add_results
from tests.support.sampled_studies import make_pooled_study

pytestmark = pytest.mark.django_db
QUERIES = [f"q{number}" for number in range(10)]
GRADES = {"a": 3, "b": 1, "c": 0}  # any other document is a hole


@pytest.fixture
def study():
    """Ten labelled queries, and the run `base`, which ranks each perfectly."""
    study = make_study(queries=0, grades=4)
    label_set = create_label_set(study, "experts", source="human", grade_count=4)
    add_labels(label_set, {(query, doc): grade for query in QUERIES for doc, grade in GRADES.items()})
    add_search(study, "base", ["abc"] * 10)
    return study


def add_search(study, name, rankings, day=1):
    """Store a dated run. `rankings` has a string of document ids for each query."""
    keys = [f"q{number}" for number in range(len(rankings))]
    details = {"empty_queries": [key for key, ranking in zip(keys, rankings, strict=True) if not ranking]}
    run = Run.objects.create(
        study=study, name=f"{name}@{day}", configuration=name, published=True, details=details
    )
    Run.objects.filter(pk=run.pk).update(created_at=datetime(2027, 1, day, tzinfo=UTC))
    add_results(
        run,
        {
            key: {doc: -rank for rank, doc in enumerate(docs)}
            for key, docs in zip(keys, rankings, strict=True)
        },
    )


@pytest.fixture
def compare(capsys):
    def run(*options):
        try:
            call_command("compare", "eggs", "--measures", "DCG@10", "--json", *options)
            exit_status = 0
        except CommandError as error:
            if (exit_status := error.returncode) == 1:
                raise
        result = json.loads(capsys.readouterr().out)
        assert result["gate"]["exit_status"] == exit_status
        return exit_status, " ".join(check["reason"] for check in result["gate"]["checks"])

    return run


WORSE = ["--baseline", "base", "--fail-if-worse"]


@pytest.mark.parametrize(
    ("rankings", "options", "expected_status", "expected_reason"),
    [
        (["abc"] * 10, WORSE, 0, "not significantly worse"),
        (["bac"] + ["abc"] * 9, WORSE, 0, "not significantly worse"),
        (["cba"] * 5 + ["bac"] * 5, WORSE, 3, "is significantly worse than base"),
        ([""] * 8 + ["abc"] * 2, WORSE, 3, "is significantly worse than base"),
        (["cbx"] * 5 + ["cb"] * 5, WORSE, 3, "once holes are judged"),  # even the top grade is too little
        (["xbc"] * 5 + ["xyc"] * 5, WORSE, 4, "may be significantly worse"),
        (["xbc"] * 5 + ["xyc"] * 5, [*WORSE, "--unjudged-not-relevant"], 3, "is significantly worse"),
        (["abx"] * 5 + ["abxy"] * 5, WORSE, 0, "not significantly worse"),  # holes can only improve it
        (["a"] * 10, ["--fail-below", "DCG@10=3"], 0, "reaches the minimum DCG@10 of 3 (3.0000)"),
        (["a"] * 10, ["--fail-below", "DCG@10=3.1"], 3, "new is below"),
        (["cax"] * 10, ["--runs", "new", "--fail-below", "DCG@10=3.3"], 4, "1.8928 to 3.3928"),
        (["cax"] * 10, ["--runs", "new", "--fail-below", "DCG@10=3.4"], 3, "is below"),
        (["ax"] * 10, ["--fail-below", "Judged@10=0.9"], 3, "is below the minimum Judged@10 of 0.9 (0.5000)"),
        (
            ["xbc"] * 10,
            [*WORSE, "--fail-below", "P(rel=3)@3=0.9"],
            3,
            "is below",
        ),  # a failure outranks a doubt
    ],
)
def test_the_exit_status_follows_the_evidence(
    study, compare, rankings, options, expected_status, expected_reason
):
    add_search(study, "new", rankings)
    exit_status, reason = compare(*options)
    assert exit_status == expected_status and expected_reason in reason


def test_the_reason_gives_scipys_figures(study, compare):
    add_search(study, "new", ["bac"] * 4 + ["abc"] * 6)
    deltas = [2 / math.log2(3) - 2] * 4 + [0] * 6
    p = stats.ttest_1samp(deltas, 0).pvalue
    assert compare(*WORSE) == (
        3,
        f"new is significantly worse than base (DCG@10 −{-sum(deltas) / 10:.4f}, p = {p:.3f}).",
    )


def test_a_study_that_is_partly_judged_does_not_pass(study, compare):
    add_search(study, "base", ["abc"] * 10 + ["x"] * 20, day=2)
    add_search(study, "new", ["abc"] * 10 + ["y"] * 20)
    assert compare(*WORSE)[0] == 4


def test_the_summary_shows_the_gates_verdict_while_queries_are_unjudged(study, compare, tmp_path):
    add_search(study, "base", ["cba"] * 5 + ["bac"] * 5 + ["x"] * 20, day=2)
    add_search(study, "new", ["abc"] * 10 + ["y"] * 20)
    assert compare(*WORSE, "--summary", tmp_path / "summary.md")[0] == 4
    markdown = (tmp_path / "summary.md").read_text()
    assert "(+1.1191, undecided)" in markdown and "also covers 20 topics" in markdown


def test_a_study_without_labels_is_undecided(compare, tmp_path):
    study = make_study(queries=0, grades=4)
    add_search(study, "base", ["abc"] * 10)
    add_search(study, "new", ["cba"] * 10)
    outputs = "--summary", tmp_path / "summary.md", "--out", tmp_path / "out", "--queue-holes"
    assert compare(*WORSE, *outputs) == (4, "No query of the runs has a label in human yet.")
    assert "gate undecided" in (tmp_path / "summary.md").read_text()


def test_a_query_without_results_or_labels_does_not_lower_the_gated_score(study, compare):
    add_search(study, "new", ["a"] * 10 + [""] * 2)
    assert compare("--runs=new", "--fail-below=DCG@10=3") == (
        0,
        "new reaches the minimum DCG@10 of 3 (3.0000).",
    )


def test_a_thresholds_measure_is_not_tested_against_the_baseline(study, compare):
    add_search(study, "new", ["cab"] * 5 + ["cba"] * 5)
    exit_status, reason = compare(*WORSE, "--measures=P@3", "--fail-below=RR@10=0.5")
    assert exit_status == 0 and "reaches the minimum RR@10 of 0.5 (0.5000)" in reason


def test_a_sampled_study_is_gated_on_its_estimates(compare, capsys):
    pooled = make_pooled_study()
    call_command("sample", "eggs", "--budget", "60")
    pooled.judge_pairs()
    capsys.readouterr()
    gate = "--labels", "human", "--baseline", "good", "--fail-if-worse", "--runs"
    assert [compare(*gate, name)[0] for name in ("poor", "fair")] == [3, 4]
    score = pooled.compute_true_dcg("good")
    minimums = [f"--fail-below=DCG@10={factor * score}" for factor in (0.5, 1, 2)]
    assert [compare("--labels=human", "--runs=good", minimum)[0] for minimum in minimums] == [0, 4, 3]
    assert "fair is below the minimum P@5 of 2" in compare(*gate, "fair", "--fail-below=P@5=2")[1]


def test_too_few_queries_leave_the_gate_undecided(study, compare):
    add_search(study, "base", ["abc"] * 3, day=2)
    add_search(study, "new", ["cba"] * 3)
    exit_status, reason = compare(*WORSE)
    assert exit_status == 4 and "fewer than 5 labelled queries" in reason


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (WORSE, "The search new lacks 4 of the 10 queries"),
        (["--fail-if-worse"], "needs --baseline"),
        ([*WORSE, "--runs", "base"], "no run to check"),
        (["--fail-below", "0.5"], "must be MEASURE=VALUE"),
        (["--fail-below", "nDCG@10=nan"], "must be MEASURE=VALUE"),
        (["--fail-below", "F1=0.5"], "not a measure"),
        ([*WORSE, "--queue"], "Leave out --queue"),
    ],
)
def test_a_gate_that_cannot_check_is_an_error(study, compare, options, message):
    add_search(study, "new", ["abc"] * 6)
    with pytest.raises(CommandError, match=message):
        compare(*options)


def test_the_summary_is_written_on_failure_and_names_stay_text(study, compare, tmp_path):
    name = "a|b *c* <img src=x> [d](e) @team #12 `f`"
    add_search(study, name, ["cba"] * 5 + ["bac"] * 5)
    assert compare(*WORSE, "--summary", tmp_path / "summary.md")[0] == 3
    markdown = (tmp_path / "summary.md").read_text()
    rendered = MarkdownIt("commonmark").enable("table").render(markdown)
    cells = [html.unescape(cell).replace("\u2060", "") for cell in re.findall("<td>(.*)</td>", rendered)]
    assert cells == ["base (baseline)", "3.6309", "0", name, "2.5119 (−1.1191, significantly worse)", "0"]
    assert "gate failed" in markdown and not re.search(
        "@team|#12|<img |<em|<a |<code", markdown.replace("\\<", "") + rendered
    )


def test_the_page_shows_the_outcome_and_a_command_that_gives_the_same(study):
    add_search(study, "new", ["xbc"] * 5 + ["xyc"] * 5)
    client = create_client(add_member(study, Role.RESEARCHER))
    parameters = {"baseline": "base", "fail_below": "AP(rel=2)=0.1", "gain": "exponential"}
    response = client.get("/studies/eggs/systems/gate/", parameters)
    assert "Gate undecided" in response.text
    with pytest.raises(CommandError) as error:
        call_command(*shlex.split(response.context["command"])[1:-2])
    assert error.value.returncode == 4
    assert "must be MEASURE=VALUE" in client.get("/studies/eggs/systems/gate/", {"fail_below": "x"}).text


def test_history_scores_old_runs_on_todays_labels_and_on_common_queries(study, capsys, tmp_path):
    def compute_scores(*options):
        call_command("history", "eggs", "--measures", "DCG@10", "--json", *options)
        result = json.loads(capsys.readouterr().out)
        return result["query_count"], [(row["run"], row["DCG@10"], row["holes"]) for row in result["runs"]]

    add_search(study, "base", ["x"] * 7 + [""], day=8)
    add_search(study, "new", ["b"] * 10, day=4)
    first = ("base@1", pytest.approx(3 + 1 / math.log2(3)), 0)
    assert compute_scores() == (8, [first, ("new@4", 1, 0), ("base@8", 0, 7)])
    add_labels(study.label_sets.get(), {(query, "x"): 2 for query in QUERIES})
    assert compute_scores("--runs", "base", "--last", "1", "--plot", tmp_path / "plot.svg") == (
        8,
        [("base@8", 1.75, 0)],
    )
    assert "Labels: experts" in (tmp_path / "plot.svg").read_text()
    client = create_client(add_member(study, Role.RESEARCHER))
    page = client.get("/studies/eggs/systems/history/", {"measures": "DCG@10"}).text
    assert "<svg" in page and "1.7500" in page and "only some runs sent them: 2" in page
