"""Reranks labelled topics, and measures the result query by query."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from analysis.stats.measures import MEASURES
from annotation.formats import trec
from jobs.progress import Progress, ignore_progress
from ranking.data.topics import Candidate, LabelledTopic
from ranking.scoring import Ranker

Ranked = dict[str, list[tuple[Candidate, float]]]  # for each query's id, candidates and scores, best first


def iter_pairs(topics: Iterable[LabelledTopic]) -> Iterator[tuple[str, str]]:
    """Yield the (query, text) pair of every candidate."""
    return ((topic.query, candidate.text) for topic in topics for candidate in topic.candidates)


def rerank_topics(
    ranker: Ranker,
    topics: Sequence[LabelledTopic],
    progress: Progress = ignore_progress,
    stage: str = "Scoring",
) -> Ranked:
    """Score and sort the candidates of each topic."""
    total, logits = sum(len(topic.candidates) for topic in topics), []
    for scored in ranker.stream(iter_pairs(topics)):
        logits.append(scored.logit)
        progress(stage, len(logits), total)
    return sort_candidates(topics, logits)


def sort_candidates(topics: Iterable[LabelledTopic], scores: Iterable[float]) -> Ranked:
    """Sort by `scores`, which are in the order of `iter_pairs`. Ties go to the later id, as in trec_eval."""
    remaining_scores = iter(scores)
    return {
        topic.id: sorted(
            zip(topic.candidates, islice(remaining_scores, len(topic.candidates)), strict=True),
            key=lambda scored: (scored[1], scored[0].id),
            reverse=True,
        )
        for topic in topics
    }


def measure_queries(measure: str, topics: Iterable[LabelledTopic], ranked: Ranked) -> dict[str, float]:
    """Return `measure` for each topic that has distinct labels."""
    return {
        topic.id: MEASURES[measure](
            [candidate.label for candidate, _ in ranked[topic.id]],
            [candidate.label for candidate in topic.judged],
        )
        for topic in topics
        if topic.has_distinct_labels
    }


def write_run(path: Path, ranked: Ranked, name: str) -> None:
    """Write `ranked` as a TREC run."""
    ids = {query: [(candidate.id, score) for candidate, score in ranked[query]] for query in ranked}
    trec.write_run(path, ids, name)


def write_qrels(path: Path, topics: Iterable[LabelledTopic]) -> None:
    """Write the labels of the topics that `measure_queries` counts."""
    with path.open("wb") as file:
        for topic in topics:
            for candidate in topic.judged if topic.has_distinct_labels else []:
                file.write(trec.format_line(topic.id, 0, candidate.id, f"{candidate.label:g}"))
