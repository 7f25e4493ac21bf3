"""A simulated study's whole life, by command and in Python."""

import json
import shutil
import sys

from benchmarks.files import measure_command, measure_process
from tests.support.simulated_studies import simulate_study
from tests.support.site import ROOT
from tests.support.tiny_models import save_tiny_model

TITLE, SITE = "A study", "study"
SIZES = {"small": 10, "usual": 1000, "tenfold": 10_000}  # queries of twelve results, each judged three times
COMMANDS = [
    "--help",
    "import_pairs bench pairs.jsonl",
    "import_labels bench labels.csv --grades 5",
    "import_labels bench qrels.txt",
    "import_runs bench engine.run",
    "invite bench",
    "checks bench --pick 20",
    "rank bench --model toy",
    "report bench --out report",
    "compare bench --labels human",
    "compare bench --labels human --against reference",
    "status bench",
    "export bench labels",
    "export bench labels --format xlsx",
    "export bench highlights",
    "export bench pairs",
    "export bench qrels",
    "export bench run",
    "backup site.zip",
]
ANALYSIS = """import pandas as pd
from analysis.answers import Analysis
from analysis.stats.data import Data
Analysis(Data(pd.read_pickle("pairs.pickle"), pd.read_pickle("labels.pickle"), grades=5)).results"""


def format_heading(queries):
    return f"{queries * 12:,} pairs"


def write_inputs(directory, queries):
    generated = simulate_study(seed=7, queries=queries, assessors=min(200, queries), effect=0.3, body=8000)
    pairs, labels = generated.pairs, generated.judgments
    pairs.to_pickle(directory / "pairs.pickle")
    labels.to_pickle(directory / "labels.pickle")
    pairs.to_json(directory / "pairs.jsonl", orient="records", lines=True)
    highlights = labels["highlights"].map(lambda ranges: json.dumps(ranges) if ranges else "")
    labels.assign(highlights=highlights).to_csv(directory / "labels.csv", index=False)
    first = labels.drop_duplicates("doc_id").itertuples()
    (directory / "qrels.txt").write_text(
        "".join(f"{r.query_id} 0 {r.doc_id} {r.utsb_label}\n" for r in first)
    )
    lines = (f"{r.query_id} Q0 {r.doc_id} {r.rank} {-r.rank} engine\n" for r in pairs.itertuples())
    (directory / "engine.run").write_text("".join(lines))
    # So small that what shows is Qrelab's own work. Real models are timed in `models`.
    save_tiny_model(
        directory / "toy", num_hidden_layers=1, num_attention_heads=1, max_position_embeddings=128
    )


def measure_timings(site, queries):
    shutil.rmtree(site.directory)
    site.directory.mkdir()
    write_inputs(site.directory, queries)
    site.run("migrate")
    for command in COMMANDS:
        yield f"`{command.replace(' bench', '')}`", measure_command(site, *command.split())
    other_site = site.env | {"QRELAB_HOME": str(site.directory / "restored")}
    restore = [sys.executable, ROOT / "manage.py", "restore", "site.zip"]
    yield "`restore site.zip`", measure_process(restore, site.directory, other_site)
    python = [sys.executable, "-c", ANALYSIS]
    yield (
        "Python: `Analysis(data).results`",
        measure_process(python, site.directory, site.env | {"PYTHONPATH": str(ROOT)}),
    )
