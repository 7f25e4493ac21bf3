"""A study with runs and known true grades, for tests of samples."""

import math
import random
from dataclasses import dataclass

from annotation.judging import slots
from annotation.label_sets import storing
from annotation.models import Batch, Document, Judgment, Pair, Query, Run, Study
from tests.support.factories import add_member, make_study
from tests.support.rankings import add_results

QUERY_COUNT, RESULT_COUNT = 8, 15


@dataclass
class PooledStudy:
    study: Study
    grades: dict[tuple[str, str], int]
    scores: dict[str, dict[str, dict[str, float]]]  # by run, query and document

    def add_run(self, name, scores, **fields):
        self.scores[name] = scores
        add_results(Run.objects.create(study=self.study, name=name, published=True, **fields), scores)

    def compute_true_dcg(self, name):
        """Return DCG@10 under full judging, without the product's code."""
        total = 0
        for query, scores in self.scores[name].items():
            ranking = sorted(scores, key=scores.get, reverse=True)[:10]
            total += sum(
                self.grades.get((query, doc), 0) / math.log2(rank) for rank, doc in enumerate(ranking, 2)
            )
        return total / QUERY_COUNT

    def judge_pairs(self, pairs=None):
        """Give the true grade to `pairs`, by default to those that are open."""
        pairs = list(self.study.pairs.filter(open_slots__gt=0) if pairs is None else pairs)
        answer = {"study": self.study, "member": add_member(self.study), "benefit": "not_needed"}
        Judgment.stored.bulk_create(
            Judgment(
                pair=pair, status="finished", holds_slot=True, uts_label=grade, utsb_label=grade, **answer
            )
            for pair in pairs
            for grade in [self.grades[pair.query.key, pair.document.key]]
        )
        slots.recount_slots(self.study)


def make_pooled_study():
    rng, study = random.Random(0), make_study(queries=0, overlap=1, grades=4)
    owners = {"study": study, "batch": Batch.objects.create(study=study, published=True)}
    queries = Query.stored.bulk_create(
        Query(key=f"q{index}", text="egg", **owners) for index in range(QUERY_COUNT)
    )
    documents = Document.stored.bulk_create(
        Document(key=f"d{index}", body=f"Page {index}", digest=f"{index:032}", **owners)
        for index in range(QUERY_COUNT * RESULT_COUNT)
    )
    pairs = Pair.stored.bulk_create(
        Pair(query=queries[index // RESULT_COUNT], document=document, open_slots=1, **owners)
        for index, document in enumerate(documents)
    )
    pooled = PooledStudy(
        study, {(pair.query.key, pair.document.key): rng.choice([0, 0, 1, 2, 3]) for pair in pairs}, {}
    )
    for name, sign, noise in [("good", 1, 0.5), ("fair", 1, 0.7), ("poor", -1, 1)]:
        scores = {query.key: {} for query in queries}
        for (query, doc), grade in pooled.grades.items():
            scores[query][doc] = sign * grade + rng.gauss(0, noise)
        pooled.add_run(name, scores)
    predicted = {key: min(grade + (rng.random() < 0.4), 3) for key, grade in pooled.grades.items()}
    storing.add_labels(storing.create_label_set(study, "llm", source="model", grade_count=4), predicted)
    return pooled
