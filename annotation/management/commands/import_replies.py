from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from annotation.formats.errors import format_list
from annotation.importers.command import ImportCommand
from annotation.search.commands import add_engine_run_options, find_or_draft_one_step_study, get_valid_options
from annotation.search.forms import SavedResponsesForm
from annotation.search.importing import find_response_files
from annotation.studies import find_or_draft_study
from jobs.errors import InputError


class Command(ImportCommand):
    help = "Import saved responses of OpenSearch, Elasticsearch, Solr, or a web search engine."
    reads_tables = False

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("files", nargs="+", type=Path, help="JSON or JSON Lines files, or directories")
        parser.add_argument("--depth", type=int, help="the last rank to keep (default: all)")
        add_engine_run_options(parser)
        parser.add_argument(
            "--queries", type=Path, metavar="FILE", help="the queries, in the responses' order"
        )
        self.add_study_settings(parser)

    def handle(self, *, study: str, files: list[Path], depth: int | None, **options: Any) -> None:
        if depth is not None and depth < 1:
            raise InputError(f"--depth must be >= 1; got {depth}.")
        form = SavedResponsesForm({"name": options["name"], "field": options["field"]})
        del form.fields["files"]
        arguments = get_valid_options(form) | {"depth": depth, "queries": options["queries"]}
        title = format_list((path.resolve().name for path in files), 3)
        json_files, ignored_names = find_response_files(files)
        if options["name"]:
            target = find_or_draft_one_step_study(study, options)
        else:
            target = find_or_draft_study(study, grades=options["grades"], overlap=options["overlap"])
        importer = "annotation.search.importing.import_responses"
        self.run_import(target, importer, title, files=json_files, ignored_names=ignored_names, **arguments)
