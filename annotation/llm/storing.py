"""Storing a run's answers, judgments and labels in short transactions."""

from collections.abc import Sequence
from dataclasses import asdict

from django.utils import timezone

from annotation.importers.transactions import open_short_transaction
from annotation.judging.answers import normalise_highlights
from annotation.label_sets.storing import add_labels
from annotation.llm.answers import Answer, locate_quotes, resolve_benefit
from annotation.llm.config import JudgeConfig, JudgeRecord
from annotation.llm.pairs import load_input_digests
from annotation.llm.results import AnswerBatch, PairOutcome
from annotation.models import LabelSet, Pair, Study, View
from annotation.models.llm import LlmAnswer, LlmJudgment, delete_llm_judgments
from annotation.text.tokens import compute_body_digest
from jobs.errors import InputError


def find_answer(study: Study, digest: str) -> Answer | None:
    """Return the study's stored answer to the request with `digest`, or None."""
    for fields in LlmAnswer.objects.filter(study=study, digest=digest).values_list("answer", flat=True):
        return Answer(**fields)
    return None


def store_answers(study: Study, label_set: LabelSet | None, batch: AnswerBatch) -> None:
    """Store the batch's answers, and add its usage to `label_set`. A cancelled job may still do this."""
    if not batch.usage.requests:
        return
    answers = [
        LlmAnswer(study=study, digest=key, answer=asdict(value)) for key, value in batch.answers.items()
    ]
    with open_short_transaction(), study.lock_for_write(changes_results=False):
        if not Study.objects.filter(pk=study.pk).exists():
            raise InputError(f"Study {study.slug} has been deleted.")
        LlmAnswer.objects.bulk_create(answers, ignore_conflicts=True)
        row = LabelSet.stored.filter(pk=label_set.pk if label_set else 0)
        for details in row.values_list("details", flat=True):
            record = JudgeRecord.from_json(details)
            record.usage += batch.usage
            record.rejected_parameters = sorted(batch.rejected_parameters.union(record.rejected_parameters))
            row.update(details=record.to_json())


def build_judgment(config: JudgeConfig, outcome: PairOutcome) -> LlmJudgment:
    """Return the unsaved judgment of `outcome`. A failure has no label, even if its first turn had one."""
    pair = outcome.pair
    judgment = LlmJudgment(
        pair_id=pair.pair_id, input_digest=pair.digest, judged_at=timezone.now(), error=outcome.error
    )
    if outcome.error:
        return judgment
    first_answer, answer = outcome.answers[0], outcome.answers[-1]
    ranges, unmatched_quotes = locate_quotes(answer.quotes, pair.body[: config.max_page_chars])
    judgment.utsb_label, judgment.explanation = answer.label, answer.explanation
    judgment.highlights = normalise_highlights(ranges, pair.body) or None
    judgment.unmatched_quote_count = len(unmatched_quotes)
    judgment.body_digest = compute_body_digest(pair.body)
    judgment.truncated_at = config.max_page_chars if len(pair.body) > config.max_page_chars else None
    if not config.is_one_step:
        judgment.uts_label, judgment.uts_explanation = first_answer.label, first_answer.explanation
        judgment.benefit = resolve_benefit(first_answer.label, answer)
    return judgment


def store_outcomes(label_set: LabelSet, config: JudgeConfig, outcomes: Sequence[PairOutcome]) -> None:
    """Replace the judgments and labels of these pairs, except any that changed after they were sent."""
    if not outcomes:
        return
    study = label_set.study
    judgments = [build_judgment(config, outcome) for outcome in outcomes]
    with open_short_transaction(), study.lock_for_write():
        details = LabelSet.stored.filter(pk=label_set.pk).values_list("details", flat=True).first()
        if not details or JudgeRecord.from_json(details).config != config:
            raise InputError(f"The label set {label_set.name} has been deleted or replaced.")
        digests = load_input_digests(study, [judgment.pair_id for judgment in judgments])
        judgments = [row for row in judgments if digests.get(row.pair_id) == row.input_digest]
        pairs = Pair.stored.filter(pk__in=digests)
        keys = {pk: (query, doc) for pk, query, doc in pairs.values_list("pk", "query__key", "document__key")}
        delete_llm_judgments(pairs, label_set=label_set)
        for judgment in judgments:
            judgment.label_set = label_set
        LlmJudgment.objects.bulk_create(judgments)
        for view in View.values:
            labels = {keys[row.pair_id]: getattr(row, f"{view}_label") for row in judgments}
            add_labels(label_set, {key: label for key, label in labels.items() if label is not None}, view)
