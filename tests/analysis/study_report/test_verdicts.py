"""The report claims only what its runs and labels support."""

import io
import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from django.core.management import CommandError, call_command

from analysis.answers import Analysis
from analysis.models import Report
from analysis.reporting import charts
from analysis.reports import get_last_settings
from analysis.stats.data import Data, Run
from analysis.stats.rankers import ReportConfig, segment_queries
from analysis.stats.significance import compare_features
from analysis.study_report import agreement, cost
from analysis.study_report.question import ReportContext
from analysis.study_report.rankers import QUESTION, build_ndcg_block, build_rbp_block, build_segments_block
from analysis.tasks import generate_report
from annotation.models import Role
from jobs.errors import InputError
from jobs.progress import ignore_progress
from tests.support.factories import add_member, create_client
from tests.support.simulated_studies import simulate_study, store_simulated_study

CASES = Path(__file__).parents[2] / "cases"


def import_case(name):
    directory = CASES / name
    commands = [["import_pairs", directory / "pairs.csv"], ["import_labels", directory / "labels.csv"]]
    commands += [["import_runs", path] for path in sorted(directory.glob("*.run"))]
    for command, path in commands:
        call_command(command, "s", str(path), stdout=io.StringIO())


def test_a_run_whose_results_are_unjudged_gets_no_verdict(db, report):
    import_case("17-unjudged-run")
    arguments = ["s", "--uts-run", "bm25", "--utsb-run", "dense"]
    rankers = report(*arguments)["rankers"]
    hole_count = (CASES / "17-unjudged-run/dense.run").read_text().count(" new")
    assert rankers["answer"].startswith(f"No verdict: judging {hole_count} unjudged results could")
    assert "9 of the top 10 of “dense” are unjudged" in rankers["answer"]
    assert not re.search(r"page|p [<=]|degraded", rankers["answer"])
    rows = pd.DataFrame(rankers["rbp"] + rankers["ndcg"] + rankers["segments"])
    assert not rows["significant"].any()
    assert rows[["p", "p_holm", "delta_low"]].isna().all(axis=None)
    assert rankers["features"] == []

    answer = report(*arguments, "--unjudged-not-relevant")["rankers"]["answer"]
    assert answer.startswith("“dense” scores lower than “bm25”")


def test_the_order_of_systems_and_the_cost_of_reading_get_no_verdict_from_holes():
    study = simulate_study(queries=20, results=6, assessors=6)
    is_top = study.utsb.groupby("query_id")["score"].rank(ascending=False) <= 3
    study.judgments = study.judgments[~study.judgments["doc_id"].isin(study.utsb["doc_id"][is_top])]
    context = ReportContext(study.data(), ReportConfig(partly_judged=True), {})
    assert re.match(
        r"No verdict on \d of 3 pairs of systems: judging 60 ", cost.build_system_order_block(context).text
    )
    tokens = cost.build_token_block(context)
    assert "No verdict: judging 60 unjudged results" in tokens.summary
    assert tokens.table.rows["delta_low"].isna().all()
    assert "choosing" not in tokens.values
    for block in (
        build_rbp_block,
        build_ndcg_block,
        build_segments_block,
        cost.build_token_block,
        cost.build_system_order_block,
    ):
        assert re.search(r"\\caption\{Title\. .*no verdict", block(context).table.to_latex("Title."), re.I)


def test_separate_runs_are_named_and_nothing_is_credited_to_the_page():
    study = simulate_study(queries=30, results=6, effect=2)
    uts, utsb = Run("bm25", study.uts), Run("dense_v2", study.utsb)
    analysis = Analysis(study.data(uts=uts, utsb=utsb))
    rankers, reactions = analysis.answers[2:4]
    assert rankers.heading == "How does “dense_v2” compare with “bm25”?"
    assert re.match(
        "“dense_v2” (scores higher than|does not differ significantly from) “bm25”", rankers.summary
    )
    for block in rankers.blocks.values():
        text = f"{block.text} {block.caption}".replace("Their difference says nothing about the page", "")
        assert not re.search("[Tt]he page", text)
    assert "ranks change from “bm25” to “dense_v2”" in reactions.summary
    assert "separate runs" in analysis.results["cost"]["needs"]["The ranker's tokens"]

    rbp = rankers.blocks["Rank-biased precision"]
    assert "RBP, dense_v2 minus bm25" in charts.render_chart(rbp.figures["rbp"])
    assert "bm25 to dense_v2" in charts.render_chart(reactions.lead_block.figures["importances"])
    analysis.figures = {}
    files = dict(analysis.iter_files())
    assert rb"& bm25 & dense\_v2 &" in files["tables/rankers-rbp.tex"]
    for path in filter(re.compile(r"tables/(rankers|reactions).*\.tex").match, files):
        assert "from “bm25” to “dense\\_v2”" in files[path].decode(), path


@pytest.mark.parametrize(
    ("replicate_scores", "expected"),
    [
        (None, "The UTSB ranker scores higher.* variation between seeds"),
        ("uts", "The UTSB ranker scores higher.* variation between seeds"),
        ("utsb", "No verdict: training the UTS ranker with another seed"),
    ],
)
def test_the_noise_of_a_training_seed_is_not_credited_to_the_page(replicate_scores, expected):
    study = simulate_study(queries=20, results=6)
    study.utsb["score"] = study.utsb["doc_id"].map(study.judgments.groupby("doc_id")["utsb_label"].mean())
    runs = {view: Run(view, getattr(study, view), f"{view}-model", view=view) for view in ["uts", "utsb"]}
    replicate = replicate_scores and replace(runs[replicate_scores], view="uts")
    context = ReportContext(study.data(**runs, replicate=replicate), ReportConfig(), {})
    assert re.match(expected, build_rbp_block(context).text)
    assert ("another seed" in build_segments_block(context).text) == (replicate_scores == "utsb")
    assert "variation between seeds" in build_rbp_block(context).table.to_latex("Title.")
    for block in QUESTION.build_blocks(context).values():
        assert not re.search("page (clearly|helps|hurts|moves|makes)", f"{block.text} {block.caption}")


def test_the_dashboard_credits_the_page_only_for_the_views_of_one_ranking(db, report):
    study = store_simulated_study(simulate_study(queries=6, results=4, assessors=4), "eggs")
    client = create_client(add_member(study, Role.RESEARCHER))
    paths = ["results/rankers/", "queries/", f"queries/{study.queries.first().pk}/"]

    def find_page_claims():
        pages = [client.get(f"/studies/eggs/{path}").text for path in paths]
        return [
            bool(re.search("ranker need the page|Ranker with the page|With the page, RBP", page))
            for page in pages
        ]

    assert report("eggs")["rankers"]["page_effect"]
    assert find_page_claims() == [True] * 3
    study.runs.filter(view="utsb").update(name="other")
    assert not report("eggs", "--uts-run", "simulated", "--utsb-run", "other")["rankers"]["page_effect"]
    assert find_page_claims() == [False] * 3


@pytest.mark.parametrize("views", [("utsb", "uts"), ("utsb", ""), ("", "uts")])
def test_a_run_is_refused_in_the_position_of_the_other_view(study, views):
    runs = [study.runs.create(name=f"run{i}", view=view, published=True) for i, view in enumerate(views)]
    message = "has the view (UTSB, so it cannot be the UTS|UTS, so it cannot be the UTSB) run"
    names = [f"{run.view.upper()}: {run.name}" if run.view else run.name for run in runs]
    with pytest.raises(CommandError, match=message):
        call_command("report", "eggs", "--uts-run", names[0], "--utsb-run", names[1])

    run_ids = {"uts_run": runs[0].pk, "utsb_run": runs[1].pk}
    client = create_client(add_member(study, Role.RESEARCHER))
    response = client.post("/studies/eggs/results/settings/", {"k": "3", "p": "0.8"} | run_ids)
    assert response.status_code == 400
    assert re.search(message, response.text)
    with pytest.raises(InputError, match=message):
        generate_report(ignore_progress, study_id=study.pk, settings=run_ids)

    Report.objects.create(study=study, revision=0, published=True, settings=run_ids)
    assert get_last_settings(study)["uts_run"] is None

    tables = simulate_study(queries=2, results=2)
    with pytest.raises(ValueError, match=message):
        tables.data(uts=Run("a", tables.uts, view=views[0]), utsb=Run("b", tables.utsb, view=views[1]))


def test_four_judgments_give_no_verdict_on_agreement(db, report):
    import_case("21-four-judgments")
    results = report("s")
    assert results["agreement"]["answer"].startswith(
        "Too little data for a verdict on agreement: alpha is 1.00"
    )
    assert "only 4 judgments of 1 query" in results["assessors"]["answer"]


def test_four_queries_give_no_verdict_anywhere():
    analysis = Analysis(simulate_study(queries=4, effect=3, assessors=4).data())
    blocks = [block for answer in analysis.answers for block in answer.blocks.values()]
    verdicts = r"agree (well|fairly|only|little)|significant|helps|hurts|opposite|reverse|than the|p [<=]"
    assert [block.text for block in blocks if re.search(verdicts, block.text)] == []
    for table in [block.table for block in blocks if block.table and "significant" in block.table.columns]:
        column_index = list(table.columns).index("significant")
        assert {row[column_index]["text"] for row in table.format_cells()["rows"]} == {"–"}


@pytest.mark.parametrize(
    ("query_count", "pair_count", "disagreeing_queries", "expected"),
    [
        (5, 2, 0, "Too little data for a verdict"),
        (5, 6, 0, "Assessors agree well"),
        (5, 6, 1, "Too little data for a verdict"),
        (100, 2, 10, "Assessors agree fairly well or well"),
        (100, 2, 50, "Assessors do not agree significantly more than by chance"),
        (200, 2, 50, "Assessors agree only in part:"),
    ],
)
def test_the_verdict_on_agreement_follows_its_interval(
    query_count, pair_count, disagreeing_queries, expected
):
    judgments = pd.DataFrame(
        {"query_id": query, "doc_id": doc, "assessor": assessor}
        | {"utsb_label": (doc + assessor * (query < disagreeing_queries)) % 2}
        for query in range(query_count)
        for doc in range(pair_count)
        for assessor in range(2)
    )
    data = Data(judgments.query("assessor == 0").assign(query="eggs"), judgments)
    assert agreement.build_alpha_block(ReportContext(data, ReportConfig(), {})).text.startswith(expected)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_stored_feature_values_of_any_size_give_a_report(db, report):
    import_case("22-feature-overflow")
    rows = report("s")["assessors"]["features"]
    assert all(0 <= row["p"] <= 1 for row in rows if row["feature"] in ["popularity", "performance"])


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_extreme_feature_values_give_finite_tables_and_figures():
    study, largest = simulate_study(queries=20, results=3, assessors=5), sys.float_info.max
    extremes = {"popularity": [largest, -largest, 1], "performance": [5e-324, 1e-320, 0]}
    extremes["navigational"] = [1e15, 1e15 + 0.125, 1e15]
    for feature, values in extremes.items():
        study.pairs[feature] = np.repeat(np.resize(values, 20), 3)
    answers = Analysis(study.data()).answers
    for block in [block for answer in answers for block in answer.blocks.values() if block.table]:
        assert not re.search(r"\b(nan|inf)\b|(,\d{3}){5}", block.table.to_latex(block.text))
    figures = answers[3].blocks["Each feature's shape"].figures
    svgs = [charts.render_chart(figures[f"shape_{feature}"]) for feature in extremes]
    assert "× 1e308" in svgs[0]
    assert not re.search(r"\b(nan|inf)\b", "".join(svgs))


@pytest.mark.parametrize("unit", [1e-300, 1e-14, 1e300])
def test_a_features_test_does_not_depend_on_its_unit(unit):
    rows = simulate_study(queries=20, results=3).pairs
    rows["scaled"] = rows["popularity"] * unit
    plain, scaled = compare_features(rows, rows["question"] > 0, ["popularity", "scaled"]).to_dict("records")
    for name in ["p", "p_naive", "effect"]:
        assert scaled[name] == pytest.approx(plain[name])
    assert scaled["difference_low"] / unit == pytest.approx(plain["difference_low"])


def test_a_feature_on_another_scale_splits_at_its_median_and_is_not_mixed_with_estimates():
    study = simulate_study(queries=5, results=2)
    study.pairs["popularity"] = np.repeat([3, 9000, np.nan, 12, 500], 2)
    data = study.data()
    assert data.feature_sources.loc["popularity", "source"] == "given"
    assert [segment_queries(data.pairs)[key][1].tolist() for key in ["head", "tail"]] == [
        ["q1", "q4"],
        ["q0", "q3"],
    ]
