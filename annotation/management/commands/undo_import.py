from typing import Any

from django.core.management.base import CommandParser

from annotation.lifecycle.commands import RemovalCommand
from annotation.lifecycle.plans import find_import, list_imports
from annotation.models import Study
from annotation.studies import find_study


class Command(RemovalCommand):
    help = "Undo an import: delete what it added, and restore what it changed."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument(
            "import_id", nargs="?", type=int, metavar="ID", help="from --list (default: the newest)"
        )
        parser.add_argument("--list", action="store_true", help="list the study's imports, and undo nothing")

    def handle(self, *, study: str, import_id: int | None, **options: Any) -> None:
        target = find_study(study)
        if options["list"]:
            self._show_imports(target)
        else:
            self.run_removal(target, "import", find_import(target, import_id).id)

    def _show_imports(self, study: Study) -> None:
        rows, lines = [], []
        for record in list_imports(study):
            imported_at = record.created_at.isoformat(timespec="seconds")
            rows.append({"id": record.id, "source": record.source, "imported_at": imported_at})
            lines.append(f"{record.id:>7}  {record.created_at:%Y-%m-%d %H:%M} UTC  {record.source}")
        self.print_result({"imports": rows}, "\n".join(lines) or f"Study {study.slug} has no imports.")
