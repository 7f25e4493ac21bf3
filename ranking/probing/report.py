"""The report of a suite: its JSON, page blocks and files."""

from dataclasses import asdict

from jobs.progress import Progress
from ranking.config import get_model_name
from ranking.probing.change_blocks import build_change_blocks, describe_changes
from ranking.probing.comparison import ProbeComparison
from ranking.probing.config import SPLITS
from ranking.probing.score_blocks import build_score_blocks
from ranking.reports import RenderedReport, render_report


def build_probe_report(comparison: ProbeComparison, progress: Progress) -> RenderedReport:
    """Return the report. Its files are shared with others, so paths are reduced to file names."""
    suite, fingerprints, changes = comparison.suite, comparison.results.fingerprints, comparison.changes
    blocks = [*build_change_blocks(comparison), *build_score_blocks(comparison)]
    answer = blocks[0][1].text
    if len(comparison.rankers) == 2 and changes["p"].notna().any():
        answer = " ".join(describe_changes(rows) for _, rows in changes.groupby("model", sort=False))
    content = comparison.to_dict() | {"title": suite.title, "answer": answer}
    content["settings"] = asdict(suite.settings) | {"seeds": suite.seed_count}
    content["models"] = [
        {"name": model.name, "model": get_model_name(model.model), "fingerprint": fingerprints[model.name]}
        for model in suite.models
    ]
    content["files"] = [
        asdict(files) | {split: get_model_name(getattr(files, split)) for split in SPLITS}
        for files in suite.tasks
    ]
    return render_report("probes", content, blocks, progress)
