from typing import Any

from django.core.management.base import CommandParser

from annotation.pages import documents, tasks
from annotation.studies import find_study
from jobs import commands


class Command(commands.Command):
    help = "Download the page of each document that has a URL and no body."
    can_queue = has_figures = True

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("study", help="the study's short name")
        parser.add_argument("--retry", action="store_true", help="also try those that failed before")
        parser.add_argument("--preview", action="store_true", help="count what is to do, but fetch nothing")

    def handle(self, *, study: str, retry: bool, preview: bool, **_: Any) -> None:
        target = find_study(study)
        if not preview:
            if retry:
                documents.clear_fetch_errors(target)
            job = {"owner": target.owner_key, "title": "Fetch pages"}
            if not self.run_job(tasks.FETCH_PAGES, arguments={"study": target.pk, "memory": {}}, **job):
                return
        counts, errors = documents.count_by_fetch_status(target), documents.count_fetch_errors(target)
        lines = [
            f"{count:>11,}  {key.replace('_', ' ')}".replace("url", "URL") for key, count in counts.items()
        ]
        lines += documents.describe_layouts(target)
        if errors:
            lines += ["Causes (--retry tries again):", *(f"{count:>11,}  {error}" for error, count in errors)]
        self.print_result(
            counts | documents.count_layouts(target) | {"causes": dict(errors)}, "\n".join(lines)
        )
