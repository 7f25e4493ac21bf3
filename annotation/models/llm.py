"""An LLM's judgments, and the answers that have been paid for."""

from typing import Any

from django.db import models
from django.db.models import Q

from annotation.models.content import Pair
from annotation.models.judgments import Benefit
from annotation.models.labels import Label, LabelSet
from annotation.models.studies import Study


class LlmJudgment(models.Model):
    """A model's work on one pair: its labels, which are also rows of the set, or else an error."""

    label_set = models.ForeignKey(LabelSet, models.CASCADE, related_name="llm_judgments", db_index=False)
    pair = models.ForeignKey(Pair, models.CASCADE, related_name="llm_judgments")
    input_digest = models.CharField(max_length=64)  # of the query, result and body that were sent
    body_digest = models.CharField(max_length=32, blank=True)  # of the body that `highlights` refer to
    uts_label = models.PositiveSmallIntegerField(null=True)  # None in a one-step study
    utsb_label = models.PositiveSmallIntegerField(null=True)
    benefit = models.CharField(max_length=10, choices=Benefit, blank=True)  # empty if not validly stated
    highlights = models.JSONField(null=True)  # sorted, disjoint [start, end) code points; None for none
    unmatched_quote_count = models.PositiveIntegerField(default=0)  # quotes that are not in the body
    truncated_at = models.PositiveIntegerField(null=True)  # the code points sent; None for the whole body
    judged_at = models.DateTimeField()
    error = models.TextField(blank=True)
    uts_explanation = models.TextField(blank=True)
    explanation = models.TextField(blank=True)  # of the UTSB label

    class Meta:
        constraints = [
            models.UniqueConstraint(name="one_llm_judgment_per_pair", fields=["label_set", "pair"]),
            models.CheckConstraint(
                name="llm_judgment_has_label_or_error",
                condition=Q(error="", utsb_label__isnull=False)
                | Q(error__gt="", uts_label__isnull=True, utsb_label__isnull=True),
            ),
        ]

    @property
    def is_outdated(self) -> bool:
        """Whether the pair's body was added or replaced after the model gave these labels."""
        return not self.error and self.body_digest != self.pair.document.digest

    def get_highlights(self, body_digest: str) -> list[list[int]]:
        """Return the highlights, or none if they refer to another body than the one with `body_digest`."""
        return (self.highlights or []) if body_digest == self.body_digest else []

    def to_json(self, body: str, body_digest: str) -> dict[str, Any]:
        """Return the answers, with each of `get_highlights` as the text of `body` that it covers."""
        names = [
            "uts_label",
            "utsb_label",
            "benefit",
            "uts_explanation",
            "explanation",
            "truncated_at",
            "error",
        ]
        quotes = [body[start:end] for start, end in self.get_highlights(body_digest)]
        fields = {name: getattr(self, name) for name in names}
        return fields | {"quotes": quotes, "unmatched_quotes": self.unmatched_quote_count}


class LlmAnswer(models.Model):
    """The valid answer to one request. It outlives label sets and pairs, so that none is paid for twice."""

    study = models.ForeignKey(Study, models.CASCADE, related_name="+", db_index=False)
    digest = models.CharField(max_length=64)  # of the endpoint, model, temperature and messages
    answer = models.JSONField()

    class Meta:
        constraints = [models.UniqueConstraint(name="one_llm_answer_per_request", fields=["study", "digest"])]


def delete_llm_judgments(pairs: models.QuerySet[Pair], label_set: LabelSet | None = None) -> None:
    """Delete the LLM judgments of `pairs` with their labels, in `label_set` or else in every set."""
    judgments = LlmJudgment.objects.filter(Q(label_set=label_set) if label_set else Q())
    judgments = judgments.filter(pair__in=pairs.values("pk"))
    doc_keys: dict[tuple[int, str], list[str]] = {}
    rows = judgments.values_list("label_set", "pair__query__key", "pair__document__key")
    for label_set_id, query_key, doc_key in rows:
        doc_keys.setdefault((label_set_id, query_key), []).append(doc_key)
    for (label_set_id, query_key), keys in doc_keys.items():
        Label.stored.filter(label_set=label_set_id, query_key=query_key, doc_key__in=keys).delete()
    if doc_keys:
        judgments.delete()
