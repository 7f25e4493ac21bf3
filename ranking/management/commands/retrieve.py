from collections.abc import Iterator
from typing import Any

from django.core.management.base import CommandParser

from annotation.importers.collections import DEFAULT_POOL_DEPTH, MAX_POOL_DEPTH
from annotation.studies import find_or_draft_study
from jobs import commands
from jobs.errors import InputError
from jobs.models import SITE_OWNER, Queue
from ranking.config import resolve_model, resolve_path
from ranking.data.read_options import select_read_options
from ranking.data.seen_queries import describe_seen_queries
from ranking.experts.commands import add_search_options, prepare_output_paths
from ranking.experts.config import DEFAULT_ENCODER, RETRIEVAL_MEASURES
from ranking.training.arguments import add_keep_own_id_option, add_prompt_options, select_prompts
lazy from ranking.experts import comparison

_MIN_DEPTH = 100  # R@100 reads that far


class Command(commands.Command):
    help = (
        "Search a BEIR directory with bi-encoders, compare them, and perhaps pool their results in a study."
    )
    can_queue = has_figures = True

    def add_arguments(self, parser: CommandParser) -> None:
        add = parser.add_argument
        many: dict[str, Any] = {"action": "append", "default": []}
        add("collection", help="a directory with corpus.jsonl, queries.jsonl and qrels/")
        model_help = "a name, a directory or bm25; more are tested against the first"
        add("--model", help=f"{model_help} (default: {DEFAULT_ENCODER})", **many)
        add("--split", default="test", help="which qrels give the queries (default: %(default)s)")
        add("--run", metavar="F", help="write a TREC run; one for each model, in order", **many)
        add("--depth", type=int, default=_MIN_DEPTH, metavar="N", help="per query (default: %(default)s)")
        add_prompt_options(parser)
        add_keep_own_id_option(parser)
        add("--skip-own-id", dest="keep_own_id", action="store_false", default=False, help="the default")
        add_search_options(parser)
        add("--study", help="pool the results in this study, which is created if need be")
        add("--pool", type=int, metavar="N", help=f"pool depth per model (default: {DEFAULT_POOL_DEPTH})")
        add("--own-queries", action="store_true", help="search for the study's queries, not the collection's")

    def handle(self, *args: Any, **options: Any) -> None:
        names = options["model"] or [DEFAULT_ENCODER]
        models = [name if name == "bm25" else resolve_model(name) for name in names]
        if len(options["run"]) > len(models):
            raise InputError("Give at most one --run for each --model.")
        if not _MIN_DEPTH <= options["depth"] <= MAX_POOL_DEPTH:
            raise InputError(f"--depth is from {_MIN_DEPTH} to {MAX_POOL_DEPTH:,}, not {options['depth']}.")
        collection, out, index = (
            options[name] and resolve_path(options[name]) for name in ("collection", "out", "index")
        )
        search = {"index": index, "prompts": select_prompts(options)}
        arguments: dict[str, Any] = {name: options[name] for name in ("split", "allow_seen")} | {
            "collection": collection,
            "models": models,
            "search": search | {"depth": options["depth"], "skip_own_id": not options["keep_own_id"]},
            "runs": list(map(resolve_path, options["run"])),
            "out": out,
            "study": _parse_study_options(options),
            **select_read_options(options),
        }
        prepare_output_paths(arguments["runs"], out, [collection])
        job = "ranking.experts.tasks.retrieval.run_retrieval"
        result = self.run_job(job, owner=SITE_OWNER, title="Retrieve", arguments=arguments, queue=Queue.GPU)
        if result:
            self.print_result(result, "\n".join(_format_result(result, options)))


def _parse_study_options(options: dict[str, Any]) -> dict[str, Any] | None:
    if options["study"] is None:
        if options["pool"] is not None or options["own_queries"]:
            raise InputError("--pool and --own-queries go with --study.")
        return None
    if options["own_queries"] and options["out"]:
        raise InputError("The study's own queries have no qrels to compare by. Leave out --out.")
    pool = DEFAULT_POOL_DEPTH if options["pool"] is None else options["pool"]
    if not 1 <= pool <= options["depth"]:
        raise InputError(f"--pool is from 1 to the depth of {options['depth']}, not {pool}.")
    slug = find_or_draft_study(options["study"]).slug
    return {"slug": slug, "pool": pool, "own_queries": options["own_queries"]}


def _format_result(result: dict[str, Any], options: dict[str, Any]) -> Iterator[str]:
    yield f"{result['queries']:,} queries"
    if "models" in result:
        yield from comparison.format_comparison(result["models"], RETRIEVAL_MEASURES)
    own_id_action = "kept" if options["keep_own_id"] else "dropped (see --keep-own-id)"
    notes = {
        "queries_without_relevant": "Queries left out, since they have no relevant document",
        "queries_that_found_their_own_id": f"Queries whose result with their own id was {own_id_action}",
    }
    yield from (f"{note}: {result[name]:,}" for name, note in notes.items() if result.get(name))
    yield from describe_seen_queries(result, options["allow_seen"])
    if study := result.get("study"):
        yield f"Pooled in {options['study']}: {study['new_pairs']:,} new pairs."
        yield from study["notes"]
