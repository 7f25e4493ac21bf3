from typing import Any

from annotation.lifecycle.commands import RemovalCommand
from annotation.studies import find_study


class Command(RemovalCommand):
    help = "Delete a study with its data and files, after exporting its labels."

    def handle(self, *, study: str, **options: Any) -> None:
        target = find_study(study)
        self.run_removal(target, "study", target.pk)
