import json
from io import StringIO

import pytest
from django.core.management import call_command

from annotation.models import Study
from tests.support.simulated_runs import simulate_runs, write_files


@pytest.fixture
def run_command(db):
    """A function that runs a command and returns its output, parsed if `--json` is given."""

    def run_command(*arguments):
        output = StringIO()
        call_command(*map(str, arguments), stdout=output, stderr=StringIO())
        return json.loads(output.getvalue()) if "--json" in arguments else output.getvalue()

    return run_command


@pytest.fixture
def input_files(tmp_path):
    """The paths of complete qrels and of three runs. One run's name is special in HTML, CSV and LaTeX."""
    grades, runs = simulate_runs(0, [0, 3, 0.05])
    return write_files(tmp_path, grades, dict(zip(["weak", "=<b>_50% & co", "plain"], runs, strict=True)))


@pytest.fixture
def scored_study(run_command, input_files):
    """A study with `input_files` and no texts."""
    run_command("import_runs", "runs", *input_files[1], "--qrels", input_files[0])
    return Study.objects.get(slug="runs")
