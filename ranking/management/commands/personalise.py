from collections.abc import Iterator
from typing import Any

from django.core.management.base import CommandParser

from annotation.formats.runs import RUN_ORDERS
from jobs import commands
from jobs.errors import InputError
from jobs.models import SITE_OWNER, Queue
from ranking.config import resolve_model, resolve_path
from ranking.data.read_options import select_read_options
from ranking.data.seen_queries import describe_seen_queries
from ranking.experts.commands import add_search_options, prepare_output_paths
from ranking.experts.config import PERSONALISATION_MEASURES
lazy from ranking.experts import comparison

_INPUTS = ("collection", "first_stage", "stated")


class Command(commands.Command):
    help = "Re-rank users' queries by their expertise, and test that against the plain ranking."
    can_queue = has_figures = True

    def add_arguments(self, parser: CommandParser) -> None:
        add = parser.add_argument
        add("collection", help="a directory with collection.jsonl, val/queries.jsonl and test/queries.jsonl")
        add("--model", metavar="DIR", required=True, help="a retriever with a gate, as train_gate makes")
        add("--first-stage", metavar="F", help="a TREC run of both splits (default: the files' BM25 results)")
        add("--order-by", choices=RUN_ORDERS, default="", help="which decides if scores and ranks conflict")
        add("--rescore", action="store_true", help="score the first stage's results with the retriever")
        add("--stated", metavar="F", help="a table of user_id, topic and level")
        add("--weight", type=float, metavar="X", help="of the level's fit, 0 to 1 (default: tuned on val)")
        add("--near", type=float, metavar="X", help="the minimum cosine on a topic (default: tuned on val)")
        add("--run", metavar="F", help="write the personalised TREC run")
        add_search_options(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        if options["weight"] is not None and not 0 <= options["weight"] <= 1:
            raise InputError(f"--weight is from 0 to 1, not {options['weight']}.")
        if options["near"] is not None and not 0 < options["near"] <= 1:
            raise InputError(f"--near is above 0 and at most 1, not {options['near']}.")
        paths = {
            name: options[name] and resolve_path(options[name]) for name in (*_INPUTS, "run", "out", "index")
        }
        prepare_output_paths([paths["run"]] if paths["run"] else [], paths["out"], map(paths.get, _INPUTS))
        arguments = paths | {
            name: options[name] for name in ("order_by", "rescore", "weight", "near", "allow_seen")
        }
        arguments |= select_read_options(options)
        arguments["model"] = resolve_model(options["model"])
        job = "ranking.experts.tasks.personalisation.run_personalisation"
        if result := self.run_job(
            job, owner=SITE_OWNER, title="Personalise", arguments=arguments, queue=Queue.GPU
        ):
            self.print_result(result, "\n".join(_format_result(result, options["allow_seen"])))


def _format_result(result: dict[str, Any], allow_seen: bool) -> Iterator[str]:
    tuned = f", tuned on {result['dev']['queries']:,} queries of val" if result["dev"] else ""
    yield "Re-ranked {queries:,} queries with --weight {weight:g} --near {near:g}".format(**result) + tuned
    yield f"Left plain, with nothing known of the user on the topic: {result['queries_without_expertise']:,}"
    yield from describe_seen_queries(result, allow_seen)
    if "models" in result:
        yield f"Measured on the {result['queries_measured']:,} that have a relevant document:"
        yield from comparison.format_comparison(result["models"], PERSONALISATION_MEASURES)
