"""Encoding beside sentence-transformers' default, then the index, search and re-ranking.

    python -m benchmarks.experts_speed DIRECTORY/gate

The contenders take turns, and each one's better round counts. The index holds random rows, since only
its size matters here.
"""

import random
import sys
import tempfile
import time
from pathlib import Path
from statistics import median, quantiles

import psutil
import torch

from benchmarks.experts_data import load_questions
from benchmarks.ranker_data import get_data_path
from ranking.data.beir import read_documents
from ranking.experts.config import DEFAULT_ENCODER
from ranking.experts.expertise import BlendParameters
from ranking.experts.index import open_index
from ranking.experts.personaliser import Personaliser
from ranking.experts.retriever import Retriever
from ranking.experts.search import DenseSearcher
from ranking.experts.user_queries import UserQuery

DOCUMENTS, CANDIDATES, HISTORY = 200_000, 1000, 100


def time_call(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def time_encoding(workloads):
    from sentence_transformers import SentenceTransformer

    peer, qrelab = SentenceTransformer(DEFAULT_ENCODER, device="cpu"), Retriever.load()
    for name, texts in workloads.items():
        rounds = [
            (time_call(peer.encode, texts), time_call(qrelab.encode, texts, "document")) for _ in range(2)
        ]
        (slow, expected), (fast, results) = (
            min(samples, key=lambda item: item[0]) for samples in zip(*rounds, strict=True)
        )
        rates = f"{len(texts) / slow:.1f} and {len(texts) / fast:.1f} texts/s, {slow / fast:.2f}x"
        print(f"{name} ({len(texts)}): {rates}, largest error {abs(results.numpy() - expected).max():.1e}")


def measure_private_memory():
    """Return resident memory in MB, excluding file-backed pages."""
    memory = psutil.Process().memory_info()
    return (memory.rss - memory.shared) / 1e6


def time_search(model, queries, directory):
    memory = [measure_private_memory()]

    def record_memory(stage, done=0, total=None):
        if done % 512 == 0:
            memory.append(measure_private_memory())

    def generate_documents():
        return ((f"d{number}", "") for number in range(DOCUMENTS))

    with open_index(directory, "random", generate_documents, progress=record_memory) as index:
        for part, width in [(model.embedder, model.embedder.width), (model.gate, 6)]:
            index.get_or_compute_column(
                part.compute_fingerprint(),
                width,
                "",
                lambda _, width=width: (torch.rand(width) for _ in generate_documents()),
            )
        searcher = DenseSearcher(model, index, record_memory)
        searcher.get_vectors([0])
        print(f"Building an index of {DOCUMENTS:,} documents took {max(memory) - memory[0]:.0f} MB more")
        seconds, _ = time_call(searcher.search, dict(enumerate(queries[:300])), 100)
        print(f"Searching it for 300 queries: {seconds:.2f} s, {max(memory) - memory[0]:.0f} MB more")
        time_reranking(Personaliser(searcher, rescore=True), model, queries[:200])


def time_reranking(personaliser, model, queries):
    rng, times = random.Random(0), {"query encoded before": [], "query's encoding and gate included": []}
    for text in queries:
        ids = [f"d{number}" for number in rng.sample(range(DOCUMENTS), CANDIDATES + HISTORY)]
        query = UserQuery("q", text, "user", ids[:HISTORY], dict.fromkeys(ids[HISTORY:], 1.0), set())
        encoding, [vector] = time_call(model.encode, [text], "query")
        gathering, case = time_call(personaliser.build_case, query, vector)
        ordering, _ = time_call(
            case.rank_candidates, BlendParameters(0.5, -1)
        )  # so that the whole history counts
        for samples, seconds in zip(times.values(), (0, encoding), strict=True):
            samples.append(1000 * (seconds + gathering + ordering))
    for name, samples in times.items():
        spread = f"median {median(samples):.1f} ms, 95th percentile {quantiles(samples, n=20)[-1]:.1f} ms"
        print(f"Re-ranking {CANDIDATES:,} candidates, {name}: {spread}")


def main(model):
    rng = random.Random(0)
    abstracts = [text for _, text in read_documents(get_data_path("beir/scifact/corpus.jsonl"))]
    short = rng.sample([row["question"] for row in load_questions()], 1000)
    with tempfile.TemporaryDirectory() as directory:
        time_search(Retriever.load(model), short, Path(directory))
    time_encoding({"SciFact abstracts": rng.sample(abstracts, 160), "Questions": short})


if __name__ == "__main__":
    main(sys.argv[1])
