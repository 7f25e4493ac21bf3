"""Import judgments that were made elsewhere, or exported from Qrelab."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from typing import Any, NamedTuple

from django.db.models.functions import Length

from annotation.formats import limits
from annotation.formats.errors import ErrorCollector, quote_value
from annotation.formats.tables import Row
from annotation.importers.assessors import AssessorResolver
from annotation.importers.label_rows import GradeParser, parse_judgment
from annotation.importers.pair_keys import PairKey, PairResolver, load_pair_ids
from annotation.importers.pair_rows import format_key
from annotation.importers.restoration import JudgmentRestorer
from annotation.importers.spool import Spool
from annotation.importers.staging import StagedImport
from annotation.importers.summary import SAMPLE_ROWS, ImportSummary
from annotation.importers.transactions import SQL_BATCH_SIZE
from annotation.judging import slots
from annotation.models import HitStatus, Judgment, Member, Pair
from jobs.errors import InputError

MIN_SCALE_EVIDENCE = 100  # judgments; from here on, an unused top or bottom grade is an error
_PUBLISH_RECOUNT_LIMIT = 10_000
_ANSWER_FIELDS = ("status", "uts_label", "utsb_label", "benefit")


class _JudgmentRow(NamedTuple):
    row: Row
    pair: PairKey
    member: Member
    fields: dict[str, Any]


class JudgmentImport:
    def __init__(
        self,
        staging: StagedImport,
        spool: Spool,
        scale: GradeParser,
        resolver: PairResolver,
        *,
        add_pairs: bool,
        skip_unknown: bool,
    ) -> None:
        self._staging, self._study, self._spool, self._scale = staging, staging.study, spool, scale
        self._add_pairs, self._pair_ids = add_pairs, load_pair_ids(self._study)
        self._resolver, self._skip_unknown = resolver, skip_unknown
        self._unknown_row_count, self._unknown_example = 0, ""
        self._repeated_row_count = self._erased_row_count = 0
        self._assessors, self._errors = AssessorResolver(self._study), ErrorCollector()
        self._restorer = JudgmentRestorer(self._study)
        self._answer_hashes: dict[tuple[PairKey, str, int], int] = {}
        self._new_judgments: list[tuple[PairKey, Member, int]] = []
        self._blank_row_count = self._unfinished_count = 0
        self._grades: set[int] = set()
        self.summary = ImportSummary()

    def read_rows(self, rows: Iterable[Row]) -> None:
        """Check all `rows`, and set `missing_pairs`, `has_work` and `summary`."""
        for chunk in batched(self._parse_rows(rows), SQL_BATCH_SIZE):
            self._compare_with_stored(chunk)
        self._errors.raise_if_any()
        pair_ids = self._pair_ids
        new_pairs = dict.fromkeys(key for key, *_ in self._new_judgments)
        self.missing_pairs = [key for key in new_pairs if key not in pair_ids]
        self._labelled_pair_ids = sorted(
            {pair_ids[key] for key, *_ in self._answer_hashes if key in pair_ids}
        )
        members = {member.pseudonym: member for _, member, _ in self._new_judgments}
        self._new_members = [member for member in members.values() if not member.pk]
        self.has_work = bool(self._new_judgments)
        self._summarise()

    def require_labels(self) -> None:
        """Raise InputError if no row had a label for a pair of the study."""
        if self._answer_hashes or self._erased_row_count:
            return
        if self._unknown_row_count:
            cause = f"none of its pairs, such as {self._unknown_example}, is in the study"
            raise InputError(f"{self._staging.source}: {cause}.")
        raise InputError(f"{self._staging.source}: there are no labels in it.")

    def _parse_rows(self, rows: Iterable[Row]) -> Iterator[_JudgmentRow]:
        for row in self._errors.iterate(rows, check=False):
            with self._errors.catch(row.location):
                if parsed := self._parse_row(row):
                    yield parsed
            if len(self._answer_hashes) > limits.MAX_LINES:
                raise InputError(f"{row.location}: one import takes up to {limits.MAX_LINES:,} labels.")

    def _parse_row(self, row: Row) -> _JudgmentRow | None:
        if self._assessors.is_erased(row):
            self._erased_row_count += 1
            return None
        pair = self._resolver.resolve_pair(row)
        if not (fields := parse_judgment(row, self._scale)):
            self._blank_row_count += 1
            return None
        if pair not in self._pair_ids and not self._add_pairs:
            pair_name = self._resolver.describe_pair(pair)
            if not self._skip_unknown:
                advice = "Import it first, or give --add-pairs or --skip-unknown."
                raise InputError(f"pair {pair_name} is not in the study. {advice}")
            self._unknown_row_count += 1
            self._unknown_example = self._unknown_example or pair_name
            return None
        member = self._assessors.resolve_member(row)
        answer = hash(tuple(fields[name] for name in _ANSWER_FIELDS))
        key = pair, member.pseudonym, fields["superseded"]
        if key in self._answer_hashes:
            if self._answer_hashes[key] != answer:
                assessor = quote_value(row["assessor"])
                raise InputError(f"{assessor} judges {format_key(pair)} twice, with different answers.")
            self._repeated_row_count += 1
            return None
        self._answer_hashes[key] = answer
        self._grades |= {fields["uts_label"], fields["utsb_label"]} - {None}
        if row.get("grades"):
            self._scale.is_stated = True
        if len(self.summary.sample) < SAMPLE_ROWS:
            self.summary.sample.append(self._make_sample_row(row, pair, fields))
        return _JudgmentRow(row, pair, member, fields)

    def _compare_with_stored(self, chunk: Sequence[_JudgmentRow]) -> None:
        rows = [(self._pair_ids.get(parsed.pair, 0), parsed) for parsed in chunk]  # 0 for a new pair
        columns = ["pair", "member", "uid", "corrected", "superseded", *_ANSWER_FIELDS]
        judgments = Judgment.stored.filter(pair__in=[pk for pk, _ in rows]).values(*columns)
        stored_by_id = {(row["pair"], row["uid"]): row for row in judgments}
        stored = {(row["pair"], row["member"], row["superseded"]): row for row in judgments}
        highlighted_pairs = Pair.stored.filter(pk__in=[pk for pk, row in rows if row.fields["highlights"]])
        texts = highlighted_pairs.values_list("pk", "document__digest", Length("document__body"))
        bodies = {pk: (digest, length) for pk, digest, length in texts if digest}
        for pair_id, parsed in rows:
            with self._errors.catch(parsed.row.location):
                by_id = stored_by_id.get((pair_id, parsed.fields.get("uid")))
                by_member = stored.get((pair_id, parsed.member.pk, parsed.fields["superseded"]))
                if _is_new(parsed, by_id or by_member, self._restorer):
                    _check_highlights(parsed, bodies.get(pair_id))
                    fields = self._restorer.add_judgment(parsed.member, parsed.fields)
                    self._new_judgments.append((parsed.pair, parsed.member, self._spool.put(fields)))
                    self._unfinished_count += parsed.fields["status"] == HitStatus.LOCKED

    def _make_sample_row(self, row: Row, pair: PairKey, fields: dict[str, Any]) -> dict[str, str]:
        sample = {"query_id": pair[0], "doc_id": pair[1], "assessor": row["assessor"]}
        for name in ("uts_label", "utsb_label"):
            grade = fields[name]
            sample[name] = "" if grade is None else f"{grade} ({self._study.grades[grade]['name']})"
        return sample | {"benefit": fields["benefit"]}

    def _summarise(self) -> None:
        mismatch = self._describe_scale_mismatch()
        if mismatch and len(self._answer_hashes) >= MIN_SCALE_EVIDENCE:
            advice = f"If it is on the study's scale all the same, give --grades {self._scale.size}."
            raise InputError(f"{self._staging.source}: {mismatch}. {advice}")
        self.summary.counts = {
            "new_judgments": len(self._new_judgments),
            "judgments_already_stored": len(self._answer_hashes) - len(self._new_judgments),
            "new_assessors": len(self._new_members),
        }
        if mismatch:
            self.summary.notes.append(f"Read on the study's scale, though {mismatch}.")
        if self._new_members:
            self.summary.notes.append("Exports give the assessors pseudonyms, unless you ask for identities.")
        add_note = self.summary.add_count_note
        add_note(self._blank_row_count, "row", "without a label left out")
        unknown = f"left out for a pair that is not in the study, such as {self._unknown_example}"
        add_note(self._unknown_row_count, "row", unknown)
        add_note(self._erased_row_count, "row", "of erased assessors left out")
        add_note(self._repeated_row_count, "repeated row", "left out")
        unfinished = "with only a UTS label kept as unfinished, outside the results"
        add_note(self._unfinished_count, "judgment", unfinished)

    def _describe_scale_mismatch(self) -> str:
        """Return the evidence that the file has fewer grades than the study or counts from 1, or ""."""
        if not self._new_judgments or self._scale.is_stated or self._scale.used_names:
            return ""
        top = self._scale.size - 1
        if self._grades and top not in self._grades:
            return f"its top label is {max(self._grades)}, and the study's is {top}"
        if self._grades == set(range(1, top + 1)):
            return "its labels start at 1, and the study's at 0"
        return ""

    def write(self) -> None:
        if self.missing_pairs:
            self._pair_ids = load_pair_ids(self._study)
        for members in batched(self._new_members, SQL_BATCH_SIZE):
            for member in members:
                member.study = self._staging.draft_member_study
            Member.objects.bulk_create(members)
        rows = (
            {"pair_id": self._pair_ids[pair], "member_id": member.pk, **self._spool.get(offset)}
            for pair, member, offset in self._new_judgments
        )
        self._staging.insert_rows(Judgment, rows, len(self._new_judgments))

    def publish(self) -> None:
        self._restorer.restore_allowances()
        self._study.refresh_from_db(fields=["overlap", "overlap_share"])
        for ids in batched(self._labelled_pair_ids[:_PUBLISH_RECOUNT_LIMIT], SQL_BATCH_SIZE):
            slots.update_open_slots(self._study, Pair.stored.filter(pk__in=ids))

    def recount_remaining_slots(self) -> None:
        """Recount the slots that `publish` skipped to stay short. Importing again does so too."""
        slots.recount_slots(self._study, self._labelled_pair_ids[_PUBLISH_RECOUNT_LIMIT:])


def _is_new(parsed: _JudgmentRow, stored: dict[str, Any] | None, restorer: JudgmentRestorer) -> bool:
    assessor, fields = quote_value(parsed.row["assessor"]), parsed.fields
    if stored is None:
        if parsed.member.user_id and not restorer.was_deleted(parsed.member, fields):
            raise InputError(f"{assessor} has an account here, so a file cannot add to their labels.")
        return True
    is_same = all(stored[name] == fields[name] for name in _ANSWER_FIELDS if fields[name] != "")
    # An export may be older than the end of a HIT, or than its correction.
    may_be_older = "uid" in fields and stored["uts_label"] == fields["uts_label"]
    if not is_same and not (may_be_older and (stored["corrected"] or fields["status"] == HitStatus.LOCKED)):
        pair = format_key(parsed.pair)
        raise InputError(f"{assessor} has judged {pair} differently, and a stored label cannot change.")
    return False


def _check_highlights(parsed: _JudgmentRow, body: tuple[str, int] | None) -> None:
    if body and (spans := parsed.fields["highlights"]):
        if parsed.row.get("body_digest", "").strip() not in ("", body[0]):
            document = format_key(parsed.pair[1])
            raise InputError(f"its highlights were made in another text than that of {document}.")
        if spans[-1][1] > body[1]:
            raise InputError(f"a highlight ends at {spans[-1][1]:,}, and the body at {body[1]:,}.")
