"""Export qrels and runs in trec_eval's formats."""

import re
from collections.abc import Iterator
from itertools import batched

from annotation.engine_order import ENGINE_NAME, find_ranked_pairs, load_engine_ranking
from annotation.exporters.label_sets import iter_qrels
from annotation.formats.errors import format_list
from annotation.formats.trec import format_line, separate_close_scores
from annotation.label_sets.loading import LoadedLabels
from annotation.models import LabelSource, Run, Study, View
from annotation.models.runs import list_ranker_runs
from annotation.rankings import Results, list_query_keys, load_ranking
from jobs.errors import InputError

_LINES_PER_CHUNK = 5000


def stream_qrels(study: Study, labels: LoadedLabels, view: str) -> Iterator[bytes]:
    """Yield `labels` as qrels. The second field, which tools ignore, flags model and simulated labels."""
    for rows in batched(iter_qrels(study, labels, view), _LINES_PER_CHUNK):
        yield b"".join(
            format_line(query, 0 if origin.source == LabelSource.HUMAN else origin.source, doc, grade)
            for (query, doc), grade, origin in rows
        )


def list_run_names(study: Study) -> list[str]:
    """Return the names of the study's rankers, then of its imported runs, then of the engine's order."""
    imported = study.runs.filter(published=True, view="").order_by("pk").values_list("name", flat=True)
    engine = [ENGINE_NAME] * (find_ranked_pairs(study) is not None)
    return [*(ranking.name for ranking in list_ranker_runs(study)), *imported, *engine]


def open_run(study: Study, name: str, view: str) -> tuple[str, Iterator[bytes]]:
    """Return the file name's suffix and the lines of the run `name`, or raise InputError."""
    if run := _find_run(study, name, view):
        return run.view or run.name, _stream_run(run)
    if name == ENGINE_NAME and (pairs := find_ranked_pairs(study)) is not None:
        ranking = load_engine_ranking(pairs)
        return "search-engine", (_format_results(query, ranking[query], name) for query in sorted(ranking))
    names = list_run_names(study)
    hint = f"Name one of these with --run: {format_list(names)}." if names else "Run `rank` first."
    missing = f"run named {name!r}" if name else "run of a ranker"
    raise InputError(f"Study {study.slug} has no {missing}. {hint}")


def _find_run(study: Study, name: str, view: str) -> Run | None:
    """Return the run `name` (default: the newest ranker's) for `view`, or a configuration's newest run."""
    for ranking in list_ranker_runs(study):
        if name in ("", ranking.name):
            return ranking.uts if view == View.UTS else ranking.utsb
    imported = study.runs.filter(published=True, view="").order_by("created_at", "pk")
    return (imported.filter(name=name).last() or imported.filter(configuration=name).last()) if name else None


def _stream_run(run: Run) -> Iterator[bytes]:
    for query in list_query_keys(run):
        if not (results := load_ranking(run, [query]).get(query)):
            raise InputError(f"The run {run.name} was replaced while it was exported. Export it again.")
        yield _format_results(query, results, f"{run.name}-{run.view}" if run.view else run.name)


def _format_results(query: str, results: Results, run_name: str) -> bytes:
    tag, numbered = re.sub(r"\s+", "_", run_name), enumerate(separate_close_scores(results), 1)
    return b"".join(format_line(query, "Q0", doc, rank, score, tag) for rank, (doc, score) in numbered)
