"""Import gold questions from a table of pairs with their accepted grades."""

from collections.abc import Iterator
from itertools import batched
from pathlib import Path
from typing import Any

from annotation.formats import columns, values
from annotation.formats.errors import ErrorCollector
from annotation.formats.result_fields import build_pair_schema
from annotation.formats.tables import Row, Table
from annotation.gold.grades import format_grade_names, parse_grades, parse_kind, validate_accepted_grades
from annotation.gold.questions import GRADE_FIELDS, MAX_QUESTIONS
from annotation.importers.pair_rows import ParsedPairs, format_key
from annotation.importers.pairs import PairImport
from annotation.importers.spool import open_spool
from annotation.importers.staging import StagedImport, stage_import
from annotation.importers.summary import ImportSummary
from annotation.importers.transactions import SQL_BATCH_SIZE
from annotation.models import Check, HitKind, Pair, Study
from annotation.pages.pictures import attach_pictures
from jobs.errors import InputError
from jobs.progress import Progress, ignore_progress

COLUMNS = {
    **columns.PAIR_SCHEMA,
    "kind": ["check", "check_kind"],
    "uts_accepted": ["uts_label"],
    "utsb_accepted": ["accepted", "accepted_grades", "utsb_label"],
    "feedback": ["explanation"],
}
_FIELDS = ["kind", *GRADE_FIELDS, "feedback"]
_Answers = dict[tuple[str, str], dict[str, Any]]


def import_gold_questions(
    study: Study,
    progress: Progress = ignore_progress,
    *,
    file: Path,
    kind: str = HitKind.GOLD,
    preview: bool = False,
) -> ImportSummary:
    """Import atomically. New pairs serve only as gold questions; `kind` is for rows without one."""
    required = ["query_id", "doc_id", "utsb_accepted"]
    table = Table(
        file, build_pair_schema(file, required, study.result_fields, COLUMNS), required, progress=progress
    )
    answers: _Answers = {}
    with open_spool() as spool:
        parsed_pairs = ParsedPairs(spool)
        parsed_pairs.add_rows(_collect_answers(table, study, answers), check_only=True)
        if not preview:
            attach_pictures(study, parsed_pairs, progress)
        with stage_import(study, file.name, progress) as staging:
            pairs = PairImport(staging, parsed_pairs)
            _require_content(study, parsed_pairs, answers)
            questions = _GoldImport(staging, parsed_pairs, answers, kind)
            staging.commit_parts([pairs, questions], preview=preview)
    counts = questions.summary.counts | {"pairs_added_only_as_checks": pairs.summary.counts["new_pairs"]}
    sample_rows = [row for row in pairs.summary.sample if _parse_pair_key(row) in answers]
    sample = [_build_sample_row(row, answers, study) for row in sample_rows]
    notes = [table.describe(), *parsed_pairs.describe_picture_errors()]
    if open_count := _count_open_pairs(study, [parsed_pairs.pairs[key].pk for key in answers]):
        notes.append(
            f"Gold questions on study pairs that still need judgments: {open_count:,}. Answers to them also "
            "count as labels, up to the overlap, unless their assessor fails qualification."
        )
    return ImportSummary(counts, notes, sample)


def _count_open_pairs(study: Study, pair_ids: list[int | None]) -> int:
    chunks = batched(filter(None, pair_ids), SQL_BATCH_SIZE)
    return sum(study.pairs.filter(open_slots__gt=0, pk__in=chunk).count() for chunk in chunks)


class _GoldImport:
    def __init__(
        self, staging: StagedImport, parsed_pairs: ParsedPairs, answers: _Answers, kind: str
    ) -> None:
        self._staging, study = staging, staging.study
        stored = {row.pop("pair"): row for row in map(dict, study.checks.values("pair", *_FIELDS))}
        old = {key: stored.get(parsed_pairs.pairs[key].pk, {}) for key in answers}
        new = {key: {"kind": kind} | old[key] | parsed for key, parsed in answers.items()}
        self._study, self._changes = study, {key: new[key] for key in answers if new[key] != old[key]}
        self._questions: list[Check] = []
        self.has_work = bool(self._changes)
        changed = sum(bool(old[key]) for key in self._changes)
        counts = {"new_checks": len(self._changes) - changed, "changed_checks": changed}
        self.summary = ImportSummary(counts | {"unchanged_checks": len(answers) - len(self._changes)})

    def write(self) -> None:
        """Only look up the pairs: `Check` has no unpublished state, so rows are stored on publishing."""
        for keys in batched({query for query, _ in self._changes}, SQL_BATCH_SIZE):
            pairs = Pair.stored.filter(study=self._study, query__key__in=keys)
            for pk, query, document in pairs.values_list("pk", "query__key", "document__key"):
                if fields := self._changes.get((query, document)):
                    self._questions.append(Check(study=self._study, pair_id=pk, **fields))
        changes = {row.pair_id: {name: getattr(row, name) for name in _FIELDS} for row in self._questions}
        self._staging.record_changes(Check, changes, "pair_id")

    def publish(self) -> None:
        Check.objects.bulk_create(
            self._questions, update_conflicts=True, unique_fields=["pair"], update_fields=_FIELDS
        )


def _collect_answers(table: Table, study: Study, answers: _Answers) -> Iterator[Row]:
    errors = ErrorCollector()
    for row in errors.iterate(table):
        try:
            key, parsed = _parse_pair_key(row), _parse_answer(row, study)
            if answers.setdefault(key, parsed) != parsed:
                raise InputError(f"pair {format_key(key)} has other answers in an earlier row.")
        except InputError as error:
            errors.add(row.location, error)
        else:
            yield row
        if len(answers) > MAX_QUESTIONS:
            raise InputError(f"{row.location}: one import takes up to {MAX_QUESTIONS:,} gold questions.")


def _parse_pair_key(row: values.Cells) -> tuple[str, str]:
    return values.parse_id(row, "query_id"), values.parse_id(row, "doc_id")


def _parse_answer(row: Row, study: Study) -> dict[str, Any]:
    """Return the fields that `row` gives. A blank cell keeps the stored value."""
    uts, utsb = (parse_grades(row.get(name, ""), study, name) for name in GRADE_FIELDS)
    validate_accepted_grades(uts, utsb, study)
    kind = row.get("kind", "").strip()
    parsed = [kind and parse_kind(kind), uts, utsb, values.parse_text(row, "feedback")]
    return {name: value for name, value in zip(_FIELDS, parsed, strict=True) if value}


def _require_content(study: Study, parsed_pairs: ParsedPairs, answers: _Answers) -> None:
    errors = ErrorCollector()
    for key in answers:
        pair = parsed_pairs.pairs[key]
        if not parsed_pairs.has_content(key, is_one_step=study.is_one_step):
            page, body = ("nothing to show",) * 2 if study.is_one_step else ("no page", "no body")
            cause = f"has {page}" if pair.pk else f"is not in the study, and the row has {body}"
            errors.add(pair.location, f"pair {format_key(key)} {cause}.")
    errors.raise_if_any()


def _build_sample_row(row: dict[str, str], answers: _Answers, study: Study) -> dict[str, str]:
    """Return a preview row with grade names, which reveal a file on another scale."""
    parsed = answers[_parse_pair_key(row)]
    cells = {name: row[name] for name in ("query_id", "query", "doc_id", "title")}
    return cells | {name: format_grade_names(parsed.get(name, []), study) for name in GRADE_FIELDS}
