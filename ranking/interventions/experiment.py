"""Train the plain ranker and each intervention for each seed, reusing finished trials on disk."""

import json
import random
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import product, starmap
from pathlib import Path
from typing import Any, NamedTuple

from annotation.text.hashing import hash_content
from jobs.errors import InputError
from jobs.progress import Progress, ignore_progress
from ranking.batches import get_default_device
from ranking.checkpoints import read_training_record
from ranking.config import RANKING_TASKS, get_model_name
from ranking.data.splits import exclude_queries
from ranking.data.topics import LabelledTopic, hash_query
from ranking.evaluation.reranking import iter_pairs, measure_queries, rerank_topics
from ranking.hub import get_model_directory
from ranking.interventions.config import PLAIN, InterventionConfig, LabellerSource
from ranking.interventions.labeller_training import build_conflict_error, load_or_train_labellers
from ranking.interventions.training import InterventionFineTuning, require_supported_model
from ranking.labellers.base import Labeller
from ranking.labellers.features import TaggingTokeniser
from ranking.labellers.storage import write_json_atomically
from ranking.scoring import Ranker
from ranking.training.checkpointing import FileCheckpointStore
from ranking.training.config import TrainingConfig
from ranking.training.finetuning import FineTuning
from ranking.training.lessons import list_item_pairs

TRIALS_DIRECTORY = "trials"  # holds each ranker's results and unfinished training states
_METADATA_KEYS = ["task", "base", "source", "pairs", "measure", "settings"]
_COUNTED_PAIRS = 1000  # the approximate maximum of test pairs in which tags are counted

Result = dict[str, Any]


@dataclass
class RetrievalData:
    """A retrieval task's splits. Without `dev`, a tenth of the training queries are held out."""

    task: str
    train: Sequence[LabelledTopic]
    dev: Sequence[LabelledTopic] | None
    test: Sequence[LabelledTopic]
    source: str = ""


class _Condition(NamedTuple):
    key: str  # equal for conditions that must give the same rankers
    labeller: Labeller | None = None
    method: str = PLAIN

    @property
    def name(self) -> str:
        return f"{self.labeller.factor}-{self.method}" if self.labeller else PLAIN


class InterventionExperiment:
    """`model` is an absolute path, or else a name on the hub. No test query is ever trained on."""

    def __init__(
        self,
        directory: Path,
        model: str,
        data: RetrievalData,
        config: TrainingConfig,
        plan: InterventionConfig,
    ) -> None:
        self._directory, self._task, self._config, self._plan = directory, data.task, config, plan
        self._trials_directory, name = directory / TRIALS_DIRECTORY, get_model_name(model)
        test_digests = {hash_query(topic.query) for topic in data.test}
        train = exclude_queries(data.train, test_digests)
        dev = data.dev and exclude_queries(data.dev, test_digests)
        if not train or dev == []:
            split = "dev" if train else "training"
            raise InputError(f"Every {split} query is in the test data too. Give others for test.")
        self._arguments = (name, data.task, train, dev)
        self._options: dict[str, Any] = {"source": data.source, "directory": get_model_directory(model)}
        plain = FineTuning(*self._arguments, config, **self._options)
        require_supported_model(plain.checkpoint, name)
        self._checkpoint = plain.checkpoint
        seen = {*plain.record["train_queries"], *plain.record["dev_queries"]}  # by the base, too
        self._test = [topic for topic in exclude_queries(data.test, seen) if topic.has_distinct_labels]
        if not self._test:
            raise InputError(f"No test query that is new to {name} has texts that differ in label.")
        self._plain = self._require_no_conflict(_Condition(hash_content(plain.key, *self._test)))
        self._metadata = {key: plain.record[key] for key in _METADATA_KEYS} | {
            "plan": asdict(plan),
            "epoch_pairs": len(list_item_pairs(plain.build_lesson(ignore_progress).items(random.Random(0)))),
            "left_for_test": len(data.train) - len(train),
            "queries": len(self._test),
            "left_out": len(data.test) - len(self._test),
        }

    def run_trials(self, sources: dict[str, LabellerSource], methods: list[str], progress: Progress) -> None:
        """Run every trial, and write the task's result: its metadata, `labellers` and `trials`."""
        labellers = load_or_train_labellers(sources, self._plan, self._directory / "labellers", progress)
        conditions = [self._plain, *starmap(self._build_condition, product(labellers, methods))]
        seeds = range(self._config.seed, self._config.seed + self._plan.seeds)
        trials: list[Result] = []

        def report_progress(stage: str, done: int = 0, total: int | None = None) -> None:
            progress(f"Ranker {len(trials) + 1} of {len(conditions) * len(seeds)}. {stage}", done, total)

        for condition, seed in product(conditions, seeds):
            trials.append(self._run_trial(condition, seed, report_progress))
        progress("Counting the tags")
        results = {"labellers": list(map(self._describe_labeller, labellers)), "trials": trials}
        write_json_atomically(self._trials_directory / f"{self._task}.json", self._metadata | results)

    def _build_condition(self, labeller: Labeller, method: str) -> _Condition:
        options = (self._plan.factor_rate, self._plan.factor_samples) if method == "parameter" else ()
        key = hash_content(self._plain.key, labeller.compute_digest(), method, options)
        return self._require_no_conflict(_Condition(key, labeller, method))

    def _require_no_conflict(self, condition: _Condition) -> _Condition:
        directory = self._directory / self._task / condition.name
        if any(directory.glob("*")) and read_training_record(directory).get("experiment") != condition.key:
            raise build_conflict_error(directory, "ranker")
        return condition

    def _run_trial(self, condition: _Condition, seed: int, progress: Progress) -> Result:
        """Return the trial's result, training it if needed. Only the first seed's ranker is saved."""
        key, labeller, method = condition
        path = self._trials_directory / f"{self._task}-{condition.name}-{seed}-{key[:16]}.json"
        if path.exists():
            return dict(json.loads(path.read_bytes()))
        state_paths = [path.with_suffix(suffix) for suffix in (".pt", ".first.pt")]
        store, factor_store = map(FileCheckpointStore, state_paths)
        arguments = (*self._arguments, replace(self._config, seed=seed))
        options: dict[str, Any] = {"plan": self._plan, "method": method, "factor_store": factor_store}
        tuning = (
            InterventionFineTuning(*arguments, labeller=labeller, **options, **self._options)
            if labeller
            else FineTuning(*arguments, **self._options)
        )
        tuning.run(progress, store)
        if seed == self._config.seed:
            tuning.record["experiment"] = key
            tuning.save(self._directory / self._task / condition.name)
        ranked = rerank_topics(Ranker(tuning.checkpoint), self._test, progress)
        trial: Result = {"factor": labeller and labeller.factor, "method": method, "seed": seed}
        trial["weight"] = tuning.record["intervention"].get("weight") if labeller else None
        trial["values"] = measure_queries(RANKING_TASKS[self._task].measure, self._test, ranked)
        write_json_atomically(path, trial)
        for state_path in state_paths:
            state_path.unlink(missing_ok=True)
        return trial

    def _describe_labeller(self, labeller: Labeller) -> Result:
        pairs = list(iter_pairs(self._test))
        self._checkpoint.model.to(get_default_device())  # where the tagger puts the labeller
        sample = pairs[:: -(-len(pairs) // _COUNTED_PAIRS)]
        tags = TaggingTokeniser(self._checkpoint, labeller).count_tags(sample)
        return {"factor": labeller.factor, "tags": tags} | labeller.record

    def read_results(self) -> list[Result]:
        """Return the latest result of each task that has run in the output directory."""
        paths = [self._trials_directory / f"{task}.json" for task in RANKING_TASKS]
        return [json.loads(path.read_bytes()) for path in paths if path.exists()]
