"""Run imports as jobs.

An importer is a function `(study, progress, *, preview, **arguments) -> ImportSummary`. Its arguments are
JSON, paths or lists of paths. The arguments `encoding` and `columns` reach its readers as `ReadOptions`.
"""

import re
import tempfile
from collections.abc import Callable, Mapping
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from django.core.files import File
from django.utils.module_loading import import_string

from annotation.formats.options import ReadOptions, use_read_options
from annotation.importers import uploads
from annotation.importers.summary import ImportSummary
from annotation.models import Study
from annotation.studies import find_or_draft_study, find_study
from jobs import attempts, queue
from jobs.errors import InputError, sanitise_message
from jobs.models import Job
from jobs.progress import Progress

IMPORT_JOB_PATH = "annotation.importers.tasks.run_import_job"

_MAX_SOURCE_COLUMNS = 60  # that a page offers to rename
_FLAG = re.compile(r"(?<![\w'-])(--[a-z]+(?:-[a-z]+)*)(?:([ =])(-?\d+|[\w=]+))?")


def queue_import(
    study: Study, importer: str, title: str, arguments: dict[str, Any], *, preview: bool, **form: Any
) -> Job:
    """Queue `importer` and return the job. An upload passes `form_path`, `form_class` and `flag_labels`."""
    files = {name: value for name, value in arguments.items() if _contains_files(value)}
    call = {
        "importer": importer,
        "study": {"slug": study.slug}
        | (
            {}
            if study.pk
            else {"grades": len(study.grades), "overlap": study.overlap, "protocol": study.protocol}
        ),
        "files": {name: _apply_to_each(uploads.store_upload, value) for name, value in files.items()},
        "options": {name: value for name, value in arguments.items() if name not in files},
        "title": title,
        "form_path": "",
        **form,
    }
    return _queue_job(study, call, preview=preview)


def confirm_preview(study: Study, preview_job: Job) -> Job:
    """Queue the import that `preview_job` previewed. A repeated call returns the same job."""
    with study.lock_for_write(changes_results=False):
        call = preview_job.arguments | {"after": preview_job.pk}
        return find_confirmed_job(preview_job) or _queue_job(study, call, preview=False)


def find_confirmed_job(preview_job: Job) -> Job | None:
    """Return the import job that followed `preview_job`, if there is one."""
    jobs = Job.objects.filter(owner=preview_job.owner, path=IMPORT_JOB_PATH)
    return jobs.filter(arguments__after=preview_job.pk).first()


def _queue_job(study: Study, call: dict[str, Any], *, preview: bool) -> Job:
    title = f"{'Preview' if preview else 'Import'}: {call['title']}"[:200]
    arguments = call | {"preview": preview}
    return queue.start(IMPORT_JOB_PATH, owner=study.owner_key, title=title, arguments=arguments)


def run_import_job(progress: Progress, **call: Any) -> dict[str, Any]:
    """Download the files of `call`, run its importer, and return the summary as JSON."""
    with tempfile.TemporaryDirectory() as directory:
        download = partial(uploads.download_upload, directory)
        paths = {name: _apply_to_each(download, upload) for name, upload in call["files"].items()}
        arguments = call["options"] | paths | {"preview": call["preview"]}
        study = (find_or_draft_study if "grades" in call["study"] else find_study)(**call["study"])
        labels = call.get("flag_labels", {})
        with use_read_options(arguments.pop("encoding", ""), arguments.pop("columns", ())) as options:
            try:
                summary = run_importer(call["importer"], study, progress, options, arguments)
            except InputError as error:
                _save_header(options)
                raise InputError(replace_flags(str(error), labels)) from error
    summary.notes = [replace_flags(note, labels) for note in summary.notes]
    return summary.to_json() | _describe_header(options)


def run_importer(
    importer: str, study: Study, progress: Progress, options: ReadOptions, arguments: dict[str, Any]
) -> ImportSummary:
    """Call the function at the dotted path `importer`, and prepend a note on each file that it read."""
    summary: ImportSummary = import_string(importer)(study, progress, **arguments)
    options.check_columns_applied()
    summary.notes = list(dict.fromkeys(options.describe_files() + summary.notes))
    return summary


def replace_flags(message: str, labels: Mapping[str, str]) -> str:
    """Rewrite each command-line flag in `message` as the label of its form field."""

    def replace_flag(match: re.Match[str]) -> str:
        flag, separator, word = match.groups("")
        if flag not in labels:
            return match[0]
        if word and match[0] in labels:
            return f"the setting “{labels[match[0]]}”"
        if word == "NAME" or word.endswith("=SOURCE"):
            return f"the setting “{labels[flag]}”"
        if word.lstrip("-").isdigit() or "=" in word:
            return f"the setting “{labels[flag]}: {word}”"
        return f"the setting “{labels[flag]}”{separator}{word}"

    return re.sub(r"(?m)^the setting", "The setting", _FLAG.sub(replace_flag, message))


def _save_header(options: ReadOptions) -> None:
    """Add the header to the result of the current job, which is failing and so will return none."""
    if job := attempts.get_current_job():
        result = attempts.get_current_attempt(job).values_list("result", flat=True).first() or {}
        attempts.get_current_attempt(job).update(result=result | _describe_header(options))


def _describe_header(options: ReadOptions) -> dict[str, Any]:
    """Return the part of a job's result from which its page offers to rename columns."""
    sources = [sanitise_message(source) for source in islice(options.source_names, _MAX_SOURCE_COLUMNS)]
    return {"header": {"sources": sources, "names": list(options.column_names)}}


def _contains_files(value: Any) -> bool:
    first = value[0] if value and isinstance(value, list) else value
    return isinstance(first, Path | File | uploads.StoredUpload)


def _apply_to_each(function: Callable[[Any], Any], value: Any) -> Any:
    return list(map(function, value)) if isinstance(value, list) else function(value)
