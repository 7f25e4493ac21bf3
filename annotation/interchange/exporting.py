"""Write a study's queries and labels for Quepid, the Workbench or `_rank_eval`."""

import csv
import io
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import batched, chain, groupby
from operator import itemgetter
from typing import Any

from django.db.models import Q, QuerySet

from annotation.formats.errors import format_count, format_list, quote_value
from annotation.label_sets.loading import load_labels, select_counted_judgments
from annotation.models import HitKind, HitStatus, Judgment, Run, Study, View
from jobs.errors import InputError
lazy from annotation.importers.pair_keys import load_query_texts
lazy from annotation.interchange.quepid import EMAIL_SUFFIX
lazy from annotation.sampling import waves
lazy from annotation.search.engines.mapping import FieldMapping
lazy from annotation.search.engines.results import list_engine_runs
lazy from annotation.search.engines.templates import RequestTemplate

_BATCH_SIZE = 200
_MAX_NAME_LENGTH, _MAX_DESCRIPTION_LENGTH = 50, 250  # the Workbench's limits
_RANK_EVAL_OMITTED_KEYS = ("aggs", "aggregations", "suggest", "highlight", "explain", "profile", "size")
_QUEPID_FORMULA_PREFIXES = ("=", "+", "-", "@")


def list_rank_eval_runs(study: Study) -> QuerySet[Run]:
    """Return the runs whose template suits `_rank_eval`, newest first."""
    return list_engine_runs(study).filter(details__engine__in=["opensearch", "elasticsearch"])


@dataclass
class ToolExport:
    """Each `stream_` method raises any InputError before it returns, and appends to `notes`."""

    study: Study
    labels: Sequence[str] = ()
    aggregate: str = ""
    run: str = ""
    identities: bool = False
    notes: list[str] = field(default_factory=list)
    is_model_labelled: bool = False

    def stream_quepid_ratings(self) -> Iterator[bytes]:
        """Return a case's ratings: one aggregated label for each pair."""
        _, grades = self._load_grades_by_text()
        rows = ((query, doc, grade) for query, by_doc in grades.items() for doc, grade in by_doc.items())
        return _stream_quepid_csv(["query", "docid", "rating"], rows)

    def stream_quepid_judgements(self) -> Iterator[bytes]:
        """Return a column of labels for each assessor."""
        judgments = select_counted_judgments(self.study, View.UTSB)
        texts = self._load_unique_texts(judgments.values_list("pair__query__key", flat=True).distinct())
        members = self.study.members.filter(pk__in=judgments.values("member")).order_by("pk")
        judges = {member.pk: (self.identities and member.name) or member.pseudonym for member in members}
        if len(set(judges.values())) < len(judges):
            judges = {member.pk: f"{member.name} ({member.pseudonym})" for member in members}
        columns = "pair__query__key", "pair__document__key", "member", "utsb_label"
        labels = list(
            judgments.filter(member__in=judges).order_by("pair__query", "pair").values_list(*columns)
        )
        rows = (
            (texts[query], doc, *map(dict(row[2:] for row in group).get, judges))
            for (query, doc), group in groupby(labels, itemgetter(0, 1))
            if query in texts
        )
        return _stream_quepid_csv(["query", "docid", *judges.values()], rows)

    def stream_quepid_book(self) -> Iterator[bytes]:
        """Return a book: each pair with its text and its assessors' judgments."""
        pairs = self.study.pairs.filter(check_only=False)
        texts = self._load_unique_texts(pairs.values_list("query__key", flat=True).distinct())
        pair_ids = list(pairs.exclude(query__text="").order_by("query", "pk").values_list("pk", flat=True))
        book: dict[str, Any] = {"name": self.get_name(), "scale": list(range(len(self.study.grades)))}
        book["scale_with_labels"] = {
            str(index): grade["name"] for index, grade in enumerate(self.study.grades)
        }
        self.notes.append(
            f"Judges are named PSEUDONYM{EMAIL_SUFFIX}. Let Quepid create these users on import."
        )
        entries = chain.from_iterable(
            self._build_book_pairs(ids, texts) for ids in batched(pair_ids, _BATCH_SIZE)
        )
        return _stream_json(book, "query_doc_pairs", entries)

    def _build_book_pairs(self, pair_ids: Sequence[int], texts: dict[str, str]) -> Iterator[dict[str, Any]]:
        counted = select_counted_judgments(self.study, View.UTSB).filter(pair__in=pair_ids)
        is_skipped = Q(status=HitStatus.SKIPPED, kind=HitKind.STUDY, member__excluded=False)
        judgments = Judgment.objects.filter(is_skipped | Q(pk__in=counted.values("pk")), pair__in=pair_ids)
        judgements = defaultdict(list)
        columns = "pair", "utsb_label", "member__pseudonym", "note"
        for pair_id, label, pseudonym, note in judgments.order_by("pk").values_list(*columns):
            judgement = {"rating": label, "unrateable": label is None, "judge_later": False}
            judgements[pair_id].append(
                judgement | {"user_email": pseudonym + EMAIL_SUFFIX, "explanation": note or None}
            )
        pairs = self.study.pairs.filter(pk__in=pair_ids).select_related("query", "document")
        for pair in pairs.defer("document__snapshot").order_by("query", "pk"):
            cells = {"title": pair.title, "url": pair.document.url, "image": pair.image}
            cells |= {"snippet": "" if pair.snippet_made else pair.snippet, "body": pair.document.body}
            cells |= {
                name: (pair.fields or {}).get(name, "")
                for name in self.study.result_fields
                if name not in cells
            }
            yield {
                "query_text": texts[pair.query.key],
                "doc_id": pair.document.key,
                "position": pair.rank,
                "document_fields": {name: cell for name, cell in cells.items() if cell},
                "information_need": pair.query.description or None,
                "judgements": judgements[pair.pk],
            }

    def stream_workbench_queries(self) -> Iterator[bytes]:
        """Return the body of `PUT _plugins/_search_relevance/query_sets`."""
        texts = self.study.queries.exclude(text="").order_by("pk").values_list("text", flat=True)
        if not (entries := [{"queryText": text} for text in dict.fromkeys(texts)]):
            raise InputError(f"Study {self.study.slug} has no queries to export.")
        query_set = {"name": self.get_name(), "description": "Queries from Qrelab", "sampling": "manual"}
        return _stream_json(query_set, "querySetQueries", entries)

    def stream_workbench_judgments(self) -> Iterator[bytes]:
        """Return the body of `PUT _plugins/_search_relevance/judgments`."""
        title, grades = self._load_grades_by_text()
        description = f"Labels from Qrelab: {title}"[:_MAX_DESCRIPTION_LENGTH]
        entries = (
            {
                "query": query,
                "ratings": [{"docId": doc, "rating": f"{grade:.3f}"} for doc, grade in by_doc.items()],
            }
            for query, by_doc in grades.items()
        )
        judgments = {"name": self.get_name(), "description": description, "type": "IMPORT_JUDGMENT"}
        return _stream_json(judgments, "judgmentRatings", entries)

    def stream_rank_eval(self) -> Iterator[bytes]:
        """Return the body of `POST INDEX/_rank_eval`, with the template of a search's run."""
        runs = list_rank_eval_runs(self.study)
        if not (
            run := runs.filter(Q(configuration=self.run) | Q(name=self.run) if self.run else Q()).first()
        ):
            names = format_list(dict.fromkeys(runs.values_list("configuration", flat=True))) or "none yet"
            raise InputError(
                f"_rank_eval needs a search of OpenSearch or Elasticsearch. Searches here: {names}."
            )
        if FieldMapping(run.details["fields"]).sources.get("doc_id", ["_id"]) != ["_id"]:
            raise InputError(
                f"_rank_eval matches ratings by _id, but {run.name} took doc_id from another field."
            )
        template, texts = (
            RequestTemplate(run.details["engine"], run.details["template"]),
            load_query_texts(self.study),
        )
        _, grades = self._load_grades()
        self._require_texts(grades, texts)

        def build_request(key: str) -> dict[str, Any]:
            request = {
                name: value
                for name, value in template.render(texts[key]).items()
                if name not in _RANK_EVAL_OMITTED_KEYS
            }
            ratings = [
                {"_index": index, "_id": doc, "rating": grade}
                for index in run.details["indexes"]  # an alias would match no hit
                for doc, grade in grades[key].items()
            ]
            return {"id": key, "request": request, "ratings": ratings}

        index_url = run.details["address"].rstrip("/").removesuffix("/_search")
        self.notes.append(f"POST it to {index_url}/_rank_eval. It has the template of {run.name}.")
        metric = {"metric": {"dcg": {"k": 10, "normalize": False}}}
        return _stream_json(metric, "requests", map(build_request, filter(texts.get, grades)))

    def get_name(self) -> str:
        """Return the study's short name, marked if the labels that were read come from a program."""
        suffix = "-simulated" * self.study.members.filter(simulated=True).exists()
        suffix += "-model-labelled" * self.is_model_labelled
        return self.study.slug[: _MAX_NAME_LENGTH - len(suffix)] + suffix

    def _load_grades(self) -> tuple[str, dict[str, dict[str, int]]]:
        """Return the title of the label sets, and their grades by query id and document id."""
        labels = load_labels(self.study, self.labels, aggregate=self.aggregate or None)
        self.is_model_labelled = labels.is_model_labelled
        self.notes.append(f"Label set: {labels.title}, graded 0 to {labels.grade_count - 1}.")
        if waves.find_unlabelled_pairs(self.study, labels):
            self.notes.append(waves.SAMPLE_EXPORT_NOTE)
        grades: dict[str, dict[str, int]] = {}
        for (query, doc), grade in sorted(labels.grades.items()):
            grades.setdefault(query, {})[doc] = grade
        return labels.title, grades

    def _load_grades_by_text(self) -> tuple[str, dict[str, dict[str, int]]]:
        title, grades = self._load_grades()
        return title, {text: grades[key] for key, text in self._load_unique_texts(grades).items()}

    def _load_unique_texts(self, query_ids: Iterable[str]) -> dict[str, str]:
        """Return the text of each of `query_ids` that has one. These tools identify a query by its text."""
        keys, all_texts = set(query_ids), load_query_texts(self.study)
        self._require_texts(keys, all_texts)
        texts = {key: all_texts[key] for key in sorted(keys) if all_texts.get(key)}
        if repeated := [quote_value(text) for text, count in Counter(texts.values()).items() if count > 1]:
            raise InputError(
                f"This format identifies a query by its text, but several have {format_list(repeated)}."
            )
        return texts

    def _require_texts(self, query_ids: Iterable[str], texts: dict[str, str]) -> None:
        keys = list(query_ids)
        if len(missing := [key for key in keys if not texts.get(key)]) == len(keys):
            cause = "its queries have no text" if keys else "it has no labels yet"
            raise InputError(f"There is nothing to export from study {self.study.slug}: {cause}.")
        if missing:
            self.notes.append(f"Left out: {format_count(len(missing), 'topic')} without a query text.")


# By kind: the file's extension, and the method that writes it.
TOOL_EXPORTS: dict[str, tuple[str, Callable[[ToolExport], Iterator[bytes]]]] = {
    "quepid-ratings": ("csv", ToolExport.stream_quepid_ratings),
    "quepid-judgements": ("csv", ToolExport.stream_quepid_judgements),
    "quepid-book": ("json", ToolExport.stream_quepid_book),
    "workbench-queries": ("json", ToolExport.stream_workbench_queries),
    "workbench-judgments": ("json", ToolExport.stream_workbench_judgments),
    "rank-eval": ("json", ToolExport.stream_rank_eval),
}


def _stream_quepid_csv(header: list[str], rows: Iterable[Sequence[Any]]) -> Iterator[bytes]:
    """Yield CSV as Quepid writes it: no byte-order mark, and a space before text that resembles a formula."""
    for batch in batched(chain([header], rows), _BATCH_SIZE):
        buffer = io.StringIO()
        csv.writer(buffer).writerows(
            [f" {cell}" if str(cell).startswith(_QUEPID_FORMULA_PREFIXES) else cell for cell in row]
            for row in batch
        )
        yield buffer.getvalue().encode()


def _stream_json(members: dict[str, Any], key: str, items: Iterable[dict[str, Any]]) -> Iterator[bytes]:
    """Yield the object `members` with the list `items` under `key`, one item on each line."""
    yield json.dumps(members | {key: []}, ensure_ascii=False).removesuffix("]}").encode()
    for index, item in enumerate(items):
        yield f"{',' * bool(index)}\n{json.dumps(item, ensure_ascii=False)}".encode()
    yield b"\n]}\n"
