from typing import Any

from django.core.management.base import CommandParser

from annotation.formats.errors import format_list
from annotation.lifecycle.commands import RemovalCommand
from annotation.lifecycle.plans import get_removable_runs
from annotation.lifecycle.queries import find_query
from annotation.studies import find_study
from jobs.errors import InputError


class Command(RemovalCommand):
    help = "Remove a query, a pair or a run from a study."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        target = parser.add_mutually_exclusive_group(required=True)
        target.add_argument("--query", metavar="QUERY_ID", help="remove this query with all its pairs")
        target.add_argument("--pair", nargs=2, metavar=("QUERY_ID", "DOC_ID"), help="remove this pair")
        target.add_argument("--run", metavar="NAME", help="remove this imported run, or this ranker's runs")

    def handle(
        self, *, study: str, query: str | None, pair: list[str] | None, run: str | None, **options: Any
    ) -> None:
        target = find_study(study)
        if query is not None:
            self.run_removal(target, "query", find_query(target, query).pk)
        elif pair:
            if not (stored_pair := find_query(target, pair[0]).pairs.filter(document__key=pair[1]).first()):
                raise InputError(f"Query {pair[0]!r} has no pair with the document {pair[1]!r}.")
            self.run_removal(target, "pair", stored_pair.pk)
        else:
            run_ids = dict(get_removable_runs(target).order_by("published", "pk").values_list("name", "pk"))
            if run not in run_ids:
                run_names = format_list(run_ids) or "none"
                raise InputError(f"Study {study} has no run named {run!r}. Its runs: {run_names}.")
            self.run_removal(target, "run", run_ids[run])
