"""Correcting a query's text."""

from dataclasses import dataclass

from django.db.models import Q, QuerySet

from annotation.formats import values
from annotation.formats.errors import format_count
from annotation.judging import slots
from annotation.lifecycle import derived
from annotation.models import Adjudication, HitKind, HitStatus, Judgment, Pair, Query, Study
from annotation.studies import require_unarchived
from annotation.text.snippets import make_snippet
from jobs.errors import InputError

WAS_SHOWN = ~Q(status=HitStatus.SKIPPED, uts_label=None)  # false for a skip that stored no label


@dataclass(frozen=True)
class QueryCorrection:
    earlier_judgments: int  # given for the text that was replaced
    reopened_judgments: int  # that no longer count
    rulings: int  # that still replace the labels of reopened pairs

    def describe(self) -> str:
        """Return the confirmation message, with a sentence for each non-zero count."""
        sentences = [
            ("The earlier text stays with {}.", self.earlier_judgments, "judgment"),
            ("Reopened its pairs: results leave out {}.", self.reopened_judgments, "judgment"),
            ("Review its {}: a ruling replaces new labels too.", self.rulings, "ruling"),
        ]
        details = [text.format(format_count(count, noun)) for text, count, noun in sentences if count]
        return " ".join(["The query is saved.", *details])


def find_query(study: Study, key: str) -> Query:
    """Return the study's query with the id `key`, or raise InputError."""
    if not (query := study.queries.filter(key=key).first()):
        raise InputError(f"Study {study.slug} has no query with the id {key!r}.")
    return query


def correct_query(query: Query, text: str, *, reopen: bool = False) -> QueryCorrection:
    """Replace the text of `query`. Its judgments keep the text that was shown, as `shown_query`.

    With `reopen`, every judgment that was given for another text is marked late, which frees its slot.
    """
    study, pairs = query.study, Pair.stored.filter(query=query)
    require_unarchived(study)
    if not (text := values.parse_text({"query": text}, "query")):
        raise InputError("A query's text cannot be empty.")
    judgments = Judgment.stored.filter(pair__in=pairs.values("pk"))
    snippets = generate_snippets(pairs, text)  # slow, so outside the transaction
    earlier_count = reopened_count = 0
    with study.lock_for_write():
        study.refresh_from_db()
        query.refresh_from_db(fields=["text"])
        if is_changed := text != query.text:
            # An unanswered HIT may be open in a browser with the old text, so it must not take an answer.
            judgments.filter(status=HitStatus.LEASED).delete()
            judgments.filter(shown_query=None).update(shown_query=query.text or None)
            judgments.filter(shown_query=text).update(shown_query=None)
            earlier_count = judgments.filter(shown_query__isnull=False).count()
            Query.stored.filter(pk=query.pk).update(text=text)
            store_snippets(snippets)
            derived.delete_scores_and_llm_labels(study, pairs)
        if reopen:
            outdated = judgments.filter(shown_query__isnull=False, kind=HitKind.STUDY, late=False)
            answered = outdated.exclude(status=HitStatus.SKIPPED)
            reopened_count = answered.update(late=True, holds_slot=False, lease_until=None)
            pairs.filter(pk__in=outdated.values("pair")).update(skips=0)
        slots.update_open_slots(study, pairs)
    if is_changed or reopened_count:
        derived.invalidate_results(study)
    ruling_count = Adjudication.objects.filter(pair__query=query).count() if reopened_count else 0
    return QueryCorrection(earlier_count, reopened_count, ruling_count)


def generate_snippets(pairs: QuerySet[Pair], query_text: str | None = None) -> dict[int, str]:
    """Return a generated snippet for each of `pairs` that has no search engine's, by primary key."""
    generated = pairs.filter(Q(snippet_made=True) | Q(snippet=""))
    rows = generated.values_list("pk", "query__text", "document__body")
    return {pk: body and make_snippet(query_text or text, body) for pk, text, body in rows.iterator(100)}


def store_snippets(snippets: dict[int, str]) -> None:
    """Store generated `snippets`, except on pairs that an assessor has open or has judged."""
    shown = Judgment.stored.filter(WAS_SHOWN, pair__in=snippets)
    for pair_id in snippets.keys() - set(shown.values_list("pair", flat=True)):
        Pair.stored.filter(pk=pair_id).update(snippet=snippets[pair_id], snippet_made=bool(snippets[pair_id]))
