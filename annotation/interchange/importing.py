"""Store a file of Quepid or of the Workbench: its queries, pairs, judgments and label sets, atomically."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from django.utils.text import slugify

from annotation.formats.errors import ErrorCollector, format_list
from annotation.formats.tables import Row
from annotation.importers.judgments import JudgmentImport
from annotation.importers.label_rows import GradeParser
from annotation.importers.pair_keys import PairResolver
from annotation.importers.reference_labels import LabelSetImport, ParsedQrels
from annotation.importers.spool import Spool, open_spool
from annotation.importers.staging import StagedImport, stage_import
from annotation.importers.summary import ImportSummary
from annotation.interchange import scales
from annotation.interchange.contents import FileContents, Rating
from annotation.interchange.quepid import read_quepid_file
from annotation.interchange.workbench import read_workbench_file
from annotation.models import HitStatus, LabelSource, SkipCause, Study
from annotation.search.unseen import UnseenPairs
from annotation.wording import MAX_GRADES, Grade, default_grades
from jobs.errors import InputError
from jobs.progress import Progress


@dataclass(frozen=True)
class ImportOptions:
    name: str  # of the label set; an AI judge's set adds the judge's name
    source: str = ""  # "model" if the ratings without a judge are a model's
    scale: str = ""  # the possible ratings, worst first, where the file does not state them
    grades: int | None = None  # short for the scale 0 to grades - 1
    round: bool = False  # whether a rating between two of the scale's becomes the nearest, or is an error
    replace: bool = False  # whether to replace the stored labels of a set
    model_judge: Sequence[str] = ()  # the names of the judges that are models
    preview: bool = False


def import_quepid_file(
    study: Study, progress: Progress, *, file: Path, name: str = "", field: Sequence[str] = (), **options: Any
) -> ImportSummary:
    """Import ratings, judgements or a book. `field` maps a book's documents; see also `ImportOptions`."""
    contents = read_quepid_file(file, field)
    return _store_contents(study, progress, contents, file.name, ImportOptions(name or "quepid", **options))


def import_workbench_file(
    study: Study, progress: Progress, *, file: Path, name: str = "", **options: Any
) -> ImportSummary:
    """Import a query set or a judgment list. `options` are those of `ImportOptions`."""
    contents = read_workbench_file(file)
    return _store_contents(
        study, progress, contents, file.name, ImportOptions(name or "workbench", **options)
    )


def _store_contents(
    study: Study, progress: Progress, contents: FileContents, file_name: str, options: ImportOptions
) -> ImportSummary:
    """People's judgements become judgments, and other ratings label sets. People's sets count as judged."""
    if unknown := set(options.model_judge) - {rating.judge for rating in contents.ratings}:
        raise InputError(f"--model-judge: {file_name} has no judge named {format_list(sorted(unknown))}.")
    _resolve_scale(study, contents, options, file_name)
    with open_spool() as spool:
        pairs = UnseenPairs(study, spool)
        topics = (
            {"query": text, "description": description} for text, description in contents.queries.items()
        )
        query_ids = {topic["query"]: pairs.add_query(topic) for topic in topics}
        judgment_rows, set_rows = _group_ratings(contents, query_ids, options)
        pairs.add_rows(
            Row(row.location, row | {"query_id": query_ids[row["query"]]}) for row in contents.pairs
        )
        keys = dict.fromkeys((row["query_id"], row["doc_id"]) for row in judgment_rows)
        new_keys = [key for key in keys if key not in pairs.parsed.pairs]
        pairs.add_rows(Row(file_name, {"query_id": query, "doc_id": doc}) for query, doc in new_keys)
        if not options.preview:
            pairs.fetch_pictures(progress)
        with stage_import(study, file_name, progress) as staging:
            judgments = [_prepare_judgments(staging, spool, judgment_rows, contents)] if judgment_rows else []
            label_sets = [
                LabelSetImport(
                    staging,
                    ParsedQrels(study, rows, file_name),
                    len(contents.scale),
                    name=name,
                    source=source,
                    replace=options.replace,
                    counts_as_judged=source != LabelSource.MODEL,
                    new_pairs=pairs.parsed.pairs,
                )
                for (name, source), rows in set_rows.items()
            ]
            summary = pairs.commit(staging, [*judgments, *label_sets], preview=options.preview)
            for judgment_import in [] if options.preview else judgments:
                judgment_import.recount_remaining_slots()
            for label_set in [] if options.preview else label_sets:
                label_set.recount_slots()
    for key in {key for part in label_sets for key in part.summary.counts}:
        summary.counts[key] = sum(part.summary.counts.get(key, 0) for part in label_sets)
    summary.notes[:0] = [f"{file_name} holds {contents.format_name}.", *contents.notes]
    return summary


def _group_ratings(
    contents: FileContents, query_ids: dict[str, str], options: ImportOptions
) -> tuple[list[Row], dict[tuple[str, str], list[Row]]]:
    """Return the rows of judgments, and those of each label set by its name and source."""
    judgment_rows, set_rows, errors = [], defaultdict(list), ErrorCollector()
    for rating in errors.iterate(contents.ratings):
        with errors.catch(rating.location):
            row = _build_row(rating, query_ids[rating.query], contents.scale, rounds=options.round)
            is_model = rating.is_model_labelled or rating.judge in options.model_judge
            source = LabelSource.MODEL if is_model else options.source
            if rating.judge and source != LabelSource.MODEL:
                judgment_rows.append(row)
            elif rating.value is not None:
                suffix = f"-{slugify(rating.judge, allow_unicode=True)}" if rating.judge else ""
                set_rows[options.name + suffix, source].append(row)
    return judgment_rows, set_rows


def _resolve_scale(study: Study, contents: FileContents, options: ImportOptions, file_name: str) -> None:
    """Set `contents.scale` and, for an unsaved `study`, its grades."""
    stated_scale = (
        scales.parse_scale(options.scale) or contents.scale or [*map(float, range(options.grades or 0))]
    )
    if stated_scale != contents.scale:
        contents.scale, contents.grade_names = stated_scale, []
    values = {rating.value for rating in contents.ratings if rating.value is not None}
    if values and not contents.scale:
        try:
            contents.scale = scales.infer_scale(values, len(study.grades) if study.pk else None)
        except InputError as error:
            raise InputError(f"{file_name}: {error}") from None
    if (size := len(contents.scale)) and contents.scale != list(range(size)):
        contents.notes.append(f"Ratings {scales.format_scale(contents.scale)} become grades 0 to {size - 1}.")
    if study.pk is None and not options.grades and 2 <= size <= MAX_GRADES:
        names = [name for name in contents.grade_names if name]
        named_grades = [Grade(name=name, description="", example="") for name in names]
        study.grades = named_grades if len(set(names)) == size else default_grades(size)


def _build_row(rating: Rating, query_id: str, scale: list[float], *, rounds: bool) -> Row:
    cells = {
        "query_id": query_id,
        "doc_id": rating.doc_id,
        "assessor": rating.judge,
        "note": rating.explanation,
    }
    if rating.value is None:
        return Row(rating.location, cells | {"status": HitStatus.SKIPPED, "skip_cause": SkipCause.OTHER})
    return Row(
        rating.location, cells | {"label": str(scales.convert_rating(rating.value, scale, rounds=rounds))}
    )


def _prepare_judgments(
    staging: StagedImport, spool: Spool, rows: list[Row], contents: FileContents
) -> JudgmentImport:
    study = staging.study
    if len(contents.scale) not in (0, len(study.grades)):
        cause = f"judgments share the study's scale of {len(study.grades)} grades, not {len(contents.scale)}"
        raise InputError(f"{staging.source}: {cause}.")
    parser = GradeParser([grade["name"] for grade in study.grades], stated=True)
    judgments = JudgmentImport(
        staging, spool, parser, PairResolver(study), add_pairs=True, skip_unknown=False
    )
    judgments.read_rows(rows)
    return judgments
