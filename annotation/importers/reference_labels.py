"""Import qrels into a label set, which has its own scale."""

from collections.abc import Collection, Iterable, Mapping
from itertools import batched, islice

from annotation.formats.errors import ErrorCollector, format_count, format_list, quote_value
from annotation.formats.query_ids import describe_matches, match_query_ids
from annotation.formats.tables import Row
from annotation.formats.values import parse_integer
from annotation.importers import pair_keys
from annotation.importers.label_rows import GradeParser, find_utsb_column
from annotation.importers.pair_keys import PairKey, PairResolver
from annotation.importers.pair_rows import format_key
from annotation.importers.staging import StagedImport
from annotation.importers.summary import SAMPLE_ROWS, ImportSummary
from annotation.importers.transactions import SQL_BATCH_SIZE
from annotation.judging import slots
from annotation.label_sets.loading import select_labels
from annotation.label_sets.storing import validate_name
from annotation.models import Label, LabelSet, LabelSource, Study, View
from annotation.models.labels import DEFAULT_SET_NAME, HUMAN_SET_NAME, MAX_SET_GRADES
from jobs.errors import InputError

_STATED_SOURCES = {"", "simulated", *LabelSource.values}  # what an export writes as `label_source`


class ParsedQrels:
    def __init__(
        self,
        study: Study,
        rows: Iterable[Row],
        name: str,
        *,
        missing: str = "",
        queries: Mapping[str, str] | None = None,
    ) -> None:
        """`queries`: the texts, by id, of the queries that arrive in the same import."""
        self.name = name
        self.grades: dict[PairKey, int] = {}  # for UTSB
        self.uts_grades: dict[PairKey, int] = {}
        self._escaped_ids = pair_keys.map_escaped_ids(study)
        self._resolver = PairResolver(study, queries)
        self.negative_count = self.blank_count = 0
        # What an export of a label set states about itself.
        self.is_model_labelled = False
        self.set_names: set[str] = set()
        self.grade_count: int | None = None
        self.notes: list[str] = []
        self.top = 0, name  # the highest grade, and its first location
        scale = GradeParser([grade["name"] for grade in study.grades], stated=True, missing=missing)
        errors = ErrorCollector()
        for row in errors.iterate(rows):
            with errors.catch(row.location):
                self._add_row(row, scale)
        if not self.keys:
            raise InputError(f"{name}: there are no labels in it.")
        self.uses_grade_names = scale.used_names

    @property
    def keys(self) -> list[PairKey]:
        """The pairs that have a grade in either view, in the file's order."""
        return list(self.grades | self.uts_grades)

    def rename_queries(self, topic_ids: Iterable[str]) -> dict[str, str]:
        """Replace each query id with the one of `topic_ids` that it matches, and return the matches."""
        matches = match_query_ids((query for query, _ in self.keys), topic_ids)
        self.grades, self.uts_grades = (
            {(matches.get(query, query), doc): grade for (query, doc), grade in grades.items()}
            for grades in (self.grades, self.uts_grades)
        )
        return matches

    def match_study(self, study: Study, *, skip_unknown: bool) -> None:
        """Rename query ids to the study's. With `skip_unknown`, drop the labels of pairs that it lacks."""
        self.notes += describe_matches(self.name, self.rename_queries(pair_keys.load_query_texts(study)))
        pairs, keys = pair_keys.load_pair_keys(study), self.keys
        if pairs.isdisjoint(keys) and (skip_unknown or (pairs and not self._overlaps_stored_labels(study))):
            example = self._resolver.describe_pair(keys[0])
            raise InputError(f"{self.name}: none of its pairs, such as {example}, is in the study.")
        if skip_unknown and (unknown_keys := set(keys) - pairs):
            for key in unknown_keys:
                self.grades.pop(key, None)
                self.uts_grades.pop(key, None)
            count = format_count(len(unknown_keys), "label")
            self.notes.append(f"{count} left out for a pair that is not in the study.")

    def get_set_name(self) -> str:
        """Return the set that the file's `label_set` column names, or else the default one."""
        if len(self.set_names) > 1 or HUMAN_SET_NAME in self.set_names:
            names = format_list(sorted(self.set_names))
            raise InputError(f"{self.name}: it holds labels from {names}. Give --name NAME for its set.")
        return next(iter(self.set_names), DEFAULT_SET_NAME)

    def list_labels(self) -> dict[tuple[str, str, str], int]:
        """Return the grades by query id, document id and view."""
        views = {View.UTSB.value: self.grades, View.UTS.value: self.uts_grades}
        return {(*key, view): grade for view, grades in views.items() for key, grade in grades.items()}

    def _overlaps_stored_labels(self, study: Study) -> bool:
        return not set(self.keys).isdisjoint(select_labels(study).values_list("query_key", "doc_key"))

    def _add_row(self, row: Row, scale: GradeParser) -> None:
        query, document = self._resolver.resolve_pair(row)
        key = self._escaped_ids.get(query, query), self._escaped_ids.get(document, document)
        utsb = scale.parse(row, find_utsb_column(row))
        uts = scale.parse(row, "uts_label") if "uts_label" in row else None
        self.blank_count += uts is None and utsb is None
        for grades, grade in [(self.grades, utsb), (self.uts_grades, uts)]:
            if grade is None:
                continue
            self.negative_count += grade < 0
            if grades.setdefault(key, max(grade, 0)) != max(grade, 0):
                raise InputError(
                    f"pair {format_key(key)} has two grades. If they are two people's, name the assessors."
                )
            if grade > self.top[0]:
                self.top = grade, row.location
        self._read_origin(row)

    def _read_origin(self, row: Row) -> None:
        source = row.get("label_source", "").strip().lower()
        if source not in _STATED_SOURCES:
            raise InputError(f"label_source is {quote_value(source)}, neither human nor model.")
        self.is_model_labelled |= source == LabelSource.MODEL
        if set_name := row.get("label_set", "").strip():
            self.set_names.add(set_name)
        if "grades" in row and (grade_count := parse_integer(row, "grades")) is not None:
            if self.grade_count not in (None, grade_count):
                raise InputError(f"grades is {grade_count}, but {self.grade_count} in an earlier row.")
            self.grade_count = grade_count


class LabelSetImport:
    """The `ImportPart` that creates a label set, adds labels to it, or replaces them."""

    def __init__(
        self,
        staging: StagedImport,
        qrels: ParsedQrels,
        grades: int | None,
        *,
        name: str = DEFAULT_SET_NAME,
        source: str = "",
        replace: bool = False,
        counts_as_judged: bool = False,
        new_pairs: Collection[PairKey] = (),
        option: str = "--grades",
    ) -> None:
        """Validate `qrels` against the stored set `name`. After committing, call `recount_slots`.

        Args:
            staging: The import that this is a part of.
            qrels: The labels to store.
            grades: The number of grades on their scale, if the user stated it.
            name: The set to create or add to.
            source: A `LabelSource`. The default is that of the stored set, or else "human".
            replace: Whether to delete the stored labels that `qrels` lacks or contradicts.
            counts_as_judged: Whether a set that this creates closes its pairs.
            new_pairs: The pairs that arrive in the same import.
            option: The option by which the user states `grades`, for messages.
        """
        validate_name(name)
        self._staging, self._study, self._qrels = staging, staging.study, qrels
        self._advice = "Give --replace to drop the stored ones, or --name NAME for a new set."
        if option != "--grades":
            self._advice = (
                "To replace the stored ones or make a new set, import the qrels separately, as labels."
            )
        self._stored_sets = {row.name: row for row in LabelSet.objects.filter(study=self._study.pk or 0)}
        self._set = self._stored_sets.get(name) or LabelSet(name=name, counts_as_judged=counts_as_judged)
        if self._set.details:
            raise InputError(f"The label set {name} was made by `judge`. Give --name NAME for a new set.")
        stored = Label.objects.filter(label_set=self._set.pk or 0)
        rows = stored.values_list("pk", "query_key", "doc_key", "view", "grade")
        old_labels = {(query, doc, view): (pk, grade) for pk, query, doc, view, grade in rows}
        is_addition = bool(old_labels) and not replace
        self._settings = {
            "grade_count": self._check_scale(grades, option, self._set.grade_count if is_addition else None),
            "source": self._check_source(source, is_addition=is_addition),
        }
        self._grades = new_labels = qrels.list_labels()
        differing = [key for key, (_, grade) in old_labels.items() if new_labels.get(key, grade) != grade]
        errors = ErrorCollector()
        for key in [] if replace else differing:
            cause = f"has the {name} label {old_labels[key][1]}, not {new_labels[key]}"
            errors.add(qrels.name, f"pair {format_key(key[:2])} {cause}. {self._advice}")
        errors.raise_if_any()
        self._new = [key for key in new_labels if key not in old_labels]
        self._regraded = [(old_labels[key][0], new_labels[key]) for key in differing]
        self._dropped = [pk for key, (pk, _) in old_labels.items() if replace and key not in new_labels]
        is_changed = any(getattr(self._set, field) != value for field, value in self._settings.items())
        self._is_replacement = bool(self._set.pk and (self._regraded or self._dropped or is_changed))
        self.has_work = bool(self._new or self._is_replacement)
        for field, value in self._settings.items():
            setattr(self._set, field, value)
        self.summary = self._summarise(new_pairs)

    def _check_source(self, stated: str, *, is_addition: bool) -> str:
        if stated not in ("", *LabelSource.values):
            raise InputError(f"--source must be human or model; got {stated!r}.")
        if self._qrels.is_model_labelled and stated == LabelSource.HUMAN:
            raise InputError(f"{self._qrels.name}: it marks its labels as a model's, so leave out --source.")
        source = LabelSource.MODEL if self._qrels.is_model_labelled else stated or self._set.source
        if is_addition and source != self._set.source:
            cause = f"the source of the label set {self._set.name} is {self._set.source}, not {source}"
            raise InputError(f"{self._qrels.name}: {cause}. {self._advice}")
        return str(source)

    def _check_scale(self, stated: int | None, option: str, stored: int | None) -> int:
        qrels, study_scale = self._qrels, len(self._study.grades)
        top, location = qrels.top
        if stated and qrels.grade_count not in (None, stated):
            raise InputError(f"{qrels.name}: its grades column says {qrels.grade_count}, not {stated}.")
        stated = qrels.grade_count if stated is None else stated
        is_known_scale = top + 1 in {label_set.grade_count for label_set in self._stored_sets.values()}
        default_scale = stored or (top + 1 if is_known_scale else study_scale)
        scale = stated or (study_scale if qrels.uses_grade_names else default_scale)
        if stated is not None and not 2 <= stated <= MAX_SET_GRADES:
            raise InputError(f"{option} must be from 2 to {MAX_SET_GRADES}; got {stated}.")
        if qrels.uses_grade_names and scale != study_scale:
            cause = f"it names the study's {study_scale} grades, so it cannot have {scale}"
            raise InputError(f"{qrels.name}: {cause}.")
        if stored not in (None, scale):
            cause = f"the {self._set.name} labels have {stored} grades, not {scale}"
            raise InputError(f"{qrels.name}: {cause}. {self._advice}")
        if stated and top >= stated:
            raise InputError(f"{location}: grade {top} is above the top of {stated} grades ({stated - 1}).")
        if not stated and top != scale - 1 and not (qrels.uses_grade_names and top < scale):
            raise InputError(
                f"{location}: the top grade is {top}, and the {'set' if stored else 'study'}'s is "
                f"{scale - 1}. Say how many grades the file's scale has, as in {option} {max(top + 1, 2)}."
            )
        return scale

    def _summarise(self, new_pairs: Collection[PairKey]) -> ImportSummary:
        qrels = self._qrels
        pairs = {*pair_keys.load_pair_keys(self._study), *new_pairs}
        matching_count = sum(key[:2] in pairs for key in self._grades)
        counts = {"new_reference_labels": len(self._new), "reference_labels_on_a_pair": matching_count}
        if self._regraded or self._dropped:
            counts["reference_labels_replaced"] = len(self._regraded) + len(self._dropped)
        views = " and ".join(sorted({view.upper() for _, _, view in self._grades}))
        description = f"holds labels for {views}, graded 0 to {self._set.top_grade}"
        summary = ImportSummary(counts, [f"{qrels.name} {description}. Label set: {self._set.title}."])
        summary.notes += qrels.notes
        summary.add_count_note(qrels.blank_count, "row", "without a label left out")
        summary.add_count_note(qrels.negative_count, "negative grade", "counted as 0")
        summary.sample = [
            {"query_id": query, "doc_id": document, "grade": str(grade)}
            for (query, document), grade in islice(qrels.grades.items(), SAMPLE_ROWS)
        ]
        return summary

    def write(self) -> None:
        if self._is_replacement:
            # Recorded even if the settings stay, since it tells `undo_import` which set was replaced.
            self._staging.record_changes(LabelSet, {self._set.pk: self._settings})
            changes = dict.fromkeys(self._dropped) | {pk: {"grade": grade} for pk, grade in self._regraded}
            self._staging.record_changes(Label, changes)
        elif self._set.pk is None:
            self._set.batch = self._staging.batch
            self._set.study = self._study
            self._set.save()
        fields = "query_key", "doc_key", "view"
        rows = (
            dict(zip(fields, key, strict=True), label_set_id=self._set.pk, grade=self._grades[key])
            for key in self._new
        )
        self._staging.insert_rows(Label, rows, len(self._new))

    def publish(self) -> None:
        for ids in self._staging.iterate_within_deadline(batched(self._dropped, SQL_BATCH_SIZE)):
            Label.stored.filter(pk__in=ids).delete()
        for chunk in self._staging.iterate_within_deadline(batched(self._regraded, SQL_BATCH_SIZE)):
            for grade in {grade for _, grade in chunk}:
                ids = tuple(pk for pk, new_grade in chunk if new_grade == grade)
                Label.stored.filter(pk__in=ids).update(grade=grade)
        self._set.save(update_fields=self._settings)

    def recount_slots(self) -> None:
        """Close or reopen pairs, if the committed import changed a set that counts as judged."""
        if self.has_work and self._set.counts_as_judged and self._set.pk:
            slots.recount_slots(self._study)
