from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from annotation.formats.options import use_read_options
from annotation.importers.changed_results import KEEP, REJUDGE
from annotation.importers.command import ImportCommand
from annotation.search.commands import add_engine_run_options, find_or_draft_one_step_study, get_valid_options
from annotation.search.engines import ENGINE_NAMES
from annotation.search.engines.forms import DEFAULT_DEPTH, IndexSearchForm
from annotation.search.engines.templates import read_template_text
from annotation.search.forms import SearchEngineForm
from annotation.studies import find_or_draft_study
from jobs.errors import InputError


class Command(ImportCommand):
    help = "Send queries to OpenSearch, Elasticsearch, Solr, SearXNG or Brave, and import the results."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument(
            "file",
            type=Path,
            nargs="?",
            help="one query on each line, a table, or TREC topics (default for an index: the study's)",
        )
        engine = parser.add_mutually_exclusive_group(required=True)
        for flag, name in ENGINE_NAMES.items():
            engine.add_argument(f"--{flag}", metavar="URL", help=f"query this {name} index")
        engine.add_argument("--searxng", metavar="ADDRESS", help="query this SearXNG instance")
        engine.add_argument("--brave", action="store_true", help="query Brave; needs QRELAB_BRAVE_KEY")
        parser.add_argument("--template", type=Path, metavar="FILE", help='a JSON request with "{{query}}"')
        add_engine_run_options(parser)
        parser.add_argument(
            "--if-changed",
            choices=[KEEP, REJUDGE],
            help="update a changed result, and keep its labels or judge it again (default: leave it)",
        )
        parser.add_argument("--depth", type=int, default=DEFAULT_DEPTH, help="results (default: %(default)s)")
        parser.add_argument("--language", help="for SearXNG and Brave: a code such as en or de")
        self.add_study_settings(parser)

    def handle(self, *, study: str, file: Path | None, **options: Any) -> None:
        if engine := next((name for name in ENGINE_NAMES if options[name] is not None), None):
            importer = "annotation.search.engines.tasks.search_index"
            arguments = _get_index_arguments(engine, options)
            target = find_or_draft_one_step_study(study, options)
        else:
            importer = "annotation.search.tasks.run_search"
            arguments = _get_web_arguments(file, options)
            target = find_or_draft_study(study, grades=options["grades"], overlap=options["overlap"])
        title = f"results for {file.name if file else options['name']}"
        self.run_import(target, importer, title, **arguments | {"file": file})


def _get_index_arguments(engine: str, options: dict[str, Any]) -> dict[str, Any]:
    if not (options["template"] and options["name"]):
        raise InputError(f"--{engine} needs --template FILE and --name RUN.")
    if options["language"]:
        raise InputError("--language is for SearXNG and Brave.")
    with use_read_options(options["encoding"]):
        template = read_template_text(options["template"])
    form = IndexSearchForm(options | {"engine": engine, "address": options[engine], "template": template})
    return get_valid_options(form, address=engine)


def _get_web_arguments(file: Path | None, options: dict[str, Any]) -> dict[str, Any]:
    if options["template"] or options["name"] or options["field"] or options["if_changed"]:
        raise InputError(
            "--template, --name, --field and --if-changed are for OpenSearch, Elasticsearch and Solr."
        )
    if not file:
        raise InputError("Give a file of queries.")
    engine = "brave" if options["brave"] else "searxng"
    form = SearchEngineForm(options | {"engine": engine, "address": options["searxng"]})
    return get_valid_options(form, address="searxng")
