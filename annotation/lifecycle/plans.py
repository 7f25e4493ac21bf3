"""A study's imports, and read-only plans of what undoing or removing something would delete."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import batched

from django.db.models import Count, Q, QuerySet

from annotation.formats.errors import format_count
from annotation.importers.changed_results import RESULT_CHANGE
from annotation.importers.transactions import SQL_BATCH_SIZE
from annotation.lifecycle.chunks import list_ids
from annotation.models import Adjudication, Check, Judgment, Label, LabelSet, Pair, Query, RowChange, Study
from annotation.models.runs import RankedList, Run
from jobs.errors import InputError

HAS_LABEL = Q(uts_label__isnull=False) | Q(utsb_label__isnull=False)
_COUNT_HEADINGS = {
    "queries": "Queries",
    "pairs": "Pairs",
    "judgments": "Judgments",
    "rulings": "Rulings",
    "checks": "Gold, practice and qualification questions",
    "reference_labels": "Labels in label sets",
    "runs": "Runs",
    "scores_in_other_runs": "Scores in imported runs",
    "changes_to_revert": "Changes to stored rows",
}


@dataclass(frozen=True)
class ImportRecord:
    """One batch, or all the batches that share a `Batch.group`."""

    source: str
    created_at: datetime
    batch_ids: list[int]

    @property
    def id(self) -> int:
        return self.batch_ids[0]


def list_imports(study: Study) -> list[ImportRecord]:
    """Return the study's published imports, newest first."""
    imports: dict[str | int, ImportRecord] = {}
    for batch in study.batches.filter(published=True).order_by("pk"):
        record = ImportRecord(batch.source, batch.created_at, [])
        imports.setdefault(batch.group or batch.pk, record).batch_ids.append(batch.pk)
    return list(reversed(imports.values()))


def find_import(study: Study, import_id: int | None = None) -> ImportRecord:
    """Return the import with `import_id`, or the newest one if it is None."""
    for record in list_imports(study):
        if import_id in (None, record.id):
            return record
    raise InputError(f"Study {study.slug} has no import {'to undo' if import_id is None else import_id}.")


@dataclass
class RemovalPlan:
    study: Study
    description: str  # an imperative phrase, such as "Remove query q1"
    pair_ids: Sequence[int] = ()
    run_ids: Sequence[int] = ()
    batch_ids: Sequence[int] = ()  # of the import to undo
    source: str = ""  # of that import; it may name an assessor, so `description` omits it
    query_id: int | None = None  # of a query to delete even if it has no pairs
    label_set_ids: Sequence[int] = ()  # of the sets to delete whole
    protects_imported_sets: bool = False  # whether deleting imported qrels needs confirmation too

    @cached_property
    def query_keys(self) -> dict[int, str]:
        """The key of each query that would be left without pairs, by primary key."""
        removed_ids = set(self.pair_ids)
        candidates = Query.stored.filter(Q(batch__in=self.batch_ids) | Q(pk=self.query_id))
        query_ids = set(candidates.values_list("pk", flat=True))
        # Undoing an import spares another import's queries, such as a query set's, and so their labels.
        for pair_ids in batched([] if self.batch_ids else self.pair_ids, SQL_BATCH_SIZE):
            query_ids.update(Pair.stored.filter(pk__in=pair_ids).values_list("query", flat=True))
        keys: dict[int, str] = {}
        for chunk in batched(query_ids, SQL_BATCH_SIZE):
            pairs = Pair.stored.filter(query__in=chunk).values_list("pk", "query")
            kept_ids = {query_id for pair_id, query_id in pairs if pair_id not in removed_ids}
            keys.update(Query.stored.filter(pk__in=set(chunk) - kept_ids).values_list("pk", "key"))
        return keys

    @cached_property
    def ruling_pair_ids(self) -> list[int]:
        """The pairs that stay, but whose ruling the import created and nobody has changed since."""
        changes = RowChange.objects.filter(batch__in=self.batch_ids, model_name="adjudication")
        imported = {change.key: change.new_values for change in changes if change.old_values is None}
        rulings = Adjudication.objects.filter(pair__study=self.study).values_list("pair", "utsb_label")
        pair_ids = {pair_id for pair_id, label in rulings if imported.get(pair_id) == {"utsb_label": label}}
        return sorted(pair_ids.difference(self.pair_ids))

    @cached_property
    def relabelled_pair_ids(self) -> list[int]:
        """The pairs that stay, but lose a judgment or a ruling that the import added."""
        judged_ids = Judgment.stored.filter(batch__in=self.batch_ids).values_list("pair", flat=True)
        return sorted({*judged_ids, *self.ruling_pair_ids}.difference(self.pair_ids))

    @cached_property
    def counts(self) -> dict[str, int]:
        """The number of rows of each kind to delete, and of the import's changes to revert."""
        counts = Counter(pairs=len(self.pair_ids), queries=len(self.query_keys))
        counts["runs"] = Run.objects.filter(pk__in=self.run_ids).values("name").distinct().count()
        imported = Judgment.stored.filter(HAS_LABEL, batch__in=self.batch_ids)
        labels_by_member = Counter(dict(imported.values_list("member").annotate(Count("pk"))))
        counts["rulings"] = len(self.ruling_pair_ids)
        for pair_ids in batched(self.pair_ids, SQL_BATCH_SIZE):
            labels = Judgment.stored.filter(HAS_LABEL, pair__in=pair_ids).exclude(batch__in=self.batch_ids)
            labels_by_member.update(labels.values_list("member", flat=True))
            counts["rulings"] += Adjudication.objects.filter(pair__in=pair_ids).count()
            counts["checks"] += Check.objects.filter(pair__in=pair_ids).count()
        counts["judgments"], counts["assessors"] = labels_by_member.total(), len(labels_by_member)
        counts["reference_labels"] = sum(self._set_label_counts.values())
        other_runs = self.study.runs.filter(view="").exclude(pk__in=self.run_ids)
        for keys in batched(self.query_keys.values(), SQL_BATCH_SIZE):
            ranked_lists = RankedList.objects.filter(run__in=other_runs, query_key__in=keys)
            counts["scores_in_other_runs"] += sum(ranked_lists.values_list("size", flat=True))
        changes = RowChange.objects.filter(batch__in=self.batch_ids)
        uncounted = ["labelset", "adjudication", RESULT_CHANGE]
        counts["changes_to_revert"] = changes.exclude(model_name__in=uncounted).count()
        return {name: counts[name] for name in [*_COUNT_HEADINGS, "assessors"]}

    @property
    def label_count(self) -> int:
        """The number of labels whose deletion needs confirmation and an export."""
        return self.counts["judgments"] + self.counts["rulings"] + sum(self._protected_counts.values())

    @cached_property
    def _set_label_counts(self) -> dict[LabelSet, int]:
        """The number of labels to delete from each set that loses any."""
        counts = {
            label_set: sum(labels.count() for labels in self.select_set_labels(label_set))
            for label_set in self.study.label_sets.order_by("pk")
        }
        return {label_set: count for label_set, count in counts.items() if count}

    @property
    def _protected_counts(self) -> dict[LabelSet, int]:
        """The part of `_set_label_counts` to confirm. No file elsewhere holds what `judge` has stored."""
        counts = self._set_label_counts.items()
        return {
            label_set: count
            for label_set, count in counts
            if label_set.details or self.protects_imported_sets
        }

    def select_set_labels(self, label_set: LabelSet) -> Iterator[QuerySet[Label]]:
        """Yield the labels to delete from `label_set`, as disjoint query sets."""
        labels = label_set.labels.all()
        if label_set.pk in self.label_set_ids:
            yield labels
            return
        yield labels.filter(batch__in=self.batch_ids)
        for keys in batched(self.query_keys.values(), SQL_BATCH_SIZE):
            yield labels.filter(query_key__in=keys).exclude(batch__in=self.batch_ids)

    def describe_labels(self) -> str:
        """Return a phrase such as "3 judgments by 2 assessors and 1 ruling"."""
        judgment_count, ruling_count = self.counts["judgments"], self.counts["rulings"]
        assessors = format_count(self.counts["assessors"], "assessor")
        parts = [f"{format_count(judgment_count, 'judgment')} by {assessors}"] if judgment_count else []
        parts += [format_count(ruling_count, "ruling")] if ruling_count else []
        for label_set, label_count in self._protected_counts.items():
            parts.append(f"{format_count(label_count, 'label')} of the set {label_set.title}")
        return " and ".join(parts)

    def require_confirmation(self, typed_name: str) -> None:
        """Raise unless `typed_name` is the study's slug, or is empty and no label would be deleted."""
        if typed_name != self.study.slug and self.label_count:
            advice = f"Confirm it with the study's name, {self.study.slug}."
            raise InputError(f"This would delete {self.describe_labels()}. {advice}")
        if typed_name not in ("", self.study.slug):
            raise InputError(f"The study's name is {self.study.slug}, not {typed_name!r}.")


def plan_removal(study: Study, kind: str, target_id: int) -> RemovalPlan:
    """Plan the removal of the row with the primary key `target_id`. `kind` is a key of `PLANNERS`."""
    return PLANNERS[kind](study, target_id)


def _plan_import(study: Study, import_id: int) -> RemovalPlan:
    record = find_import(study, import_id)
    batch_ids = record.batch_ids
    _require_no_later_replacement(study, batch_ids)
    pair_ids = list_ids(Pair.stored.filter(batch__in=batch_ids))
    runs = study.runs.filter(view="").values_list("pk", "details")
    run_ids = [pk for pk, details in runs if details.get("batch") in batch_ids]
    return RemovalPlan(study, f"Undo import {record.id}", pair_ids, run_ids, batch_ids, record.source)


def _require_no_later_replacement(study: Study, batch_ids: list[int]) -> None:
    """Raise if a later import must be undone first, because all the labels of a set share one scale."""
    later_batches = study.batches.filter(pk__gt=max(batch_ids))
    for label_set in study.label_sets.all():
        replacements = RowChange.objects.filter(batch__study=study, model_name="labelset", key=label_set.pk)
        labels = label_set.labels.all()
        has_replaced = replacements.filter(batch__in=batch_ids).exists()
        blocking_ids: set[int] = set()
        if has_replaced or labels.filter(batch__in=batch_ids).exists():
            blocking_ids.update(replacements.filter(batch__in=later_batches).values_list("batch", flat=True))
        if has_replaced:
            blocking_ids.update(labels.filter(batch__in=later_batches).values_list("batch", flat=True))
        if blocking := later_batches.filter(pk__in=blocking_ids).order_by("pk").last():
            raise InputError(
                f"Import {blocking.pk} ({blocking.source}) has changed the {label_set.name} labels since. "
                "Undo it first."
            )


def _plan_query(study: Study, query_id: int) -> RemovalPlan:
    if not (query := study.queries.filter(pk=query_id).first()):
        raise InputError("That query is no longer in the study.")
    return RemovalPlan(study, f"Remove query {query.key}", list_ids(query.pairs.all()), query_id=query.pk)


def _plan_pair(study: Study, pair_id: int) -> RemovalPlan:
    if not (keys := study.pairs.filter(pk=pair_id).values_list("document__key", "query__key").first()):
        raise InputError("That pair is no longer in the study.")
    return RemovalPlan(study, "Remove document {} from query {}".format(*keys), [pair_id])


def get_removable_runs(study: Study) -> QuerySet[Run]:
    """Return the runs that are published, replaced or partly removed, but none that is being scored."""
    return study.runs.filter(Q(published=True) | Q(fingerprint=""))


def _plan_run(study: Study, run_id: int) -> RemovalPlan:
    """Plan the removal of a run. A ranker's runs for both views share a name, and are removed together."""
    runs = get_removable_runs(study)
    if not (run := runs.filter(pk=run_id).first()):
        raise InputError("That run is no longer in the study.")
    same_name = runs.filter(~Q(view="") if run.view else Q(view=""), name=run.name)
    return RemovalPlan(study, f"Remove run {run.name}", run_ids=list_ids(same_name))


def _plan_study(study: Study, study_id: int) -> RemovalPlan:
    run_ids = list_ids(study.runs.filter(published=True))
    return RemovalPlan(
        study,
        f"Delete study {study.slug}",
        list_ids(study.pairs.all()),
        run_ids,
        label_set_ids=list_ids(study.label_sets.all()),
    )


def _plan_label_set(study: Study, set_id: int) -> RemovalPlan:
    if not (label_set := study.label_sets.filter(pk=set_id).first()):
        raise InputError("That label set is no longer in the study.")
    description = f"Delete label set {label_set.title}"
    return RemovalPlan(study, description, label_set_ids=[set_id], protects_imported_sets=True)


PLANNERS: dict[str, Callable[[Study, int], RemovalPlan]] = {
    "import": _plan_import,
    "query": _plan_query,
    "pair": _plan_pair,
    "run": _plan_run,
    "labels": _plan_label_set,
    "study": _plan_study,
}


def describe_counts(counts: dict[str, int]) -> list[tuple[str, int]]:
    """Return the heading and value of each non-zero entry of `RemovalPlan.counts`."""
    return [(heading, counts[name]) for name, heading in _COUNT_HEADINGS.items() if counts.get(name)]
