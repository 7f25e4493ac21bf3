"""A study's labels as data for training."""

from collections.abc import Mapping

from annotation.aggregation import aggregate_labels
from annotation.label_sets.loading import (
    PairKey,
    find_fallback_set,
    load_labels,
    select_counted_judgments,
    select_rulings,
)
from annotation.models import Study
from jobs.errors import InputError
from ranking.data.study_pairs import get_ranked_pairs, iter_chunks
from ranking.data.topics import Candidate, LabelledTopic

Gains = dict[str, float]  # by the pair's primary key, as JSON holds it


def compute_study_gains(study: Study, label: str) -> Gains:
    """Return each pair's label over the top grade. Pairs without a body would bias one view, so have none.

    The labels are the study's own or, while it has none, those of one imported set; never a mix.
    """
    if label_set := find_fallback_set(study, label):
        labels: Mapping[PairKey, float] = load_labels(study, [label_set.name], view=label).grades
    else:
        key_fields = "pair__query__key", "pair__document__key"
        judgments = select_counted_judgments(study, label).values_list(*key_fields, f"{label}_label")
        rulings = select_rulings(study, label).values_list(*key_fields, "utsb_label")
        labels = aggregate_labels(*(((row[:2], row[2]) for row in rows) for rows in (judgments, rulings)))
    top_grade = (label_set or study).top_grade
    pairs = (
        get_ranked_pairs(study).exclude(document__digest="").values_list("pk", "query__key", "document__key")
    )
    gains = {str(pk): labels[query, doc] / top_grade for pk, query, doc in pairs if (query, doc) in labels}
    if not gains:
        raise InputError(f"No pair of {study.slug} has both a body and a {label.upper()} label.")
    return gains


def build_study_topics(study: Study, view: str, gains: Gains) -> list[LabelledTopic]:
    """Return the pairs in `gains` as topics, with their texts in `view`."""
    topics: dict[str, LabelledTopic] = {}
    texts: dict[str, str] = {}  # so that equal texts share one string
    for chunk in iter_chunks(get_ranked_pairs(study), 500):
        for pair in chunk:
            if (gain := gains.get(str(pair.pk))) is not None:
                topic = topics.setdefault(pair.query_key, LabelledTopic(pair.query_key, pair.query))
                text = pair.build_text(view)
                topic.candidates.append(Candidate(pair.doc_key, texts.setdefault(text, text), gain))
    return list(topics.values())


def describe_labels(study: Study, label: str) -> str:
    """Return a phrase such as "the simulated UTSB labels of eggs"."""
    if label_set := find_fallback_set(study, label):
        return f"the label set {label_set.title} of {study.slug}"
    simulated = study.members.filter(simulated=True).exists()
    return f"the {'simulated ' * simulated}{label.upper()} labels of {study.slug}"
