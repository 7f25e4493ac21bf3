import json
import sys

import pytest
from django.core.management import CommandError, call_command

from jobs import commands
from jobs.models import Job


class SampleCommand(commands.Command):
    can_queue = has_figures = True

    def add_arguments(self, parser):
        parser.add_argument("function")

    def handle(self, function, **options):
        result = self.run_job(f"tests.support.sample_jobs.{function}", owner="test", title="Sample")
        if not options["queue"]:
            self.print_result({"result": result, "alpha": float("nan")}, "Done.")


def test_results_go_to_standard_output_as_text_or_strict_json(capsys):
    call_command(SampleCommand(), "echo")
    assert capsys.readouterr() == ("Done.\n", "")
    call_command(SampleCommand(), "echo", "--json")
    assert json.loads(capsys.readouterr().out) == {"result": None, "alpha": None}


def test_a_terminal_gets_a_progress_bar_on_standard_error(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    call_command(SampleCommand(), "echo")
    out, err = capsys.readouterr()
    assert (out, "Echoing:  50%" in err) == ("Done.\n", True)


def test_bad_input_is_one_line():
    with pytest.raises(CommandError, match=r"^x\.csv, row 3: <b> is not a grade\.$"):
        call_command(SampleCommand(), "raise_input_error")


def test_the_queue_option_queues_a_job(db, capsys):
    call_command(SampleCommand(), "raise_input_error", "--queue", "--json")
    assert json.loads(capsys.readouterr().out) == {"job": Job.objects.get(state="queued").pk}
