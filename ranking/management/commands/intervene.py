import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from annotation.importers.command import add_read_options
from annotation.studies import find_study
from jobs import commands
from jobs.errors import InputError
from jobs.models import SITE_OWNER, Queue
from ranking.config import RANKING_TASKS, get_model_name, resolve_model, resolve_path
from ranking.data.read_options import select_read_options
from ranking.interventions.config import DEFAULT_BASE, METHODS, InterventionConfig, LabellerSource
from ranking.interventions.scheduling import INTERVENTION_JOB
from ranking.labellers import FACTORS
from ranking.models import InterventionReport
from ranking.probing.config import SPLITS
from ranking.training.arguments import (
    add_keep_own_id_option,
    add_numeric_options,
    add_training_options,
    build_training_config,
)
lazy from ranking.reports import format_report

_NUMERIC_OPTIONS = [
    ("seeds", int, "how many times each ranker is trained"),
    ("factor_rate", float, "the rate at which a parameter intervention learns its factor"),
    ("factor_samples", int, "the maximum number of pairs in that stage"),
    ("labeller_epochs", int, "a labeller's passes over its data"),
    ("labeller_rate", float, "its peak learning rate"),
    ("labeller_words", int, "its approximate maximum number of training words"),
]
_FACTOR_ALIASES = {spelling: key for key, name in FACTORS.items() for spelling in (key, name.lower())}


class Command(commands.Command):
    help = "Train rankers with a linguistic factor, and compare. After a kill, the same command resumes."
    can_queue = has_figures = True

    def add_arguments(self, parser: CommandParser) -> None:
        add = parser.add_argument
        add("--task", choices=RANKING_TASKS, required=True, help="sets the lengths, loss and measure")
        add("--train", metavar="F", required=True, help="labelled queries, as for `train`")
        add("--dev", metavar="F", help="chooses checkpoints (default: a tenth of --train)")
        add("--test", metavar="F", required=True, help="where the rankers are compared")
        add("--model", default=DEFAULT_BASE, help="where they start (default: %(default)s)")
        add("--out", metavar="DIR", required=True, help="a directory for rankers and results")
        add("--study", help="show the results to this study's researchers")
        for key, name in FACTORS.items():
            help_text = f"train a labeller for {name} on this data; a second file is its dev"
            add(f"--{key}", dest=key, nargs="+", metavar="F", help=help_text)
        ready_help = "use a ready labeller instead, such as ner=dslim/bert-base-NER"
        add("--labeller", action="append", metavar="FACTOR=NAME", help=ready_help)
        add("--labeller-base", metavar="NAME", help="where labellers start (default: --model)")
        add("--method", action="append", choices=METHODS, help="default: all three")
        add_numeric_options(parser, _NUMERIC_OPTIONS, InterventionConfig)
        add_training_options(parser)
        add_keep_own_id_option(parser)
        add_read_options(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        study = find_study(options["study"]) if options["study"] else None
        out, sources = resolve_path(options["out"]), _parse_labeller_sources(options)
        arguments = {
            "model": resolve_model(options["model"]),
            "task": options["task"],
            "out": out,
            "data": {name: options[name] and resolve_path(options[name]) for name in SPLITS},
            "factors": {factor: asdict(source) for factor, source in sources.items()},
            "methods": [method for method in METHODS if method in (options["method"] or METHODS)],
            "settings": asdict(build_training_config(options)),
            "plan": asdict(InterventionConfig(**{name: options[name] for name, _, _ in _NUMERIC_OPTIONS})),
            "study_id": study and study.pk,
            "keep_own_id": options["keep_own_id"],
            **select_read_options(options),
        }
        job: dict[str, Any] = {
            "owner": study.owner_key if study else SITE_OWNER,
            "arguments": arguments,
            "queue": Queue.GPU,
        }
        title = f"Intervene on {get_model_name(arguments['model'])}"
        if result := self.run_job(INTERVENTION_JOB, title=title, **job):
            figures = json.loads((Path(out) / "interventions.json").read_bytes())
            report = InterventionReport.objects.get(pk=result["report"])
            footer = f"\n\nThe rankers, tables and figures are in {options['out']}."
            self.print_result(figures, format_report(report.answer, report.blocks) + footer)


def _parse_labeller_sources(options: dict[str, Any]) -> dict[str, LabellerSource]:
    base, sources = resolve_model(options["labeller_base"] or options["model"]), {}
    for factor in FACTORS:
        if len(files := options[factor] or []) > 2:
            raise InputError(f"--{factor} takes a file to learn from, and at most one more for dev.")
        if files:
            sources[factor] = LabellerSource(base, *map(resolve_path, files))
    for choice in options["labeller"] or []:
        name, _, model = choice.partition("=")
        if not (model and (factor := _FACTOR_ALIASES.get(name.lower(), ""))):
            raise InputError(f"--labeller takes FACTOR=NAME. The factors are {', '.join(FACTORS)}.")
        if factor in sources:
            raise InputError(f"{FACTORS[factor]} is given twice. Give its data or one labeller.")
        sources[factor] = LabellerSource(resolve_model(model))
    if not sources:
        raise InputError(f"Give a factor: its data by --{', --'.join(FACTORS)}, or else a --labeller.")
    return sources
