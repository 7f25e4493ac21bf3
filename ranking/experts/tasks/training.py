"""The jobs that train a retriever's gate or its experts."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from annotation.formats.options import get_read_options
from jobs.errors import InputError
from jobs.progress import Progress
from ranking.checkpoints import open_encoder
from ranking.config import get_model_name
from ranking.data.datasets import read_topics
from ranking.data.read_options import accept_read_options
from ranking.data.topics import hash_query
from ranking.experts.config import ExpertsConfig
from ranking.experts.embedding_config import TextRole
from ranking.experts.gate import Gate
from ranking.experts.lessons import evaluate_gate
from ranking.experts.levels import read_labelled_texts
from ranking.experts.retriever import Retriever
from ranking.experts.training import fit_gate, fit_retriever
from ranking.hub import get_model_directory
from ranking.models import BloomModel
from ranking.training.config import TrainingConfig
from ranking.training.driver import OutputDirectory, summarise_training


@accept_read_options
def train_gate(
    progress: Progress,
    *,
    model: str,
    encoder: str,
    prompts: dict[TextRole, str],
    train: str,
    dev: str | None,
    tests: Sequence[str],
    out: str,
    settings: dict[str, Any],
    allow_seen: bool = False,
) -> dict[str, Any]:
    """Train a gate from `model`, save it with the bi-encoder `encoder`, and return its metrics."""
    output, texts = OutputDirectory(Path(out)), read_labelled_texts(Path(train), progress)
    dev_data = read_labelled_texts(Path(dev), progress) if dev else None
    test_sets = [(Path(test).name, read_labelled_texts(Path(test), progress)) for test in tests]
    get_read_options().check_columns_applied()
    seen = {hash_query(row.text) for row in texts + (dev_data or [])}
    for name, rows in test_sets:
        if not allow_seen and all(hash_query(row.text) in seen for row in rows):
            raise InputError(
                f"{name}: every text is also in train or dev. Give another --test, or --allow-seen to "
                "measure the fit."
            )
    progress("Opening the models")
    retriever = Retriever.load_for_job(encoder, prompts=prompts)
    checkpoint = open_encoder(get_model_name(model), get_model_directory(model))
    metadata, config = {"base": get_model_name(model), "source": Path(train).name}, TrainingConfig(**settings)
    record = fit_gate(retriever, checkpoint, texts, dev_data, config, output, metadata, progress)
    BloomModel.objects.get_or_create(model=out)
    progress("Testing")
    gate = Gate.load(get_model_name(out), output.path)
    results = [{"file": name} | evaluate_gate(gate, rows, seen, allow_seen) for name, rows in test_sets]
    return _summarise_record(record) | {"tests": results}


@accept_read_options
def train_experts(
    progress: Progress,
    *,
    model: str,
    gate: str | None,
    prompts: dict[TextRole, str],
    design: dict[str, Any],
    train: str,
    dev: str | None,
    out: str,
    settings: dict[str, Any],
    keep_own_id: bool = False,
) -> dict[str, Any]:
    """Train the retriever `model` as `design` says, and return its dev metrics."""
    output, experts_config = OutputDirectory(Path(out)), ExpertsConfig(**design)
    progress("Opening the model")
    retriever = Retriever.load_for_job(model, gate, prompts)
    if experts_config.mixture == "bloom":
        retriever.require_gate()
    topics = read_topics(Path(train), "train", progress, keep_own_id=keep_own_id)
    dev_data = read_topics(Path(dev), "dev", progress, keep_own_id=keep_own_id) if dev else None
    get_read_options().check_columns_applied()
    metadata = {"base": get_model_name(model), "source": Path(train).name}
    config = TrainingConfig(**settings)
    record = fit_retriever(retriever, experts_config, topics, dev_data, config, output, metadata, progress)
    if retriever.gate:
        BloomModel.objects.get_or_create(model=out)
    return _summarise_record(record)


def _summarise_record(record: dict[str, Any]) -> dict[str, Any]:
    return {"examples": record["items"], "left_for_dev": record["left_for_dev"]} | summarise_training(record)
