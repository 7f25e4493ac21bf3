import io
import json

import pytest
from django.core.management import call_command

from annotation.llm import client, throttle
from tests.support.llm_server import KEY, LlmServer


@pytest.fixture
def server(monkeypatch):
    """The configured endpoint. Delays between retries are shortened."""
    monkeypatch.setattr(client, "RETRY_DELAYS", (0, 0, 0))
    monkeypatch.setattr(throttle, "FIRST_DELAY_SECONDS", 0.01)
    with LlmServer() as server:
        monkeypatch.setenv("QRELAB_LLM_URL", server.url)
        monkeypatch.setenv("QRELAB_LLM_KEY", KEY)
        yield server


@pytest.fixture
def judge():
    """Run `judge eggs --name llm --model tiny --yes --json` with further options, and return its JSON."""

    def run_judge(*options):
        output = io.StringIO()
        arguments = ["eggs", "--name", "llm", "--model", "tiny", "--yes", "--json", *map(str, options)]
        call_command("judge", *arguments, stdout=output, stderr=io.StringIO())
        return json.loads(output.getvalue())

    return run_judge
