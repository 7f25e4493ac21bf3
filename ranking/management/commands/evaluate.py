from collections.abc import Iterator
from typing import Any

from django.core.management.base import CommandParser

from annotation.importers.command import add_read_options
from jobs import commands
from jobs.errors import InputError
from jobs.models import SITE_OWNER, Queue
from ranking.config import DEFAULT_MODEL, RANKING_TASKS, resolve_model, resolve_path
from ranking.data.read_options import select_read_options
from ranking.data.seen_queries import describe_seen_queries
from ranking.training.arguments import add_keep_own_id_option


class Command(commands.Command):
    help = "Measure rankers on labelled queries, and compare them by a paired test."
    can_queue = has_figures = True

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", help="a table of query, text and label; triples; a BEIR directory")
        parser.add_argument("--task", choices=RANKING_TASKS, required=True, help="sets the measure")
        repeatable: dict[str, Any] = {"action": "append", "default": []}
        parser.add_argument(
            "--model", help="a name or directory; others are tested against the first", **repeatable
        )
        parser.add_argument(
            "--run", metavar="F", help="write a TREC run; one per model, in order", **repeatable
        )
        parser.add_argument("--qrels", metavar="F", help="write the labels with the same ids")
        parser.add_argument("--layers", action="store_true", help="also measure each layer, and the base's")
        parser.add_argument("--train", metavar="F", help="with --layers: the data that fit each layer's head")
        parser.add_argument("--dev", metavar="F", help="with --layers: the data that choose the best layer")
        parser.add_argument(
            "--allow-seen",
            action="store_true",
            help="also measure queries that a model was trained on, or that chose its checkpoint",
        )
        add_keep_own_id_option(parser)
        add_read_options(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        models = options["model"] or [DEFAULT_MODEL]
        if len(options["run"]) > len(models):
            raise InputError("Give at most one --run for each --model.")
        if options["layers"] != bool(options["train"]) or (options["dev"] and not options["layers"]):
            raise InputError("--layers and --train go together, and --dev goes with them.")
        path_names = ("file", "qrels", "train", "dev")
        paths = {name: options[name] and resolve_path(options[name]) for name in path_names}
        runs = list(map(resolve_path, options["run"]))
        output_paths = [*runs, *filter(None, [paths["qrels"]])]
        if len(set(output_paths) - {paths["file"], paths["train"], paths["dev"]}) < len(output_paths):
            raise InputError("Each of --run and --qrels needs a file of its own, which is not an input.")
        arguments = {
            **{name: options[name] for name in ("task", "allow_seen", "keep_own_id")},
            "file": paths["file"],
            "models": list(map(resolve_model, models)),
            "runs": runs,
            "qrels": paths["qrels"],
            "probe": {name: paths[name] for name in ("train", "dev")} if options["layers"] else None,
            **select_read_options(options),
        }
        job, title = "ranking.evaluation.tasks.evaluate_rankers", "Evaluate rankers"
        result = self.run_job(job, owner=SITE_OWNER, title=title, arguments=arguments, queue=Queue.GPU)
        if result is not None:
            lines = _format_result(result, RANKING_TASKS[options["task"]].measure, options["allow_seen"])
            self.print_result(result, "\n".join(lines))


def _format_result(result: dict[str, Any], measure: str, allow_seen: bool) -> Iterator[str]:
    yield f"{measure} over {result['queries']:,} queries"
    for row in result["models"]:
        yield f"{row[measure]:.4f}  {row['model']}{'' if row['trained_head'] else ', frozen'}"
        if test := row.get("against_first"):
            yield f"        against the first: {_format_test(test, test['p_holm'])}"
        if "layers" in row:
            yield f"        layers: {_format_layers(row['layers'])}"
        if base := row.get("base"):
            yield f"        layers of {base['model']}: {_format_layers(base['layers'])}"
            yield f"        against that frozen layer: {_format_test(base['gain'], base['gain']['p'])}"
    if count := result["queries_with_one_label"]:
        yield f"Queries left out, since all their texts have one label: {count:,}"
    yield from describe_seen_queries(result, allow_seen)


def _format_layers(layers: dict[str, Any]) -> str:
    return " ".join(f"{value:.3f}" for value in layers["values"]) + f" (dev chose {layers['chosen_on_dev']})"


def _format_test(test: dict[str, float], p: float) -> str:
    if not p >= 0:
        return f"{test['difference']:+.4f}, from too few queries to test"
    low, high = test["low"], test["high"]
    interval = f" (95% interval {low:+.4f} to {high:+.4f})" if low <= high else ""
    return f"{test['difference']:+.4f}{interval}, p = {p:.2g}"
