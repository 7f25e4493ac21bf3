from dataclasses import asdict
from typing import Any

from django.core.management.base import CommandParser

from analysis.systems.sampling import wording
from analysis.systems.sampling.config import DEFAULT_MEASURE, DrawOptions
from annotation.formats.errors import format_count
from annotation.models import Study
from annotation.sampling import is_sampled, waves
from annotation.studies import find_study
from jobs import commands
from jobs.errors import InputError
lazy from analysis.systems.sampling import draws


class Command(commands.Command):
    help = "Draw a probability sample of pairs for people to judge, add a wave to it, or show its progress."
    has_figures = True

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("study", help="the study's short name")
        action = parser.add_mutually_exclusive_group()
        action.add_argument("--budget", type=int, metavar="N", help="draw a wave of at most N pairs")
        action.add_argument("--discard", action="store_true", help="open every pair again; labels are kept")
        parser.add_argument("--preview", action="store_true", help="forecast the precision, and draw nothing")
        parser.add_argument(
            "--measure",
            default="",
            metavar="M",
            help=f"DCG, P or RBP (default: the last wave's, or {DEFAULT_MEASURE})",
        )
        parser.add_argument(
            "--predictions",
            default="",
            metavar="NAME",
            help="a label set or a run (default: the last wave's)",
        )
        parser.add_argument(
            "--runs", nargs="+", action="extend", default=[], metavar="RUN", help="default: all"
        )
        parser.add_argument("--seed", type=int, default=0, metavar="S", help="default: 0")

    def handle(self, *, study: str, budget: int | None, discard: bool, preview: bool, **options: Any) -> None:
        target = find_study(study)
        if budget is not None:
            draw = DrawOptions(
                budget, options["measure"], options["predictions"], tuple(options["runs"]), options["seed"]
            )
            design = (draws.preview_wave if preview else draws.draw_wave)(target, draw, self.progress)
            self.print_result(design, _format_design(design, is_preview=preview))
        elif preview or any(options[name] for name in ("measure", "predictions", "runs", "seed")):
            raise InputError("--preview, --measure, --predictions, --runs and --seed need --budget N.")
        elif discard:
            waves.discard_sample(target)
            self.print_result(
                {"study": study, "waves": []}, f"{study} has no sample now, so every pair is assigned."
            )
        else:
            self._print_progress(target)

    def _print_progress(self, study: Study) -> None:
        progress = waves.compute_wave_progress(study)
        lines = [
            f"Wave {wave.number}: {wave.labelled:,} of {format_count(wave.drawn, 'pair')} labelled, "
            f"{wave.skipped:,} skipped{'; complete' if wave.is_complete else ''}."
            for wave in progress
        ]
        rows = [asdict(wave) | {"complete": wave.is_complete} for wave in progress]
        text = (
            "\n".join(lines)
            if is_sampled(study)
            else f"{study.slug} has no sample. Draw one with --budget N."
        )
        self.print_result({"study": study.slug, "waves": rows}, text)


def _format_design(design: dict[str, Any], *, is_preview: bool) -> str:
    rows = [("Pairs", "Score", "Difference"), *wording.list_forecast_rows(design)]
    pairs = format_count(design["drawn_pairs"], "pair")
    outcome = (
        f"Drew wave {design['wave']}: {pairs}. Only sampled pairs are assigned. Once they are judged, "
        f"`compare {design['study']}` gives the estimates."
    )
    lines = [
        wording.describe_design(design),
        "",
        *("".join(cell.rjust(12) for cell in row) for row in rows),
        "",
    ]
    lines += filter(None, [wording.describe_forecast(design), wording.describe_cost(design)])
    return "\n".join([*lines, "Nothing was drawn." if is_preview else outcome])
