"""schemathesis against a real server that the test starts."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from qrelab.api.dispatch import build_schema

PREPARE = """
from tests.support.sampled_studies import make_pooled_study
from analysis.reports import start_report
pooled = make_pooled_study()
pooled.judge_pairs(pooled.study.pairs.order_by("pk")[::2])
start_report(pooled.study)
"""
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
# Real names let generated requests get past the look-ups.
CONFIGURATION = """
[dictionaries.names]
values = ["good", "poor", "llm", "human", "report.json"]
[dictionaries.measures]
values = ["DCG@10", "P@5", "nDCG@10"]
[parameters]
"path.study" = "eggs"
"path.job_id" = 1
"path.name" = { dictionary = "names", probability = 0.8 }
"path.path" = { dictionary = "names", probability = 0.8 }
"body.baseline" = { dictionary = "names", probability = 0.8 }
"body.labels[*]" = { dictionary = "names", probability = 0.9 }
"body.runs[*]" = { dictionary = "names", probability = 0.9 }
"body.measures[*]" = { dictionary = "measures", probability = 0.9 }
"""


@pytest.mark.long
def test_schemathesis_finds_no_server_error_and_no_response_outside_the_schema(site):
    site.run_python(PREPARE)
    token = site.run("create_token", "eggs", "--role", "admin").stdout.strip()
    worker = site.start("worker")
    site.finish_jobs()
    worker.stop()  # so generated searches and downloads are queued, and never run
    server = site.serve("--processes", 1, "--workers")
    (site.directory / "schemathesis.toml").write_text(CONFIGURATION)
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/api/v1/openapi.json"]
    options = ["--header", f"Authorization: Bearer {token}", "--checks", f"{CHECKS},ignored_auth"]
    options += ["--max-examples=25", "--seed=1", "--phases=coverage,fuzzing", "--no-color"]
    options += ["--request-timeout=120"]  # the first comparison imports the statistics
    completed = subprocess.run([*command, *options], cwd=site.directory, capture_output=True, text=True)
    print(completed.stdout)
    assert completed.returncode == 0, completed.stderr + server.output
    operation_count = sum(map(len, build_schema()["paths"].values()))
    assert re.search(rf"Tested: {operation_count}\b", completed.stdout)
