import json
import zipfile
from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from analysis import reports
from analysis.forms import parse_report_settings
from analysis.models import Report
from annotation.studies import find_study
from jobs import commands
from jobs.errors import InputError
lazy from analysis.reporting.archive import extract_archive


class Command(commands.Command):
    help = "Analyse a study, for the dashboard and as files."
    can_queue = True
    has_figures = True

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("study")
        parser.add_argument("--out", type=Path, metavar="DIR", help="where to write the report's files")
        parser.add_argument("--k", nargs="+", default=["3", "10"], help="the cut-offs (default: 3 10)")
        parser.add_argument(
            "--p", default=reports.DEFAULT_SETTINGS["p"], help="RBP's persistence (default: %(default)s)"
        )
        for view in ["uts", "utsb"]:
            help_text = f"the {view.upper()} run (default: the newest ranking's)"
            parser.add_argument(f"--{view}-run", metavar="NAME", help=help_text)
        parser.add_argument(
            "--labels", metavar="NAME", help="the label set to score runs on (default: human, else the qrels)"
        )
        parser.add_argument(
            "--llm",
            metavar="NAME",
            help="the model-labelled set to compare with people (default: the newest)",
        )
        parser.add_argument(
            "--partly-judged", action="store_true", help="compare runs on unfinished queries too"
        )
        parser.add_argument(
            "--unjudged-not-relevant",
            action="store_true",
            help="state that results without a label are not relevant, as in sparse qrels",
        )

    def handle(self, *args: Any, study: str, out: Path | None, **options: Any) -> None:
        target = find_study(study)
        settings = parse_report_settings(target, options)
        if out and options["queue"]:
            raise InputError("A queued report is downloaded from the Results page. Leave out --out.")
        if out:
            Path(out).mkdir(parents=True, exist_ok=True)
        arguments = {"study_id": target.pk, "settings": settings}
        job_result = self.run_job(
            reports.REPORT_JOB, owner=target.owner_key, title="Report", arguments=arguments, restricted=False
        )
        if job_result is None:
            return
        report = Report.objects.get(pk=job_result["report"])
        with report.archive.open() as stored, zipfile.ZipFile(stored) as archive:
            results = json.loads(archive.read("report.json"))
            if out:
                extract_archive(archive, Path(out))
        lines = ["These results rest on simulated assessors."] * results["simulated"]
        lines += [f"{page.question}\n  {page.answer}" for page in report.pages.order_by("pk")]
        lines += [f"Wrote {Path(out) / 'report.html'} and its files."] if out else []
        self.print_result(results, "\n".join(lines))
