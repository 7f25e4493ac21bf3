"""The whole analysis on plain tables, above all on studies that lack something."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from analysis.answers import Analysis
from analysis.reporting import charts
from analysis.stats import benefit
from analysis.stats.data import Run
from tests.support.simulated_studies import simulate_study


def analyse_study(change=None, *, queries=12, **options):
    study = simulate_study(queries=queries, results=6, assessors=6)
    if change:
        study.judgments = change(study.judgments)
    return Analysis(study.data(**options))


def join_sentences(analysis):
    blocks = [block for answer in analysis.answers for block in answer.blocks.values()]
    return " ".join(f"{block.text} {block.summary} {block.caption}" for block in blocks)


SAME = {"uts_label": 2, "utsb_label": 2, "benefit": "not_needed", "highlights": None, "reason": ""}
DEGENERATE = {
    "one assessor": (lambda j: j.drop_duplicates("doc_id").assign(assessor="a"), "Only one assessor's"),
    "one label value": (lambda j: j.assign(**SAME), "Every label is the same"),
    "no overlap": (lambda j: j.drop_duplicates("doc_id"), "needs an overlap of 2"),
    "no highlights": (lambda j: j.assign(highlights=None), "needs highlights"),
    "half-judged queries": (lambda j: j[j["doc_id"].str[-1].isin(list("02468"))], "is fully judged yet"),
    "no judgments": (lambda j: j[:0], "No judgment counts"),
    "one judgment": (lambda j: j[:1], "Only one assessor's"),
    "one query": (lambda j: j[j["query_id"] == "q0"], "needs 5 queries"),
    "no UTS labels": (lambda j: j.assign(uts_label=np.nan, benefit=""), "needs judgments with both labels"),
    "no benefits or times": (lambda j: j.iloc[:, :5], "compares revised labels with unchanged"),
    "all revised": (lambda j: j.assign(utsb_label=j["uts_label"] + 1), "some where it was not needed"),
    "all excluded": (lambda j: j.assign(excluded=True), "leave out 6 excluded assessors"),
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("case", DEGENERATE)
def test_a_study_that_lacks_something_says_so_in_a_sentence(case):
    change, sentence = DEGENERATE[case]
    analysis = analyse_study(
        change, **({} if case in ["half-judged queries", "one query"] else {"utsb": None})
    )
    text = join_sentences(analysis)
    assert sentence in text
    assert not re.search(r"\bnan\b|\binf\b|\bNone\b| –", text)
    assert all(answer.summary.endswith(".") for answer in analysis.answers)
    assert not re.search("NaN|Infinity", json.dumps(analysis.results))
    for block in [block for answer in analysis.answers for block in answer.blocks.values() if block.table]:
        assert not re.search(r"\b(nan|inf)\b", block.table.to_latex(""))


def test_what_cannot_be_known_is_null_and_not_zero():
    results = analyse_study(lambda judgments: judgments.assign(**SAME), utsb=None).results
    assert results["agreement"]["uts"]["alpha"] is results["agreement"]["utsb"]["alpha"] is None
    assert results["assessors"]["features"] == results["rankers"]["rbp"] == []
    assert results["assessors"]["benefit"][0]["share_low"] is None


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_constant_feature_and_equal_runs_are_named_and_not_tested():
    study = simulate_study(queries=20, results=6)
    study.pairs["navigational"], study.utsb["score"] = 0.1, study.uts["score"]
    analysis = Analysis(study.data())
    row = next(row for row in analysis.results["assessors"]["features"] if row["feature"] == "navigational")
    assert (row["p"], row["effect"], row["significant"], row["note"]) == (None, None, False, "never varies")
    assert "the same throughout: being navigational" in join_sentences(analysis)
    assert "The page changes no query's RBP@10" in analysis.results["rankers"]["answer"]


def test_alpha_is_given_with_and_without_excluded_assessors():
    def corrupt_labels(judgments):
        is_corrupt = judgments["assessor"] == "simulated-0"
        return judgments.assign(utsb_label=judgments["utsb_label"].mask(is_corrupt, 0), excluded=is_corrupt)

    results = analyse_study(corrupt_labels, utsb=None).results
    rows = (
        pd.DataFrame(results["agreement"]["exclusions"]).query("label == 'utsb'").set_index("group")["alpha"]
    )
    assert rows["With them"] < rows["Without them"] == results["agreement"]["utsb"]["alpha"]
    assert results["record"]["excluded_assessors"] == ["simulated-0"]


def test_an_importer_who_never_states_a_benefit_does_not_count_as_always_helped():
    def remove_benefits(judgments):
        is_imported = judgments["query_id"].isin(["q0", "q1", "q2"])
        return judgments.assign(
            benefit=judgments["benefit"].mask(is_imported, ""),
            assessor=judgments["assessor"].mask(is_imported, judgments["assessor"] + "-imported"),
        )

    mixed = analyse_study(remove_benefits, utsb=None).results["assessors"]
    stated = analyse_study(lambda j: j[~j["query_id"].isin(["q0", "q1", "q2"])], utsb=None).results[
        "assessors"
    ]
    assert mixed["features"] == stated["features"]
    assert "helped in at least" in mixed["answer"]


def test_the_order_of_rows_and_the_size_of_chunks_change_nothing():
    study = simulate_study(queries=20, results=6)
    first = Analysis(study.data()).results
    for name in ["pairs", "judgments", "uts", "utsb"]:
        setattr(study, name, getattr(study, name).sample(frac=1, random_state=0))
    study.pairs = [rows for _, rows in study.pairs.groupby(study.pairs["query_id"].str[-1] < "5")]
    assert Analysis(study.data()).results == first


def test_a_name_stays_text_in_every_kind_of_file():
    name = "=<script>alert(1)</script> 100% \\input{x} & $y_1$"
    scores = simulate_study(queries=12, results=6, assessors=6).uts
    analysis = analyse_study(utsb=None, uts=None, systems=[Run(name, scores)])
    block = analysis.answers[5].blocks["The order of systems"]
    assert "<script" not in (svg := charts.render_chart(block.figures["systems"]))
    assert "=&lt;script&gt;" in svg
    assert "'=<script>" in block.table.to_csv().decode()
    assert r"100\% \textbackslash{}input\{x\} \& \$y\_1\$" in block.table.to_latex("")


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(8))
def test_any_subset_of_a_study_gets_sentences_and_figures(seed):
    rng = np.random.default_rng(seed)
    study = simulate_study(
        seed, queries=rng.choice([1, 2, 6, 21]), results=rng.choice([1, 2, 4]), assessors=5
    )
    study.judgments = study.judgments.sample(frac=rng.choice([0.1, 0.5, 1]), random_state=seed)
    study.judgments["uts_label"] = study.judgments["uts_label"].mask(rng.random(len(study.judgments)) < 0.2)
    study.pairs.loc[rng.random(len(study.pairs)) < rng.choice([0, 0.3, 1]), "body"] = ""
    study.pairs = study.pairs.drop(columns=rng.choice(["url", "title", "snippet", "rank"]))
    study.utsb = study.utsb.sample(frac=rng.choice([0.5, 1]), random_state=seed)
    analysis = Analysis(study.data())
    assert not re.search(r"\bnan\b|\binf\b| –", join_sentences(analysis))
    assert len(analysis.build_feature_table().rows) == len(study.pairs)
    assert analysis.results["assessors"]["judgments"] == len(study.judgments)
    first = next((spec for a in analysis.answers for spec in a.lead_block.figures.values()), None)
    assert first is None or "NaN" not in charts.render_chart(first)


def test_with_one_label_column_the_changes_are_unknown_and_not_zero():
    results = analyse_study(
        lambda judgments: judgments.assign(uts_label=np.nan, benefit=""), utsb=None
    ).results
    assert results["assessors"]["overestimated"] is results["assessors"]["underestimated"] is None
    assert results["agreement"]["answer"].endswith("after the page. No judgment has a UTS label.")


def test_reasons_are_a_share_of_all_revisions_though_a_label_table_brings_no_highlights():
    def add_reasons(judgments):
        reason = np.where(judgments["query_id"].isin(["q0", "q1", "q2", "q3"]), "video", "")
        return judgments.assign(uts_label=3, utsb_label=1, highlights=None, reason=reason)

    shares = analyse_study(add_reasons, utsb=None).results["assessors"]["reason_shares"]
    assert shares == {"over": pytest.approx(1 / 3), "under": None}


def test_a_direction_is_significant_exactly_when_its_interval_leaves_out_a_half():
    verdicts = set()
    for seed in range(40):
        change = np.random.default_rng(seed).choice([-1, 1], 24, p=[0.8, 0.2])
        changes = pd.DataFrame({"query_id": np.arange(24) % 6, "doc_id": range(24), "change": change})
        rows, test = benefit.compare_directions(changes)
        if rows["share_low"].notna().all():
            verdicts.add((test.p < 0.05 and test.value < 0, rows["share_low"][0] > 0.5))
    assert verdicts == {(True, True), (False, False)}
