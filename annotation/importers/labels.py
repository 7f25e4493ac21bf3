"""Import labels: assessors' judgments from a table, or a label set from qrels."""

from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

from annotation.formats.tables import convert_to_rows
from annotation.formats.trec import open_label_file
from annotation.importers.judgments import JudgmentImport
from annotation.importers.label_rows import GradeParser
from annotation.importers.pair_keys import PairResolver
from annotation.importers.pair_rows import ParsedPairs
from annotation.importers.pairs import PairImport
from annotation.importers.reference_labels import LabelSetImport, ParsedQrels
from annotation.importers.rulings import RulingImport
from annotation.importers.spool import open_spool
from annotation.importers.staging import ImportPart, stage_import
from annotation.importers.summary import ImportSummary
from annotation.models import LabelSource, Study
from annotation.models.labels import HUMAN_SET_NAME
from jobs.errors import InputError
from jobs.progress import Progress, ignore_progress


def import_labels(
    study: Study,
    rows: Iterable[Mapping[str, Any]],
    *,
    source: str,
    progress: Progress = ignore_progress,
    grades: int | None = None,
    missing: str = "",
    add_pairs: bool = False,
    skip_unknown: bool = False,
    preview: bool = False,
) -> ImportSummary:
    """Add judgments atomically, and return the summary.

    A pair that the study lacks is an error, unless `add_pairs` adds it or `skip_unknown` skips its labels.
    """
    if add_pairs and skip_unknown:
        raise InputError("Give either --add-pairs or --skip-unknown, not both.")
    with stage_import(study, source, progress) as staging, open_spool() as spool:
        if grades not in (None, len(study.grades)):
            raise InputError(
                f"{source}: judgments share the study's scale of {len(study.grades)} grades, not {grades}."
            )
        scale = GradeParser([grade["name"] for grade in study.grades], stated=bool(grades), missing=missing)
        add_pairs = add_pairs or not (study.pk or skip_unknown)
        rulings, resolver = RulingImport(staging, scale, add_pairs=add_pairs), PairResolver(study)
        judgments = JudgmentImport(
            staging, spool, scale, resolver, add_pairs=add_pairs, skip_unknown=skip_unknown
        )
        judgments.read_rows(rulings.collect(convert_to_rows(rows)))
        if not rulings.has_work:
            judgments.require_labels()
        parts: list[ImportPart] = [judgments, rulings]
        if judgments.missing_pairs:
            parsed = ParsedPairs(spool)
            parsed.add_rows(map(resolver.make_pair_row, judgments.missing_pairs))
            parts.insert(0, PairImport(staging, parsed))
            parts[0].summary = ImportSummary({"new_pairs_without_text": len(parsed.pairs)})
        summary = staging.commit_parts(parts, preview=preview)
        if not preview:
            judgments.recount_remaining_slots()
        return summary


def import_labels_file(
    study: Study,
    progress: Progress = ignore_progress,
    *,
    file: Path,
    grades: int | None = None,
    missing: str = "",
    add_pairs: bool = False,
    skip_unknown: bool = False,
    replace: bool = False,
    name: str = "",
    source: str = "",
    preview: bool = False,
) -> ImportSummary:
    """Import `file` as judgments if it has an assessor column, and otherwise as the label set `name`."""
    table, rows = open_label_file(file, progress, missing=missing)
    first = next(rows, None)
    rows = chain([first] if first else [], rows)
    if "judgment_id" in table.matched_titles and {"start", "end"} <= set(table.ignored_titles):
        raise InputError(f"{file.name}: this is a highlights export. Import the labels one, which has them.")
    if "assessor" in table.matched_titles:
        if replace:
            raise InputError(f"{file.name}: it holds judgments, and only a label set can be replaced.")
        if name not in ("", HUMAN_SET_NAME) or source == LabelSource.MODEL:
            raise InputError(
                f"{file.name}: it has an assessor column, so it holds people's judgments, which belong to "
                "the set human. For a named or model-labelled set, give one label per pair and no assessor."
            )
        options: dict[str, Any] = {"add_pairs": add_pairs, "skip_unknown": skip_unknown, "preview": preview}
        summary = import_labels(
            study, rows, source=file.name, progress=progress, grades=grades, missing=missing, **options
        )
    elif "uts_label" in table.matched_titles and not (name or "label_set" in table.matched_titles):
        raise InputError(
            f"{file.name}: there is no column for assessor, which UTS labels need. "
            "Name it with --column assessor=SOURCE."
        )
    else:
        qrels = ParsedQrels(study, rows, file.name, missing=missing)
        qrels.match_study(study, skip_unknown=skip_unknown)
        with stage_import(study, file.name, progress) as staging:
            part = LabelSetImport(
                staging, qrels, grades, name=name or qrels.get_set_name(), source=source, replace=replace
            )
            summary = staging.commit_parts([part], preview=preview)
            if not preview:
                part.recount_slots()
    if table.matched_titles:
        summary.notes.insert(0, table.describe())
    return summary
