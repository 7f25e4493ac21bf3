from dataclasses import asdict
from typing import Any

from django.core.management.base import CommandParser

from annotation.label_sets import editing
from annotation.label_sets.loading import find_label_set
from annotation.lifecycle.commands import RemovalCommand
from annotation.studies import find_study
from jobs.errors import InputError


class Command(RemovalCommand):
    help = "List a study's label sets; rename or delete one, or count it as judged."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        action = parser.add_mutually_exclusive_group()
        action.add_argument("--rename", nargs=2, metavar=("NAME", "NEW_NAME"), help="rename this set")
        action.add_argument(
            "--judged", metavar="NAME", help="stop handing out the pairs that this set labels"
        )
        action.add_argument("--not-judged", metavar="NAME", help="hand those pairs out again")
        action.add_argument("--delete", metavar="NAME", help="export and delete this set")

    def handle(self, *, study: str, **options: Any) -> None:
        target, figures = find_study(study), dict[str, Any]()
        if options["delete"] is not None:
            self.run_removal(target, "labels", find_label_set(target, options["delete"]).pk)
            return
        if options["preview"] or options["queue"] or options["confirm"]:
            raise InputError("--preview, --queue and --confirm apply to --delete only.")
        if options["rename"]:
            editing.rename_label_set(find_label_set(target, options["rename"][0]), options["rename"][1])
        for option, is_judged in [("judged", True), ("not_judged", False)]:
            if options[option] is not None:
                label_set = find_label_set(target, options[option])
                figures["open_pairs"] = editing.set_counts_as_judged(label_set, counts_as_judged=is_judged)
        summaries = editing.summarise_label_sets(target)
        lines = [f"{'UTSB labels':>11}  {'UTS labels':>10}  {'Queries':>7}  {'Scale':>8}  Label set"]
        lines += map(_format_summary, summaries)
        lines += [f"Pairs open for judging: {open_count:,}." for open_count in figures.values()]
        self.print_result({"label_sets": list(map(asdict, summaries))} | figures, "\n".join(lines))


def _format_summary(summary: editing.LabelSetSummary) -> str:
    counts = f"{summary.utsb_labels:>11,}  {summary.uts_labels:>10,}  {summary.queries:>7,}"
    scale = f"0 to {summary.grades - 1}"
    return f"{counts}  {scale:>8}  {summary.title}{', counts as judged' * summary.counts_as_judged}"
