"""Compare parsed pairs with a study's stored rows, and validate the differences."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import batched
from typing import Any

from django.db import models
from django.db.models import Q

from annotation.formats.columns import QUERY_FEATURES
from annotation.formats.errors import ErrorCollector
from annotation.formats.result_fields import find_field_name, merge_field_names
from annotation.importers.changed_results import CHANGE_POLICIES, KEEP, REJUDGE
from annotation.importers.pair_keys import PairKey
from annotation.importers.pair_rows import ParsedEntry, ParsedPairs, format_key, get_column_name
from annotation.importers.staging import StagedImport
from annotation.importers.transactions import SQL_BATCH_SIZE
from annotation.judging.slots import match_already_judged
from annotation.models import Document, HitStatus, Judgment, Pair, Query, Study
from annotation.text.snippets import make_snippet
from jobs.errors import InputError

_DISPLAYED_FIELDS = ("text", "description", "url", "digest", "title", "snippet", "fields", "image")
_PAIR_FIELDS = ("title", "snippet", "snippet_made", "rank", "check_only", "fields", "image", "picture")
_CHANGE_HINT = "--if-changed keep to keep its labels, or --if-changed rejudge to have it judged again."
_JUDGMENT_LOOKUPS = {Query: "pair__query", Document: "pair__document", Pair: "pair"}


@dataclass(slots=True)
class PendingUpdate:
    model: type[models.Model]
    key: Any
    entry: ParsedEntry
    fields: dict[str, Any]
    overwrites: bool  # replaces a displayed value, rather than filling a blank
    columns: list[str]  # the names of the displayed values that change


class PairDiff:
    """The constructor gives each entry the fields that will be stored, and its `pk` if it exists.

    `if_changed` is one of `CHANGE_POLICIES`, or "" to refuse in an import that has no such option.
    """

    def __init__(self, study: Study, parsed: ParsedPairs, if_changed: str = "") -> None:
        if if_changed not in ("", *CHANGE_POLICIES):
            raise InputError(f"--if-changed must be one of {', '.join(CHANGE_POLICIES)}; got {if_changed!r}.")
        self._study, self._parsed, self._if_changed = study, parsed, if_changed
        self.field_names = merge_field_names(study.result_fields, parsed.field_names)
        self._adopt_stored_field_names()
        self.changes: list[PendingUpdate] = []
        if study.pk:
            self._compare_all(Query, parsed.queries, "text", "description", *QUERY_FEATURES)
            self._compare_all(Document, parsed.documents, "url", "digest")
            self._compare_pairs()
            self._drop_late_pictures()
        self._check_queries()
        self.judged_pair_ids = self.check_frozen(self.changes)

    def fill_pair_fields(self, key: PairKey, fields: dict[str, Any]) -> dict[str, Any]:
        """Return `fields`, with the page title and a generated snippet where they are blank."""
        if not fields.get("title") and (title := self._parsed.page_titles.get(key[1])):
            fields = fields | {"title": title}
        if not fields.get("snippet") and (body := self.load_body(key[1])):
            query = self._parsed.queries[key[0]].fields.get("text", "")
            fields = fields | {"snippet": make_snippet(query, body), "snippet_made": True}
        return fields

    def load_body(self, key: str) -> str:
        """Return a document's body from the input, or else from the database."""
        document = self._parsed.documents[key]
        body = self._parsed.load_page(key)["body"]
        if body or not (document.pk and document.fields.get("digest")):
            return body
        return Document.stored.values_list("body", flat=True).get(pk=document.pk)

    def check_frozen(self, changes: Iterable[PendingUpdate]) -> set[int]:
        """Return the ids of the judged or leased pairs whose result changes, if `if_changed` allows that.

        Raise InputError for any other change to what assessors saw. Imported labels allow filling blanks.
        """
        pair_ids: set[int] = set()
        errors = ErrorCollector()
        reported_locations = set()
        displayed = [change for change in changes if change.columns]
        for change, state, shown_pair_ids in self._find_frozen(displayed):
            if change.model is not Query and self._if_changed in (KEEP, REJUDGE):
                pair_ids |= shown_pair_ids
            elif change.entry.location not in reported_locations:
                reported_locations.add(change.entry.location)
                columns = " and ".join(change.columns)
                subject = f"{change.model._meta.model_name} {format_key(change.key)}"
                hint = " An admin can correct a judged query." if "text" in change.fields else ""
                if change.model is not Query:
                    hint = f" {'Give' if self._if_changed else 'Use import_pairs with'} {_CHANGE_HINT}"
                errors.add(change.entry.location, f"{subject} {state}, so its {columns} cannot change.{hint}")
        errors.raise_if_any()
        if self._if_changed == REJUDGE:
            pair_ids |= self.find_closed_pairs(displayed)
        return pair_ids

    def find_closed_pairs(self, changes: list[PendingUpdate]) -> set[int]:
        """Return the ids of the pairs that a label set closes and whose result `changes` overwrite."""
        pair_ids: set[int] = set()
        for model, lookup in [(Document, "document__in"), (Pair, "pk__in")]:
            ids = [change.entry.pk for change in changes if change.model is model and change.overwrites]
            for chunk in batched(ids, SQL_BATCH_SIZE):
                pairs = Pair.stored.filter(match_already_judged(self._study), **{lookup: chunk})
                pair_ids.update(pairs.values_list("pk", flat=True))
        return pair_ids

    def record_changes(self, staging: StagedImport) -> None:
        """Save the stored values that `self.changes` will replace."""
        for model in _JUDGMENT_LOOKUPS:
            # A page is compared by its digest, so its new text need not be stored twice.
            new_values = {
                change.entry.pk: change.fields
                | ({"body": None, "snapshot": None} if "digest" in change.fields else {})
                for change in self.changes
                if change.model is model
            }
            staging.record_changes(model, new_values)

    def _find_frozen(self, changes: list[PendingUpdate]) -> Iterator[tuple[PendingUpdate, str, set[int]]]:
        """Yield each change to a row that assessors were shown, with its state and the pairs shown."""
        shown = Judgment.objects.exclude(Q(status=HitStatus.SKIPPED, uts_label=None))
        for model, lookup in _JUDGMENT_LOOKUPS.items():
            for chunk in batched((change for change in changes if change.model is model), SQL_BATCH_SIZE):
                judgments = shown.filter(**{f"{lookup}__in": [change.entry.pk for change in chunk]})
                rows = list(judgments.values_list(lookup, "batch", "status", "pair_id"))
                judged_on_site = {pk for pk, batch, _, _ in rows if batch is None}
                labelled = {pk for pk, _, status, _ in rows if status != HitStatus.LEASED}
                pair_ids = defaultdict(set)
                for pk, _, _, pair_id in rows:
                    pair_ids[pk].add(pair_id)
                for change in chunk:
                    is_labelled = change.entry.pk in labelled
                    if change.entry.pk in judged_on_site or (change.overwrites and is_labelled):
                        state = "has been judged" if is_labelled else "is with an assessor"
                        yield change, state, pair_ids[change.entry.pk]

    def _adopt_stored_field_names(self) -> None:
        """Spell the parsed fields as the study does, and refuse to show one that assessors were not shown."""
        names = {name: find_field_name(name, self.field_names) for name in self._parsed.field_names}
        if any(name != stored_name for name, stored_name in names.items()):
            for entry in self._parsed.pairs.values():
                if fields := entry.fields.get("fields"):
                    entry.fields["fields"] = {names[name]: value for name, value in fields.items()}
        judgments = Judgment.stored.filter(study=self._study.pk or 0, batch=None)
        for name in self.field_names[len(self._study.result_fields) :]:
            if judgments.filter(pair__fields__has_key=name).exists():
                raise InputError(
                    f"Assessors judged results with the field {name!r} hidden, so it must stay hidden."
                )

    def _drop_late_pictures(self) -> None:
        """Discard a picture that could not be fetched before, if its pair has been shown without it."""
        late = [change for change in self.changes if "picture" in change.fields and not change.columns]
        for change, _, _ in self._find_frozen(late):
            del change.fields["picture"]
        self.changes = [change for change in self.changes if change.fields]

    def _compare_all(
        self, model: type[Query | Document], entries: dict[str, ParsedEntry], *fields: str
    ) -> None:
        for keys in batched(entries, SQL_BATCH_SIZE):
            for stored in model.stored.filter(study=self._study, key__in=keys).values("pk", "key", *fields):
                key = stored.pop("key")
                self._compare(model, key, entries[key], stored)

    def _compare(
        self, model: type[models.Model], key: Any, entry: ParsedEntry, stored: dict[str, Any]
    ) -> None:
        entry.pk = stored.pop("pk")
        fields = {name: value for name, value in entry.fields.items() if stored[name] != value}
        if fields:
            old_values = _list_replaced_values(stored, fields)
            overwrites = any(value for _, value in old_values)
            self.changes.append(
                PendingUpdate(model, key, entry, fields, overwrites, [name for name, _ in old_values])
            )
        entry.fields = stored | entry.fields

    def _compare_pairs(self) -> None:
        """Compare the pairs in the input, and the stored pairs whose query text or body changes."""
        parsed = self._parsed
        queries = {change.key: change.entry for change in self.changes if "text" in change.fields}
        documents = {change.key: change.entry for change in self.changes if "digest" in change.fields}
        for key, stored in self._load_pairs(query=queries.values(), document=parsed.documents.values()):
            cause = documents.get(key[1]) or queries.get(key[0])
            if not (entry := parsed.pairs.get(key)):
                if not cause:
                    continue
                entry = parsed.pairs[key] = ParsedEntry(cause.location, {})
            query = {"text": stored.pop("query__text")}, stored.pop("query")
            document = {"digest": stored.pop("document__digest")}, stored.pop("document")
            if entry.pk:
                continue
            parsed.queries.setdefault(key[0], ParsedEntry(entry.location, *query))
            parsed.documents.setdefault(key[1], ParsedEntry(entry.location, *document))
            retained = {name: stored[name] for name in _PAIR_FIELDS}
            if cause and stored["snippet_made"]:
                retained["snippet"] = ""
            if entry.fields.get("snippet") == stored["snippet"]:
                entry.fields["snippet_made"] = stored["snippet_made"]
            if stored["fields"]:
                entry.fields["fields"] = stored["fields"] | entry.fields.get("fields", {})
            if entry.fields.get("image", stored["image"]) != stored["image"]:
                retained["picture"] = ""
            if not stored["check_only"]:
                entry.fields["check_only"] = False
            entry.fields = self.fill_pair_fields(key, retained | entry.fields)
            self._compare(Pair, key, entry, stored)

    def _load_pairs(self, **owners: Iterable[ParsedEntry]) -> Iterator[tuple[PairKey, dict[str, Any]]]:
        columns = ["pk", "query", "query__key", "query__text"]
        columns += ["document", "document__key", "document__digest", *_PAIR_FIELDS]
        stored_ids = {owner: [entry.pk for entry in entries if entry.pk] for owner, entries in owners.items()}
        for owner, ids in stored_ids.items():
            for chunk in batched(ids, SQL_BATCH_SIZE):
                for row in Pair.stored.filter(**{f"{owner}__in": chunk}).values(*columns):
                    yield (row.pop("query__key"), row.pop("document__key")), row

    def _check_queries(self) -> None:
        """Require query text for each pair to judge. A pair with only imported labels needs none."""
        parsed, errors = self._parsed, ErrorCollector()
        for (query, document), pair in parsed.pairs.items():
            if parsed.has_content(
                (query, document), is_one_step=self._study.is_one_step
            ) and not parsed.queries[query].fields.get("text"):
                errors.add(pair.location, f"query {format_key(query)} has no text, which assessors need.")
        errors.raise_if_any()


def _list_replaced_values(stored: dict[str, Any], changed: dict[str, Any]) -> list[tuple[str, Any]]:
    """Return the user-facing name and the stored value of each displayed value in `changed`."""
    names = [name for name in _DISPLAYED_FIELDS if name in changed and name != "fields"]
    old_fields, new_fields = stored.get("fields") or {}, changed.get("fields", {})
    return [(get_column_name(name), stored[name]) for name in names] + [
        (name, old_fields.get(name)) for name, value in new_fields.items() if old_fields.get(name) != value
    ]
