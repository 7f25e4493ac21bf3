"""Fine-tune a ranker with one factor and method, on the plain ranker's seed, pairs and steps."""

from dataclasses import replace
from typing import Any

import torch

from annotation.text.hashing import hash_content
from jobs.errors import InputError
from jobs.progress import Progress, ignore_progress
from ranking.batches import get_default_device
from ranking.checkpoints import Checkpoint
from ranking.config import RANKING_TASKS
from ranking.encoder import has_bert_architecture
from ranking.interventions.config import METHODS, InterventionConfig
from ranking.interventions.lessons import FactorLesson, JointLesson
from ranking.labellers import FACTORS
from ranking.labellers.base import Labeller
from ranking.labellers.features import FeatureCheckpoint, attach_labeller
from ranking.training.checkpointing import CheckpointStore
from ranking.training.driver import train_model
from ranking.training.finetuning import FineTuning
from ranking.training.lessons import RankingLesson
from ranking.training.loop import TrainingHistory


def require_supported_model(checkpoint: Checkpoint, name: str) -> None:
    """Raise `InputError` unless `checkpoint` has a BERT architecture and no feature intervention."""
    if not has_bert_architecture(checkpoint.model.config):
        model_type = checkpoint.model.config.model_type
        raise InputError(f"{name} is a {model_type} model. Interventions need BERT, RoBERTa or ELECTRA.")
    if isinstance(checkpoint, FeatureCheckpoint):
        raise InputError(f"{name} has a feature intervention already. Start from a model without one.")


class InterventionFineTuning(FineTuning):
    """`factor_store` checkpoints the parameter method's first stage. Other arguments go to `FineTuning`."""

    def __init__(
        self,
        base: str,
        /,
        *arguments: Any,
        labeller: Labeller,
        method: str,
        plan: InterventionConfig | None = None,
        factor_store: CheckpointStore | None = None,
        **options: Any,
    ) -> None:
        if method not in METHODS:
            raise InputError(f"The method is one of {', '.join(METHODS)}, not {method!r}.")
        super().__init__(base, *arguments, **options)
        require_supported_model(self.checkpoint, base)
        self.labeller, self.method, self.plan = labeller, method, plan or InterventionConfig()
        details = {"factor": FACTORS[labeller.factor], "method": method, "labeller": labeller.record["name"]}
        if method == "feature":
            self.checkpoint = attach_labeller(self.checkpoint, labeller)
        elif method == "parameter":
            details |= {"rate": self.plan.factor_rate, "samples": self.plan.factor_samples}
        self.record["intervention"], self._factor_store = details, factor_store
        self.key = self.record["key"] = hash_content(self.key, details, labeller.compute_digest())
        self._joint: JointLesson | None = None

    def build_lesson(self, progress: Progress) -> RankingLesson:
        """Return the joint lesson for the objective method, and the plain one otherwise."""
        if self.method != "objective":
            return super().build_lesson(progress)
        torch.manual_seed(self.config.seed)
        arguments = (RANKING_TASKS[self.task], self.config, self.train, self.dev, progress)
        self._joint = JointLesson(self.checkpoint, self.labeller, *arguments)
        return self._joint

    def run(self, progress: Progress = ignore_progress, *arguments: Any, **options: Any) -> TrainingHistory:
        """Run `FineTuning.run`, after the first stage if the method is "parameter"."""
        if self.method == "parameter":
            self._learn_factor(progress)
        history = super().run(progress, *arguments, **options)
        if self._joint:
            self.record["intervention"]["weight"] = self._joint.balance.weight.item()
        return history

    def _learn_factor(self, progress: Progress) -> None:
        plan, store = self.plan, self._factor_store
        config = replace(self.config, epochs=1, checks=1, rate=plan.factor_rate, samples=plan.factor_samples)
        train, dev = (
            [(topic.query, candidate.text) for topic in topics for candidate in topic.judged]
            for topics in (self.train, self.dev)
        )
        self.checkpoint.model.to(get_default_device())
        torch.manual_seed(config.seed)
        lesson = FactorLesson(self.checkpoint, self.labeller, config, train, dev)
        history = train_model(lesson, config, stage="Learning the tags", progress=progress, store=store)
        self.record["intervention"]["tag_loss"] = -history.best[1]
