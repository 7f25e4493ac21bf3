import pytest

from analysis.reporting import charts
from tests.support.labelled import call_json_command


@pytest.fixture
def report(monkeypatch):
    """Run `report` and return its JSON. Drawing takes most of the time, and has tests of its own."""
    monkeypatch.setattr(charts, "render_chart", lambda spec, note: "<svg/>")
    monkeypatch.setattr(charts, "convert_to_pdf", str.encode)
    return lambda *arguments: call_json_command("report", *arguments)
