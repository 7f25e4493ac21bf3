"""Public sets of raw labels, each with experts' labels to compare an aggregation with."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from annotation.aggregation.grades import Votes, aggregate_votes

COLUMNS = ["query_id", "doc_id", "assessor", "label"]


@dataclass(frozen=True)
class LabelledSet:
    labels: pd.DataFrame  # with COLUMNS
    truth: dict[tuple[str, str], int]
    grade_count: int

    def aggregate(self, method):
        rows = zip(*(self.labels[column].tolist() for column in COLUMNS), strict=True)
        return aggregate_votes(Votes.from_rows(rows, self.grade_count), method)

    def compute_errors(self, method):
        """Return the aggregated grade minus the experts', for each pair that has both."""
        grades = self.aggregate(method)
        return np.array([grades[key].grade - grade for key, grade in self.truth.items() if key in grades])

    def subsample(self, overlap, seed):
        """Keep `overlap` random labels of each pair. For one seed, a larger overlap gives a superset."""
        shuffled = self.labels.sample(frac=1, random_state=seed)
        return replace(self, labels=shuffled.groupby(COLUMNS[:2]).head(overlap))


def load_crowd_set(data, name):
    labels, truth = (
        pd.read_csv(data / f"judgments/{name}/{file}.csv", dtype=str) for file in ["label", "truth"]
    )
    labels = labels.set_axis(COLUMNS[1:], axis=1).assign(query_id="q").astype({"label": int})
    return LabelledSet(
        labels, {("q", doc): int(grade) for doc, grade in truth.to_numpy()}, labels["label"].max() + 1
    )


def load_reannotation(data, name):
    directory = data / "judgments/trec-dl19-reannotation"
    labels = pd.read_csv(directory / f"{name}.tsv", sep="\t", dtype=str).astype({"label": int})
    qrels = map(str.split, (directory / "nist-qrels.txt").read_text().splitlines())
    return LabelledSet(labels, {(query, doc): int(grade) for query, _, doc, grade in qrels}, 4)


def load_crowdtruth_pilot(data, name):
    """Load one condition. If it has two grades, NIST's top two grades are merged."""
    rows = pd.read_csv(data / f"judgments/crowdtruth-nyt-pilot/{name}.tsv", sep="\t", dtype=str).dropna(
        subset="label"
    )
    rows["label"] = rows["label"].map({"not_relevant": 0, "relevant": 1, "highly_relevant": 2})
    top_grade = rows["label"].max()
    expert_rows = rows[["topic_id", "doc_id", "nist_label"]].to_numpy()
    truth = {(query, doc): min(int(grade), top_grade) for query, doc, grade in expert_rows}
    return LabelledSet(
        rows.rename(columns={"topic_id": "query_id", "worker": "assessor"}), truth, top_grade + 1
    )


def simulate_pool(seed, pair_count, assessor_count, overlap):
    """Simulate careful assessors on five grades, who differ in leniency and precision."""
    rng = np.random.default_rng(seed)
    truth = rng.choice(5, pair_count, p=rng.dirichlet([6, 4, 3, 2, 2]))
    pairs = np.repeat(np.arange(pair_count), overlap)
    assessors = rng.random((pair_count, assessor_count)).argsort(axis=1)[:, :overlap].ravel()
    biases, deviations = rng.normal(0, 0.3, assessor_count), rng.uniform(0.4, 1, assessor_count)
    labels = rng.normal(truth[pairs] + biases[assessors], deviations[assessors]).round().clip(0, 4)
    columns = ["q", pairs.astype(str), assessors.astype(str), labels.astype(int)]
    table = pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)))
    return LabelledSet(table, {("q", str(pair)): grade for pair, grade in enumerate(truth)}, 5)
