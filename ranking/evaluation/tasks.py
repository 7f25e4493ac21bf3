"""The job behind `evaluate`: each model's measure, paired tests against the first, and the layers."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from analysis.stats.significance import adjust_holm, run_paired_t_test
from annotation.formats.options import get_read_options
from jobs.errors import InputError
from jobs.progress import Progress
from ranking.checkpoints import read_training_record
from ranking.config import RANKING_TASKS, get_model_name
from ranking.data.datasets import read_topics
from ranking.data.read_options import accept_read_options
from ranking.data.seen_queries import find_seen_queries
from ranking.data.splits import exclude_queries, sample_topics, split_topics
from ranking.data.topics import LabelledTopic, hash_query
from ranking.evaluation.layers import measure_layers
from ranking.evaluation.reranking import measure_queries, rerank_topics, write_qrels, write_run
from ranking.hub import get_model_directory
from ranking.models import Training
from ranking.scoring import Ranker, load_ranker_checkpoint, require_head

PROBE_PAIRS = 10_000  # Their vectors of every layer are held in memory.

QueryValues = dict[str, float]  # a measure, for each query


@accept_read_options
def evaluate_rankers(
    progress: Progress,
    *,
    file: str,
    task: str,
    models: list[str],
    runs: Sequence[str] = (),
    qrels: str | None = None,
    probe: dict[str, str | None] | None = None,
    allow_seen: bool = False,
    keep_own_id: bool = False,
) -> dict[str, Any]:
    """Measure `models` on `file`. With `probe` (the paths `train` and `dev`), also measure each layer."""
    measure, name = RANKING_TASKS[task].measure, Path(file).name
    records = [read_training_record(get_model_directory(model)) for model in models]
    read_split = partial(read_topics, progress=progress, keep_own_id=keep_own_id)
    topics, counts = _select_unseen_topics(read_split(Path(file), "test"), records, name, allow_seen)
    layer_evaluator = probe and _LayerEvaluator(task, probe, read_split, topics, progress)
    get_read_options().check_columns_applied()
    if qrels:
        write_qrels(Path(qrels), topics)

    rows: list[dict[str, Any]] = []
    values = []
    for index, (model, record) in enumerate(zip(models, records, strict=True)):
        progress(f"Opening {get_model_name(model)}")
        ranker = _load_ranker(model, task)
        if not layer_evaluator or index < len(runs):
            require_head(ranker.checkpoint, get_model_name(model))
        row: dict[str, Any] = {"model": get_model_name(model)}
        head_values = None
        if ranker.checkpoint.has_head:
            ranked = rerank_topics(ranker, topics, progress)
            if index < len(runs):
                write_run(Path(runs[index]), ranked, get_model_name(model))
            head_values = measure_queries(measure, topics, ranked)
        if layer_evaluator:
            row |= layer_evaluator.evaluate_layers(ranker, record, head_values)
        values.append(head_values or row.pop("frozen_values"))
        row.pop("frozen_values", None)
        rows.append(row | {measure: fmean(values[-1].values()), "trained_head": head_values is not None})
        if "key" in record and not allow_seen:
            _store_training_result(record["key"], name, rows[-1], measure, counts["queries"])

    tests = [_compare_paired(other, values[0]) for other in values[1:]]
    for row, test, adjusted in zip(rows[1:], tests, adjust_holm([test["p"] for test in tests]), strict=True):
        row["against_first"] = test | {"p_holm": float(adjusted)}
    return {measure: rows[0][measure], **counts, "models": rows}


def _select_unseen_topics(
    topics: list[LabelledTopic], records: list[dict[str, Any]], name: str, allow_seen: bool
) -> tuple[list[LabelledTopic], dict[str, int]]:
    """Return the queries that no model had in train or dev, which all are measured on, and the counts."""
    train_ids, dev_ids = find_seen_queries(records, {topic.id: topic.query for topic in topics})
    excluded_ids = set() if allow_seen else train_ids | dev_ids
    unseen = [topic for topic in topics if topic.id not in excluded_ids]
    if excluded_ids and not unseen:
        raise InputError(
            f"{name}: a model was trained on all of its queries, or chose its checkpoint by them. "
            "Give other queries, or --allow-seen to measure the fit."
        )
    measurable = [topic for topic in unseen if topic.has_distinct_labels]
    if not measurable:
        raise InputError(f"{name}: no query has texts that differ in label, so nothing can be measured.")
    return unseen, {
        "queries": len(measurable),
        "queries_with_one_label": len(unseen) - len(measurable),
        "queries_seen_in_training": len(train_ids),
        "queries_seen_in_dev": len(dev_ids),
    }


def _load_ranker(model: str, task: str, input_format: dict[str, Any] | None = None) -> Ranker:
    """Load `model`. Without an input format it reads as much as fits, and a dialogue's latest turns."""
    checkpoint = load_ranker_checkpoint(get_model_name(model), directory=get_model_directory(model))
    config, default_format = checkpoint.model.config, {"dialogue": RANKING_TASKS[task].format.dialogue}
    config.input_format = input_format or getattr(config, "input_format", default_format)
    return Ranker(checkpoint)


class _LayerEvaluator:
    def __init__(
        self,
        task: str,
        paths: dict[str, str | None],
        read_split: Callable[[Path, str], list[LabelledTopic]],
        test: list[LabelledTopic],
        progress: Progress,
    ) -> None:
        self._task, self._progress = task, progress
        test_digests = {hash_query(topic.query) for topic in test}
        train = exclude_queries(read_split(Path(paths["train"] or ""), "train"), test_digests)
        dev = exclude_queries(read_split(Path(paths["dev"]), "dev"), test_digests) if paths["dev"] else None
        self._splits = [*(sample_topics(split, PROBE_PAIRS) for split in split_topics(train, dev)), test]
        if not all(self._splits):
            raise InputError("The layers need train and dev queries of their own, with distinct labels.")

    def evaluate_layers(
        self, ranker: Ranker, record: dict[str, Any], head_values: QueryValues | None
    ) -> dict[str, Any]:
        """Measure a model's layers and, if Qrelab trained it, its base's, which are its frozen baseline."""
        summary, best_values = self._measure_ranker(ranker)
        row = {"layers": summary, "frozen_values": best_values}
        if head_values and "base" in record:
            input_format = ranker.checkpoint.model.config.input_format
            base = _load_ranker(_find_base_model(record), self._task, input_format)
            summary, best_values = self._measure_ranker(base)
            gain = _compare_paired(head_values, best_values)
            row["base"] = {"model": record["base"], "layers": summary, "gain": gain}
        return row

    def _measure_ranker(self, ranker: Ranker) -> tuple[dict[str, Any], QueryValues]:
        dev, test = measure_layers(ranker, RANKING_TASKS[self._task].measure, self._splits, self._progress)
        dev_means, test_means = ([fmean(layer.values()) for layer in layers] for layers in (dev, test))
        best = dev_means.index(max(dev_means))
        return {"values": test_means, "chosen_on_dev": best + 1, "value": test_means[best]}, test[best]


def _find_base_model(record: dict[str, Any]) -> str:
    """Return the base model's path from its row, if any. A record is shared, so it has only a name."""
    row = Training.objects.filter(key=record["key"]).exclude(base="").first()
    return row.base if row else str(record["base"])


def _compare_paired(values: QueryValues, reference: QueryValues) -> dict[str, float]:
    estimate = run_paired_t_test([values[query] for query in reference], list(reference.values()))
    return {"difference": estimate.value, "low": estimate.low, "high": estimate.high, "p": estimate.p}


def _store_training_result(key: str, data: str, row: dict[str, Any], measure: str, queries: int) -> None:
    result = {"measure": measure, "value": row[measure], "queries": queries}
    if "base" in row:
        result |= {"layers": row["layers"]["values"], "base_layers": row["base"]["layers"]["values"]}
    for training in Training.objects.filter(key=key):
        training.results[data] = result
        training.save(update_fields=["results"])
