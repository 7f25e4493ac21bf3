"""Simulated studies whose truth is known. Queries and assessors differ, with an effect or without."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from analysis.stats.data import Data, Run

_WORDS = np.array(
    [f"{a}{b}{c}" for a in "bcdfgklmnprstvz" for b in ["a", "er", "ilo", "ou"] for c in "dgklmnrst"]
)


@dataclass
class SimulatedStudy:
    pairs: pd.DataFrame
    judgments: pd.DataFrame
    uts: pd.DataFrame
    utsb: pd.DataFrame

    def data(self, **options):
        runs = {view: Run(view, getattr(self, view), "simulated", view=view) for view in ["uts", "utsb"]}
        return Data(self.pairs, self.judgments, **runs | options)


def simulate_study(seed=0, *, queries=100, results=12, overlap=3, assessors=20, effect=0.0, body=400):
    """With an `effect`, the page helps people on long queries, and lowers labels of long snippets. It lifts
    results with long titles in the ranking, and improves the ranking of questions.

    Without one no feature matters, both rankers are equally good, and the page helps half the time.
    """
    rng = np.random.default_rng(seed)
    pairs, query_indices = (
        _simulate_pairs(rng, queries, results, body),
        np.repeat(np.arange(queries), results),
    )
    count = len(pairs)
    length, snippet, title = (
        _standardise_values(pairs[name].str.len()) for name in ["query", "snippet", "title"]
    )
    expected = rng.normal(size=count) + rng.normal(0, 0.5, queries)[query_indices]

    pair_indices = np.repeat(np.arange(count), overlap)
    panels = rng.random((queries, assessors)).argsort(axis=1)[:, :overlap]
    assessor_indices = panels[query_indices].ravel()

    def sample_random_effects():
        """Return each judgment's sum of random effects for its query, pair and assessor, in logits."""
        by_pair = rng.normal(0, 0.8, queries)[query_indices] + rng.normal(0, 0.5, count)
        return by_pair[pair_indices] + rng.normal(0, 0.5, assessors)[assessor_indices]

    helped = rng.random(len(pair_indices)) < special.expit(
        sample_random_effects() + effect * length[pair_indices]
    )
    revised = helped & (rng.random(len(pair_indices)) < 0.6)
    rises = rng.random(len(pair_indices)) < special.expit(
        sample_random_effects() - 1.5 * effect * snippet[pair_indices]
    )
    # From 1 to 3, so that every label is free to rise or fall.
    uts_labels = np.clip(
        np.round(2 + expected[pair_indices] + rng.normal(0, 0.6, len(pair_indices))), 1, 3
    ).astype(int)
    has_highlight = helped & (rng.random(len(pair_indices)) < 0.7)
    sizes = pairs["body"].str.len().to_numpy()
    starts = (
        rng.beta(1, 2, count)[pair_indices] * (sizes[pair_indices] - 80)
        + rng.integers(0, 30, len(pair_indices))
    ).astype(int)
    judgments = pairs.loc[pair_indices, ["query_id", "doc_id"]].reset_index(drop=True)
    judgments = judgments.assign(
        assessor=[f"simulated-{n}" for n in assessor_indices],
        uts_label=uts_labels,
        utsb_label=uts_labels + revised * np.where(rises, 1, -1),
        benefit=np.select([revised, helped], ["revised", "confirmed"], "not_needed"),
        highlights=[
            [[s, s + 50]] if m else None for s, m in zip(starts.tolist(), has_highlight, strict=True)
        ],
        reason=np.where(
            helped & ~has_highlight, rng.choice(["missing_term", "video", "other"], len(pair_indices)), ""
        ),
        position=rng.random((queries, results, overlap)).argsort(axis=1).ravel() + 1,
        uts_ms=rng.lognormal(8.5, 0.5, len(pair_indices)).astype(int),
        utsb_ms=rng.lognormal(9.5, 0.6, len(pair_indices)).astype(int),
        simulated=True,
    )

    keys = pairs[["query_id", "doc_id"]]
    signal_scale = 1 + 2 * effect * pairs["question"]
    displayed = (pairs["snippet"].str.len() + pairs["title"].str.len()) // 4
    uts = keys.assign(score=expected + rng.normal(size=count), tokens=displayed)
    utsb = keys.assign(
        score=expected * signal_scale + rng.normal(size=count) + 0.5 * effect * title,
        tokens=np.minimum(displayed + sizes // 4, 512),
        stop=np.minimum(sizes, (512 - displayed) * 4),
    )
    return SimulatedStudy(pairs, judgments, uts, utsb)


def _simulate_pairs(rng, queries, results, body):
    count = queries * results
    text = " ".join(rng.choice(_WORDS, 2 * body + 20_000))

    def sample_passages(sizes):
        starts = rng.integers(0, len(text) - sizes.max(), count)
        return [f"A{text[start : start + size]}a" for start, size in zip(starts, sizes, strict=True)]

    def repeat_per_result(values):
        return np.repeat(values, results)

    # Some queries draw long pages and others short ones, as real ones do.
    scale = repeat_per_result(rng.lognormal(0, 0.3, queries)) * rng.lognormal(-0.17, 0.5, count)
    return pd.DataFrame(
        {
            "query_id": repeat_per_result([f"q{n}" for n in range(queries)]),
            "query": repeat_per_result(
                [" ".join(rng.choice(_WORDS, n)) for n in rng.integers(1, 9, queries)]
            ),
            "doc_id": [f"d{n}" for n in range(count)],
            "url": [
                f"https://example.org/{p.replace(' ', '-')}"
                for p in sample_passages(rng.integers(5, 60, count))
            ],
            "title": sample_passages(rng.integers(15, 90, count)),
            "snippet": sample_passages(rng.integers(80, 300, count)),
            "body": sample_passages(np.clip(body * scale, 100, 8 * body).astype(int)),
            "rank": np.tile(np.arange(1, results + 1), queries),
            "navigational": repeat_per_result(rng.random(queries) < 0.15).astype(float),
            "question": repeat_per_result(rng.random(queries) < 0.4).astype(float),
            "popularity": repeat_per_result(rng.random(queries)),
            "performance": repeat_per_result(rng.random(queries)),
        }
    )


def _standardise_values(values):
    return ((values - values.mean()) / values.std()).to_numpy()


def store_simulated_study(simulated, slug):
    """Store the simulated data as a study and return it."""
    from annotation.models import Batch, Document, HitStatus, Judgment, Member, Pair, Query, Score
    from annotation.studies import create_study
    from annotation.text import tokens

    study = create_study(slug)
    shared = {"study": study, "batch": Batch.objects.create(study=study, source="simulation", published=True)}

    def insert_rows(model, table, key, build):
        rows = table.drop_duplicates(key).to_dict("records")
        instances = model._base_manager.bulk_create(map(build, rows), batch_size=2000)
        return {row[key]: instance.pk for row, instance in zip(rows, instances, strict=True)}

    def select_fields(row, names):
        return {name: row[name] for name in names.split()}

    pairs, judgments = simulated.pairs, simulated.judgments
    inputs = "navigational question popularity performance"
    queries = insert_rows(
        Query,
        pairs,
        "query_id",
        lambda r: Query(**shared, key=r["query_id"], text=r["query"], **select_fields(r, inputs)),
    )
    documents = insert_rows(
        Document,
        pairs,
        "doc_id",
        lambda r: Document(
            **shared,
            key=r["doc_id"],
            digest=tokens.compute_body_digest(r["body"]),
            **select_fields(r, "url body"),
        ),
    )

    def build_pair(row):
        links = {"query_id": queries[row["query_id"]], "document_id": documents[row["doc_id"]]}
        return Pair(**shared, **links, **select_fields(row, "title snippet rank"))

    pair_ids = insert_rows(Pair, pairs, "doc_id", build_pair)
    members = insert_rows(
        Member, judgments, "assessor", lambda r: Member(study=study, pseudonym=r["assessor"], simulated=True)
    )

    def build_judgment(row):
        answers = select_fields(row, "uts_label utsb_label benefit highlights reason position uts_ms utsb_ms")
        links = {"pair_id": pair_ids[row["doc_id"]], "member_id": members[row["assessor"]]}
        return Judgment(**shared, **links, **answers, status=HitStatus.FINISHED, holds_slot=True)

    insert_rows(Judgment, judgments.reset_index(), "index", build_judgment)
    for view in ["uts", "utsb"]:
        run = study.runs.create(name="simulated", view=view, model="simulated", published=True)
        scores = getattr(simulated, view).rename(columns={"query_id": "query_key", "doc_id": "doc_key"})
        insert_rows(Score, scores, "doc_key", lambda row, run=run: Score(run=run, **row))
    return study
