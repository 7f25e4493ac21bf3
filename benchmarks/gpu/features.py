"""Times each model feature on a GPU beside its peer, and prints each figure as it is measured."""

import json
import random
import tempfile
import time
from dataclasses import replace
from functools import cache, partial
from itertools import batched
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from scipy.stats import kendalltau

from benchmarks import probe_speed, ranker_training
from benchmarks.ranker_data import get_data_path, load_workload
from ranking.checkpoints import open_encoder
from ranking.data.topics import Candidate, LabelledTopic
from ranking.experts.embedder import Embedder
from ranking.experts.embedding_config import EmbeddingConfig
from ranking.experts.index import open_index
from ranking.experts.retriever import Retriever
from ranking.experts.search import DenseSearcher
from ranking.interventions.config import METHODS, InterventionConfig, LabellerSource
from ranking.interventions.labeller_training import LabellerTrainer
from ranking.interventions.training import InterventionFineTuning
from ranking.probing.config import ProbeConfig as ProbeSettings
from ranking.scoring import Ranker
from ranking.training.config import TrainingConfig
from ranking.training.finetuning import FineTuning

PEER_BATCH_SIZES = (32, 128, 512)
ROUND_COUNT = 2


@cache
def load_workloads():
    """Return pairs by workload. SciFact's texts are all different, so no cache gains from repetition."""
    with get_data_path("beir/scifact/corpus.jsonl").open() as corpus:
        documents = list(map(json.loads, corpus))[:4800]
    with get_data_path("beir/scifact/queries.jsonl").open() as queries:
        claims = [json.loads(line)["text"] for line in queries]
    return {
        "titles": [(claims[index // 12], row["title"]) for index, row in enumerate(documents)],
        "abstracts": [(claims[index // 12], row["text"]) for index, row in enumerate(documents)],
        "pages": load_workload("utsb"),
    }


def time_call(function, round_count=ROUND_COUNT):
    """Return the seconds of the fastest round, and the last round's result."""
    durations = []
    for _ in range(round_count):
        start = time.perf_counter()
        result = function()
        torch.cuda.synchronize()
        durations.append(time.perf_counter() - start)
    return min(durations), result


def time_peer(function):
    """Return `time_call` of `function` at its fastest batch size."""
    timings = [time_call(partial(function, batch_size=size)) for size in PEER_BATCH_SIZES]
    return min(timings, key=lambda timing: timing[0])


def format_rates(count, seconds, peer_seconds):
    return f"{count / seconds:,.0f}/s against {count / peer_seconds:,.0f}, {peer_seconds / seconds:.1f}x"


def time_scoring(name, directory):
    from sentence_transformers import CrossEncoder

    def score_with_empty_cache(ranker, pairs):
        ranker.tokeniser.word_cache.clear()
        return np.array(ranker.score(pairs))

    cpu_ranker, exact_scores = Ranker.load(directory, device="cpu"), {}
    for precision, dtype in [("exact", torch.float32), ("half", torch.float16)]:
        ranker = Ranker.load(directory, precision=precision)
        peer = CrossEncoder(directory, model_kwargs={"dtype": dtype}, activation_fn=torch.nn.Identity())
        for kind, pairs in load_workloads().items():
            seconds, scores = time_call(partial(score_with_empty_cache, ranker, pairs))
            peer_seconds, peer_scores = time_peer(partial(peer.predict, pairs))
            expected = cpu_ranker.score(pairs[:48])
            errors = [abs(values[:48] - expected).max() for values in (scores, peer_scores)]
            groups = zip(batched(exact_scores.setdefault(kind, scores), 12), batched(scores, 12), strict=True)
            tau = np.nanmean([kendalltau(*group).statistic for group in groups])
            print(
                f"{name}, {kind}, {precision}: {format_rates(len(pairs), seconds, peer_seconds)}; "
                f"error against the CPU {errors[0]:.1e} (peer {errors[1]:.1e}); tau with exact {tau:.4f}"
            )


def time_training(name, directory):
    """Time steps 21 to 150, of 32 pairs in mixed precision."""
    for kind in ("titles", "abstracts"):
        pairs = random.Random(0).sample(load_workloads()[kind], 32 * 150)
        ends = [
            train(directory, pairs, 32)
            for train in (ranker_training.train_with_qrelab, ranker_training.train_with_peer)
        ]
        print(f"{name}, {kind}: {format_rates(32 * 130, *(times[-1] - times[19] for times in ends))}")


def time_probing(name, directory):
    """Probe every layer on three tasks, at the paper's settings, from the files to the last score."""
    tasks = ["pos", "syn-arc-pred", "syn-arc-cls"]
    suite = replace(probe_speed.build_suite(directory, tasks, [2000, 500, 1000]), settings=ProbeSettings())
    results = [
        time_call(partial(probe, suite), 1)
        for probe in (probe_speed.probe_with_qrelab, probe_speed.probe_with_peer)
    ]
    (seconds, scores), (peer_seconds, peer_scores) = results
    accuracies = ", ".join(f"{task} {scores[task]:.2f} and {peer_scores[task]:.2f}" for task in tasks)
    print(f"{name}: {seconds:.1f} s against {peer_seconds:.1f}, {peer_seconds / seconds:.1f}x; {accuracies}")


def time_retrieval(name, directory):
    """Encode the abstracts into an index and search it, with the model's encoder as a bi-encoder."""
    from sentence_transformers import SentenceTransformer, util

    pairs = load_workloads()["abstracts"]
    queries, texts = list(dict.fromkeys(query for query, _ in pairs)), [text for _, text in pairs]
    checkpoint, peer = open_encoder(name, Path(directory)), SentenceTransformer(directory)
    retrievers = [Retriever(Embedder(checkpoint, EmbeddingConfig()).cuda()) for _ in range(ROUND_COUNT)]

    def search():
        documents = [(str(index), text) for index, text in enumerate(texts)]
        with tempfile.TemporaryDirectory() as path, open_index(Path(path), name, lambda: documents) as index:
            ranking = DenseSearcher(retrievers.pop(), index).search(
                dict(zip(queries, queries, strict=True)), 10
            )
        return [results[0][1] for results in ranking.values()]

    def search_with_peer(batch_size):
        vectors = [
            peer.encode(side, batch_size=batch_size, convert_to_tensor=True) for side in (queries, texts)
        ]
        return [results[0]["score"] for results in util.semantic_search(*vectors, top_k=10)]

    (seconds, scores), (peer_seconds, peer_scores) = time_call(search), time_peer(search_with_peer)
    error = np.abs(np.subtract(scores, peer_scores)).max()
    print(f"{name}: {format_rates(len(texts), seconds, peer_seconds)}; top scores differ by {error:.1e}")


def time_interventions(name, directory):
    """No other tool does this, so each method is timed beside a plain fine-tuning on the same pairs."""
    topics = [
        LabelledTopic(
            str(number), group[0][0], [Candidate(str(i), text, i % 2) for i, (_, text) in enumerate(group)]
        )
        for number, group in enumerate(batched(load_workloads()["titles"][:1680], 12))
    ]
    source = LabellerSource(directory, str(get_data_path("probes/uner_ewt/dev.iob2.gz")))
    seconds, labeller = time_call(
        LabellerTrainer("ner", source, InterventionConfig(labeller_epochs=1)).train_labeller, 1
    )
    arguments = (directory, "answer", topics[:130], topics[130:], TrainingConfig(epochs=1, checks=1))
    runs = {"plain": partial(FineTuning, *arguments)}
    runs |= {
        method: partial(InterventionFineTuning, *arguments, labeller=labeller, method=method)
        for method in METHODS
    }
    figures = [f"labeller {seconds:.1f} s"]
    for method, build_run in runs.items():
        seconds, history = time_call(build_run().run, 1)
        figures.append(f"{method} {seconds:.1f} s (loss {fmean(loss for _, loss in history.loss):.2f})")
    print(f"{name}: {', '.join(figures)}")
