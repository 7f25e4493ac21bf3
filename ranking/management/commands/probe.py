import json
import zipfile
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from annotation.importers.command import add_read_options
from annotation.studies import find_study
from jobs import commands
from jobs.errors import InputError
from ranking.config import PRECISIONS, resolve_model, resolve_path
from ranking.data.read_options import select_read_options
from ranking.models import Probing
from ranking.probing import scheduling
from ranking.probing.catalog import PROBING_TASKS, parse_task_key
from ranking.probing.config import LIMIT_NAMES, SPLITS, ProbeConfig, ProbedModel, ProbeSuite, TaskFiles
from ranking.probing.suite_files import read_suite
lazy from analysis.reporting.archive import extract_archive
lazy from ranking.reports import format_report

_NUMERIC_OPTIONS = [
    ("seeds", int, "probes for each layer (default: 5 to compare models, else 1)"),
    ("hidden", int, "use an MLP with this many hidden units (default: a linear probe)"),
    ("batch", int, f"sentences in a step (default: {ProbeConfig.batch})"),
    ("rate", float, f"Adam's learning rate (default: {ProbeConfig.rate})"),
    ("epochs", int, f"maximum passes over the data (default: {ProbeConfig.epochs})"),
    ("patience", int, f"epochs without a gain on dev that end a probe (default: {ProbeConfig.patience})"),
]
_FLAG_OPTIONS = {
    "sides": "also probe each single text as the right input",
    "control": "also learn a control task, of labels assigned to words at random",
    "random": "also probe an encoder with random weights",
}


class Command(commands.Command):
    help = "Probe every layer of a model, and compare rankers with it. Repeat the command to resume."
    can_queue = has_figures = True

    def add_arguments(self, parser: CommandParser) -> None:
        add = parser.add_argument
        add("task", help=f"a suite's .toml file, or one of {', '.join(PROBING_TASKS)}")
        for split in SPLITS:
            add(f"--{split}", metavar="F", help=f"one task's {split} data")
        add("--model", action="append", help="a name or a directory; give more to test each against it")
        add("--study", help="keep the results there; with no --model, probe its UTS and UTSB rankers")
        add("--data", type=Path, metavar="DIR", help="where a suite's paths start (default: beside it)")
        add("--vocabulary", metavar="F", help="keep only texts within this collection's vocabulary")
        add("--out", type=Path, metavar="DIR", help="where to write the tables and figures")
        for split in SPLITS:
            add(
                f"--max-{split}",
                type=int,
                metavar="N",
                help=f"the maximum number of {split} texts (default: all)",
            )
        for name, value_type, help_text in _NUMERIC_OPTIONS:
            add(f"--{name}", type=value_type, metavar="N", help=help_text)
        for name, help_text in _FLAG_OPTIONS.items():
            add(f"--{name}", action="store_true", default=None, help=help_text)
        add("--precision", choices=PRECISIONS, help="the encoder's (default: exact)")
        add_read_options(parser)

    def handle(self, *args: Any, out: Path | None, **options: Any) -> None:
        study, rankers = find_study(options["study"]) if options["study"] else None, []
        if study and not options["model"] and not (rankers := scheduling.find_latest_ranker_pair(study)):
            raise InputError(f"{study.slug} has no UTS and UTSB rankers. Train them with `experiment`.")
        job = scheduling.build_probe_job(_build_suite(options), study, rankers)
        job["arguments"] |= select_read_options(options)
        if out and options["queue"]:
            raise InputError("Queued results are downloaded from the dashboard. Leave out --out.")
        if out:
            Path(out).mkdir(parents=True, exist_ok=True)
        if (result := self.run_job(**job)) is None:
            return
        probing = Probing.objects.get(pk=result["probing"])
        with probing.archive.open() as stored, zipfile.ZipFile(stored) as archive:
            figures = json.loads(archive.read("probes.json"))
            if out:
                extract_archive(archive, Path(out))
        self.print_result(figures, format_report(probing.answer, probing.blocks))


def _build_suite(options: dict[str, Any]) -> ProbeSuite:
    """Return the suite that `options` describe. Command-line options override the suite file."""

    def select_options(names: Any) -> dict[str, Any]:
        return {name: options[name] for name in names if options[name] is not None}

    paths = {split: resolve_path(path) for split, path in select_options(SPLITS).items()}
    if not options["task"].lower().endswith(".toml"):
        key = parse_task_key(options["task"])
        suite = ProbeSuite(PROBING_TASKS[key].name, [TaskFiles(key, **{"test": ""} | paths)])  # type: ignore[arg-type]
    elif paths:
        raise InputError("A suite names its own files. Leave out --train, --dev and --test.")
    else:
        suite = read_suite(Path(options["task"]), options["data"])
    models = [ProbedModel("", resolve_model(model)) for model in options["model"] or []] or suite.models
    if options["vocabulary"]:
        suite = replace(suite, vocabulary=resolve_path(options["vocabulary"]))
        models = [replace(item, vocabulary="") for item in models]
    return replace(
        suite,
        tasks=[replace(files, **select_options(LIMIT_NAMES)) for files in suite.tasks],
        settings=replace(suite.settings, **select_options(item.name for item in fields(ProbeConfig))),
    ).with_models(models)
