"""Import the adjudicators' rulings that a labels export carries."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import batched
from typing import NamedTuple

from annotation.formats.errors import ErrorCollector, quote_value
from annotation.formats.tables import Row
from annotation.formats.values import parse_datetime, parse_id, parse_text
from annotation.importers.assessors import AssessorResolver
from annotation.importers.label_rows import GradeParser
from annotation.importers.pair_keys import PairKey, load_pair_ids
from annotation.importers.pair_rows import format_key
from annotation.importers.staging import StagedImport
from annotation.importers.summary import ImportSummary
from annotation.importers.transactions import SQL_BATCH_SIZE
from annotation.models import Adjudication, Member, Pair
from jobs.errors import InputError

_MAX_PSEUDONYM_LENGTH = 60


class _ParsedRuling(NamedTuple):
    grade: int
    note: str
    adjudicator: str
    decided_at: datetime | None


class RulingImport:
    """An import part. `summary` and `has_work` are set once `collect` is exhausted."""

    def __init__(self, staging: StagedImport, scale: GradeParser, *, add_pairs: bool) -> None:
        self._staging, self._scale, self._add_pairs = staging, scale, add_pairs
        self._new_rulings: dict[PairKey, _ParsedRuling] = {}
        self._pair_ids: dict[PairKey, int] = {}
        self.summary, self.has_work = ImportSummary(), False

    def collect(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Record the rulings in `rows`, and yield every row except those that hold only a ruling."""
        rulings: dict[PairKey, _ParsedRuling] = {}
        answered_pairs: set[PairKey] = set()
        errors = ErrorCollector()
        for row in errors.iterate(rows):
            with errors.catch(row.location):
                if row.get("ruling") and (ruling := self._read_ruling(row)):
                    pair = parse_id(row, "query_id"), parse_id(row, "doc_id")
                    if rulings.setdefault(pair, ruling).grade != ruling.grade:
                        raise InputError(f"pair {format_key(pair)} has two different values of ruling.")
                    if not row.get("assessor", "").strip():
                        continue
                    answered_pairs.add(pair)
            yield row
        if rulings:
            self._compare_with_stored(rulings, answered_pairs)

    def _read_ruling(self, row: Row) -> _ParsedRuling | None:
        if (grade := self._scale.parse(row, "ruling")) is None:
            return None
        if not 0 <= grade < self._scale.size:
            raise InputError(f"ruling must be from 0 to {self._scale.size - 1}; got {grade}.")
        adjudicator = parse_id(row, "adjudicator", required=False)
        if len(adjudicator) > _MAX_PSEUDONYM_LENGTH:
            raise InputError(
                f"adjudicator {quote_value(adjudicator)} exceeds {_MAX_PSEUDONYM_LENGTH} characters."
            )
        return _ParsedRuling(
            grade, parse_text(row, "ruling_note"), adjudicator, parse_datetime(row, "ruled_at")
        )

    def _compare_with_stored(
        self, rulings: dict[PairKey, _ParsedRuling], answered_pairs: set[PairKey]
    ) -> None:
        pairs = Pair.objects.filter(study=self._staging.study.pk or 0)
        rows = pairs.values_list("query__key", "document__key", "adjudication__utsb_label")
        stored_grades = {(query, document): grade for query, document, grade in rows}
        unknown_count = conflict_count = 0
        assessors = AssessorResolver(self._staging.study)
        for pair, ruling in rulings.items():
            if pair not in stored_grades and not (self._add_pairs and pair in answered_pairs):
                unknown_count += 1
            elif stored_grades.get(pair) is None:
                is_erased = assessors.is_erased_pseudonym(ruling.adjudicator)
                self._new_rulings[pair] = ruling._replace(note="", adjudicator="") if is_erased else ruling
            else:
                conflict_count += stored_grades[pair] != ruling.grade
        self.has_work = bool(self._new_rulings)
        self.summary.counts["new_rulings"] = len(self._new_rulings)
        self.summary.add_count_note(unknown_count, "ruling", "left out, since the pair is not in the study")
        self.summary.add_count_note(conflict_count, "ruling", "left out, since the pair has another ruling")

    def write(self) -> None:
        """Record the rulings for undo. They have no unpublished state, so `publish` inserts them."""
        pair_ids = load_pair_ids(self._staging.study)
        self._pair_ids = {pair: pk for pair, pk in pair_ids.items() if pair in self._new_rulings}
        grades = {pk: {"utsb_label": self._new_rulings[pair].grade} for pair, pk in self._pair_ids.items()}
        self._staging.record_changes(Adjudication, grades, "pair_id")

    def publish(self) -> None:
        study = self._staging.study
        members = {
            name: Member.objects.get_or_create(study=study, pseudonym=name, defaults={"name": name})[0]
            for name in {ruling.adjudicator for ruling in self._new_rulings.values()} - {""}
        }
        for pairs in self._staging.iterate_within_deadline(batched(self._pair_ids.items(), SQL_BATCH_SIZE)):
            rulings = {pk: self._new_rulings[pair] for pair, pk in pairs}
            for pk in Adjudication.objects.filter(pair__in=list(rulings)).values_list("pair", flat=True):
                del rulings[pk]  # an admin ruled on it during the import
            created = Adjudication.objects.bulk_create(
                Adjudication(pair_id=pk, member=members.get(adjudicator), utsb_label=grade, note=note)
                for pk, (grade, note, adjudicator, _) in rulings.items()
            )
            # `auto_now` overrides decided_at on insert, but not in `bulk_update`.
            for adjudication in created:
                adjudication.decided_at = rulings[adjudication.pair_id].decided_at or adjudication.decided_at
            Adjudication.objects.bulk_update(created, ["decided_at"])
