"""Build an export of any kind: its file name, content type, byte stream and notes."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from annotation.exporters import tables
from annotation.formats import writers
from annotation.formats.errors import format_count, format_list
from annotation.interchange.exporting import TOOL_EXPORTS, ToolExport
from annotation.label_sets import loading
from annotation.models import Study, View
from annotation.models.labels import HUMAN_SET_NAME
from jobs.errors import InputError
lazy from annotation.exporters import label_sets, trec
lazy from annotation.importers.pair_keys import map_escaped_ids
lazy from annotation.sampling import is_sampled, waves

TABLE_KINDS, TREC_KINDS = ("labels", "highlights", "pairs", "sample"), ("qrels", "run")
KINDS = (*TABLE_KINDS, *TREC_KINDS, *TOOL_EXPORTS)
TABLE_FORMATS = {
    "csv": (writers.stream_csv, "text/csv; charset=utf-8"),
    "xlsx": (writers.stream_xlsx, "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"),
    "jsonl": (writers.stream_jsonl, "application/jsonl; charset=utf-8"),
}


class ExportFile(NamedTuple):
    name: str
    content_type: str
    chunks: Iterator[bytes]
    notes: list[str]


def build_export(
    study: Study,
    kind: str,
    *,
    format: str = "",
    view: str = "",
    run: str = "",
    labels: Sequence[str] = (),
    aggregate: str = "",
    identities: bool = False,
    bodies: bool = False,
) -> ExportFile:
    """Return the export of `kind`. Errors that can be detected early raise InputError before any byte."""
    if kind in TOOL_EXPORTS:
        return _build_tool_export(ToolExport(study, labels, aggregate, run, identities), kind, format, view)
    _validate_options(kind, format, labels, aggregate)
    notes: list[str] = []
    view, suffix, table = view or View.UTSB, "", None
    has_judgments = True
    if kind == "run":
        suffix, chunks = _select_run(study, run, view)
    elif kind == "qrels":
        loaded = _load_qrels(study, labels, view, aggregate, notes)
        has_judgments = HUMAN_SET_NAME in loaded.names
        if waves.find_unlabelled_pairs(study, loaded):
            notes.append(waves.SAMPLE_EXPORT_NOTE)
            suffix = "sample-of-"
        suffix += _format_set_names(loaded.names, is_model_labelled=loaded.is_model_labelled)
        suffix += f"-{view}" * (has_judgments or view == View.UTS)
        chunks = trec.stream_qrels(study, loaded, view)
        table = label_sets.build_qrels_table(study, loaded, view) if format in TABLE_FORMATS else None
    elif labels and labels[0] != HUMAN_SET_NAME:
        label_set, has_judgments = loading.find_label_set(study, labels[0]), False
        suffix = _format_set_names(labels, is_model_labelled=label_set.is_model_labelled)
        notes.append(f"Label set: {label_set.title}, graded 0 to {label_set.top_grade}.")
        table = label_sets.build_set_table(label_set)
    simulated = has_judgments and study.members.filter(simulated=True).exists()
    if simulated:
        notes.insert(0, "This study has simulated assessors: their labels come from a program.")
    stem = "-".join(filter(None, [study.slug, "simulated" * simulated, kind, suffix]))
    if kind in TREC_KINDS and not table:
        if map_escaped_ids(study):
            notes.append("Spaces in ids are written as %20, since TREC's formats cannot hold them.")
        return ExportFile(f"{stem}.txt", "text/plain; charset=utf-8", chunks, notes)
    format = format or "csv"
    if kind == "pairs":
        table = tables.build_pairs_table(study, markup=format == "jsonl", simulated=simulated)
    elif kind == "sample":
        if not is_sampled(study):
            raise InputError(
                f"Study {study.slug} has no sample. Draw one with `sample {study.slug} --budget N`."
            )
        table = tables.ExportTable(
            ["query_id", "doc_id", "probability", "wave"], waves.iter_sample_rows(study)
        )
    elif kind == "highlights":
        table = tables.build_highlights_table(study, identities=identities, bodies=bodies)
    elif not table:
        table = tables.build_labels_table(study, identities=identities, nested=format == "jsonl")
    write, content_type = TABLE_FORMATS[format]
    chunks = write(*table)
    if format == "jsonl":
        chunks = _require_content(chunks, f"Study {study.slug} has no {kind} to export as JSON Lines.")
    return ExportFile(f"{stem}.{format}", content_type, chunks, notes)


def _validate_options(kind: str, format: str, labels: Sequence[str], aggregate: str) -> None:
    formats = [*TABLE_FORMATS] * (kind != "run") + ["trec"] * (kind in TREC_KINDS)
    if format not in ("", *formats):
        raise InputError(f"{kind} cannot be written as {format}, only as {format_list(formats)}.")
    if aggregate and kind != "qrels":
        raise InputError("--aggregate applies to qrels only. For a table, export qrels with --format csv.")
    if labels and kind not in ("labels", "qrels"):
        raise InputError(f"--labels applies to labels and qrels, not to {kind}.")
    if kind == "labels" and len(labels) > 1:
        raise InputError("The labels export holds one label set. To combine several, export qrels.")


def _build_tool_export(export: ToolExport, kind: str, format: str, view: str) -> ExportFile:
    extension, stream = TOOL_EXPORTS[kind]
    if format not in ("", extension) or view == View.UTS:
        raise InputError(f"{kind} is written only as {extension}, from UTSB labels.")
    if export.labels and kind in ("quepid-judgements", "quepid-book", "workbench-queries"):
        raise InputError(f"--labels does not apply to {kind}.")
    chunks = stream(export)
    content_type = f"{'text/csv' if extension == 'csv' else 'application/json'}; charset=utf-8"
    return ExportFile(f"{export.get_name()}-{kind}.{extension}", content_type, chunks, export.notes)


def _require_content(chunks: Iterator[bytes], message: str) -> Iterator[bytes]:
    """Return `chunks`, or raise InputError(message) if they would make an empty file."""
    if first_chunk := next(filter(None, chunks), None):
        return chain([first_chunk], chunks)
    raise InputError(message)


def _load_qrels(
    study: Study, names: Sequence[str], view: str, aggregate: str, notes: list[str]
) -> loading.LoadedLabels:
    """Load the sets `names`, and describe them in `notes`. Without `names`, `human` comes first."""
    is_human_default = not names and loading.has_human_labels(study, view)
    chosen_names = [HUMAN_SET_NAME] if is_human_default else names
    labels = loading.load_labels(study, chosen_names, view=view, aggregate=aggregate or None)
    if aggregate and not labels.aggregate:
        raise InputError(
            f"--aggregate applies to the label set human; {labels.title} has one label per pair."
        )
    method = f", aggregated by {labels.aggregate}" if labels.aggregate else ""
    size = f"{format_count(len(labels.grades), f'{view.upper()} label')} from 0 to {labels.grade_count - 1}"
    notes.append(f"Label set: {labels.title}{method}. It has {size}.")
    others = [title for name, title in loading.list_label_choices(study, view) if name not in labels.names]
    if others and not names:
        notes.append(f"The study also has {format_list(others)}. Choose with --labels NAME.")
    if not labels.grades:
        cause = f"no {view.upper()} label counts yet in {labels.title}"
        raise InputError(f"There is nothing to export as qrels: {cause}.")
    return labels


def _format_set_names(names: Sequence[str], *, is_model_labelled: bool) -> str:
    """Return the part of a file's name that names its label sets."""
    safe_names = [re.sub(r"[/:]", "_", name) for name in names]
    return "+".join(safe_names) + "-model-labelled" * is_model_labelled


def _select_run(study: Study, name: str, view: str) -> tuple[str, Iterator[bytes]]:
    suffix, chunks = trec.open_run(study, name, view)
    return suffix, _require_content(chunks, "There is nothing to export as run: the run has no scores.")
