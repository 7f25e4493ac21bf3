"""MEDIQA 2019 (Ben Abacha, Shivade and Demner-Fushman), from its files to a report and exports."""

import csv
import io
import json
from collections import defaultdict

import pytest


def split_lines(text):
    return [line.split() for line in text.splitlines()]


def compute_rbp_at_10(run, qrels):
    grades = {(query, document): int(grade) for query, _, document, grade in qrels}
    by_query = defaultdict(float)
    for query, _, document, rank, *_ in run:
        by_query[query] += 20 * grades[query, document] / 3 * 0.8 ** (int(rank) - 1) * (int(rank) <= 10)
    return sum(by_query.values()) / len(by_query)


@pytest.mark.long
def test_a_real_collection_gives_the_known_figures_through_a_real_worker(site, data):
    directory = data / "collections" / "mediqa2019-qa"
    site.run("import_pairs", "mediqa", directory / "pairs.jsonl.gz", "--grades", 4)
    site.run("import_labels", "mediqa", directory / "qrels.txt")
    site.start("worker", "gpu")
    site.run("rank", "mediqa", "--queue")
    [job] = site.finish_jobs(3600)
    assert (job["state"], job["error"], job["result"]["pairs"]) == ("finished", "", 2203)

    site.run("report", "mediqa", "--out", "report")
    rows = json.loads((site.directory / "report" / "report.json").read_text())["rankers"]["rbp"]
    [row] = [row for row in rows if (row["truth"], row["k"]) == ("utsb", 10)]
    assert (row["queries"], row["significant"]) == (279, False)
    assert row["engine"] == pytest.approx(48.08, abs=0.005)
    # These were measured with other snippets, which move them by less than a point.
    assert (row["uts"], row["utsb"]) == pytest.approx((50.5, 50.7), abs=1)
    assert (row["improved"], row["degraded"]) == pytest.approx((0.38, 0.30), abs=0.06)

    qrels = split_lines(site.run("export", "mediqa", "qrels").stdout)
    source_qrels = split_lines((directory / "qrels.txt").read_text())
    assert {(q, d, grade) for q, _, d, grade in qrels} == {(q, d, grade) for q, _, d, grade in source_qrels}
    for view in ("uts", "utsb"):
        run = split_lines(site.run("export", "mediqa", "run", "--view", view).stdout)
        assert compute_rbp_at_10(run, qrels) == pytest.approx(row[view])
    pairs = list(csv.DictReader(io.StringIO(site.run("export", "mediqa", "pairs").stdout)))
    assert len(pairs) == 2203
    assert all(pair["snippet"] for pair in pairs if pair["body"])
    assert json.loads(site.run("rank", "mediqa", "--json").stdout)["scored"] == 0
