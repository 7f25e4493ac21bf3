"""The base class of the commands that delete data."""

import sys
from contextlib import suppress
from typing import Any

from django.core.files.storage import default_storage
from django.core.management.base import CommandParser

from annotation.lifecycle import tasks
from annotation.lifecycle.plans import describe_counts, plan_removal
from annotation.models import DeletionExport, Study
from jobs import commands
from jobs.errors import InputError


class RemovalCommand(commands.Command):
    can_queue = has_figures = True

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("study", help="the study's short name")
        parser.add_argument("--preview", action="store_true", help="only count what would be deleted")
        parser.add_argument("--confirm", default="", metavar="STUDY", help="the name again, to delete labels")

    def run_removal(self, study: Study, kind: str, target_id: int) -> None:
        """Print the plan's counts under --preview; otherwise confirm the removal and run its job."""
        plan = plan_removal(study, kind, target_id)
        if self.options["preview"]:
            self._show_counts(f"{plan.description}: nothing has been deleted yet.", plan.counts)
            return
        typed_name = self.options["confirm"]
        if plan.label_count and not typed_name:
            warning = f"{plan.description}: this would delete {plan.describe_labels()}."
            if not sys.stdin.isatty():
                raise InputError(f"{warning} Give --confirm {study.slug} to export and delete them.")
            self.stderr.write(f"{warning} Type the study's name to export and delete them: ", str, ending="")
            self.stderr.flush()
            typed_name = sys.stdin.readline().strip()
        if (result := self.run_job(**tasks.build_removal_job(plan, kind, target_id, typed_name))) is None:
            return
        location = result["export"] and _locate_export(DeletionExport.objects.get(pk=result["export"]))
        lines = [*result["notes"], *([f"The labels were exported to {location}"] if location else [])]
        heading = f"{result['description']}: done."
        self._show_counts(heading, dict(result["counts"]), *lines, export=location, notes=result["notes"])

    def _show_counts(self, heading: str, counts: dict[str, int], *lines: str, **details: Any) -> None:
        rows = [f"{count:>11,}  {name.lower()}" for name, count in describe_counts(counts)]
        self.print_result(counts | details, "\n".join([heading, *rows, *lines]))


def _locate_export(export: DeletionExport) -> str:
    """Return the export's path or, if the storage is not a file system, its name there."""
    with suppress(NotImplementedError):
        return default_storage.path(export.storage_name)
    return export.storage_name
