"""Each link from a figure lists exactly the rows that the figure counts."""

import re

import numpy as np
import pandas as pd
import pytest

from analysis.models import Report
from annotation.models import Role
from tests.support.factories import add_member, add_pair, create_client
from tests.support.simulated_studies import simulate_study, store_simulated_study

URL = "/studies/eggs/queries/"


@pytest.fixture
def uneven_study(db):
    """A study in which each figure rests on a different subset of the queries and judgments."""
    tables = simulate_study(queries=26, results=6, assessors=6, body=2500)
    tables.pairs["snippet"] = tables.pairs["body"].str[:600]
    tables.pairs["body"] += tables.pairs["query"].where(tables.pairs["rank"] < 4, "").radd(" ")
    judgments = tables.judgments
    tables.judgments = judgments[(judgments["query_id"] != "q0") & (judgments["doc_id"] != "d6")]
    study = store_simulated_study(tables, "eggs")
    stored = study.judgments
    stored.filter(pair__query__key="q2").update(uts_label=None, benefit="", reason="", highlights=None)
    stored.filter(pair__query__key="q3").update(position=None, uts_ms=None)
    stored.filter(pair__query__key="q4", benefit="not_needed").update(benefit="")
    stored.filter(pair__query__key="q5").update(
        uts_label=0, utsb_label=0, benefit="confirmed", reason="other", highlights=None
    )
    study.members.filter(pseudonym="simulated-0").update(excluded=True)
    for run in study.runs.all():
        run.scores.filter(query_key="q6").delete()
    return study


def compute_expected_counts(results, judgments):
    """Return each filter's count, from report.json or, where it has none, from the stored `judgments`."""
    people, rankers, evidence = results["assessors"], results["rankers"], results["evidence"]
    both = judgments.dropna(subset="uts_label")
    benefits = {row["benefit"]: row["judgments"] for row in people["benefit"]}
    expected = {f"benefit={benefit}": count for benefit, count in benefits.items()}
    expected["benefit=helped"] = expected["figure=helped"] = benefits["revised"] + benefits["confirmed"]
    expected["figure=not_helped"] = benefits["not_needed"]
    for name, rows in [("direction", people["directions"]), ("reason", people["reasons"])]:
        expected |= {f"{name}={row[name]}": row["judgments"] for row in rows}
    for row in people["label_changes"]:
        expected |= {f"change={row['uts_label']}-{grade}": row[f"utsb_{grade}"] for grade in range(5)}
    for row, suffix in [(rankers["rbp"][-1], ""), (rankers["ndcg"][-1], "&measure=ndcg")]:
        for outcome, order in [("improved", "gain"), ("degraded", "loss")]:
            count = round(row[outcome] * row["queries"])
            expected[f"outcome={outcome}&sort={order}{suffix}"] = count
            expected.setdefault(f"figure={outcome}", count)
    expected |= {f"segment={row['segment']}&outcome=compared": row["queries"] for row in rankers["segments"]}
    expected |= {f"figure={row['where']}": row["highlights"] for row in evidence["reach"]}
    expected |= {f"figure={row['evidence']}": row["judgments"] for row in evidence["image_evidence"]}
    pair_counts = {row["name"]: row["pairs"] for row in results["reactions"]["fit"]}
    return expected | {
        "figure=positioned": sum(row["judgments"] for row in people["position"]),
        "figure=highlights": sum(row["highlights"] for row in evidence["places"]),
        "figure=missing_terms": sum(row["judgments"] for row in evidence["missing_terms"]),
        "figure=evidenced": evidence["judgments_with_evidence"],
        "figure=labelled": pair_counts["Assessors"],
        "figure=ranked": pair_counts["Ranker"],
        "figure=timed": results["cost"]["times"][0]["judgments"],
        "figure=systems": results["cost"]["systems"][0]["queries"],
        "figure=overlap&sort=disagreement": (judgments.groupby("pair").size() > 1).sum(),
        "figure=comarked": (judgments.groupby("pair")["highlights"].count() > 1).sum(),
        "figure=label_against_rank": (both["pair__query__key"] != "q6").sum(),
    }


@pytest.mark.slow
def test_every_link_lists_the_count_of_its_figure(uneven_study, report):
    columns = ["pair", "pair__query__key", "uts_label", "highlights"]
    judgments = pd.DataFrame(uneven_study.judgments.filter(member__excluded=False).values(*columns))
    expected = compute_expected_counts(report("eggs", "--k", 3), judgments)
    client = create_client(add_member(uneven_study, Role.RESEARCHER))
    links = set()
    for page in Report.objects.get().pages.all():
        html = client.get(f"/studies/eggs/results/{page.slug}/").text
        links |= {link.replace("&amp;", "&") for link in re.findall(rf'href="{URL}\?([^"]+)"', html)}
    assert len(links) > 35

    actual = {}
    for link in links:
        context = client.get(f"{URL}?{link}").context
        actual[link] = context["matches"] if context["match_unit"] else context["page"].paginator.count
    assert actual == {link: expected[link] for link in links}
    improved = [f"outcome=improved&sort=gain{suffix}" for suffix in ["", "&measure=ndcg"]]
    rbp, ndcg = (
        [query.figures.delta for query in client.get(f"{URL}?{link}").context["page"]] for link in improved
    )
    assert np.max(ndcg) <= 1 < np.max(rbp)
    assert client.get(f"{URL}?figure=unknown").status_code == 400


def test_a_querys_results_are_paged(study):
    pairs = [add_pair(study, "long", f"doc{rank}", rank=rank) for rank in range(102, 0, -1)]
    client = create_client(add_member(study, Role.RESEARCHER))
    first, second = (client.get(f"{URL}{pairs[0].query_id}/?q=egg&page={number}") for number in [1, 2])
    assert [result.rank for result in first.context["results"]] == list(range(1, 101))
    assert [result.rank for result in second.context["results"]] == [101, 102]
    assert 'href="?q=egg&amp;page=2"' in first.text
    assert f'href="{URL}?q=egg"' in second.text
