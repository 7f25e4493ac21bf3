"""Each model feature on a GPU against its result on the CPU. They use unittest, like test_devices."""

import tempfile
import unittest
from pathlib import Path
from statistics import fmean
from unittest import mock

import numpy as np
import torch

from ranking import gpu_kernels
from ranking.checkpoints import open_encoder
from ranking.evaluation.reranking import iter_pairs, measure_queries, rerank_topics
from ranking.experts.config import ExpertsConfig
from ranking.experts.embedder import pool_states
from ranking.experts.embedding_config import POOLING_MODES
from ranking.experts.index import open_index
from ranking.experts.levels import LabelledText
from ranking.experts.retriever import Retriever
from ranking.experts.search import DenseSearcher
from ranking.experts.training import fit_gate, fit_retriever
from ranking.interventions.config import InterventionConfig, LabellerSource
from ranking.interventions.labeller_training import LabellerTrainer
from ranking.interventions.training import InterventionFineTuning
from ranking.probing.cache import ProbeCache
from ranking.probing.config import ProbeConfig as ProbeSettings
from ranking.probing.config import ProbedModel, ProbeSuite, TaskFiles
from ranking.probing.runner import run_suite
from ranking.scoring import Ranker
from ranking.training.config import TrainingConfig
from ranking.training.driver import OutputDirectory
from tests.support.factors import write_factors
from tests.support.probes import write_tagged_splits
from tests.support.tiny_models import make_planted_topics, save_tiny_model

PAIRS = [
    *iter_pairs(make_planted_topics(20)),
    *(("cat", "good dog " * length) for length in (31, 90, 150, 400)),
]
COLOURS = ["red", "green", "blue", "black", "cat", "dog"]


def run_on_cpu(function):
    with mock.patch("torch.cuda.is_available", return_value=False):
        return function()


@unittest.skipUnless(torch.cuda.is_available(), "needs a GPU")
class GpuAgainstCpu(unittest.TestCase):
    def setUp(self):
        self.directory = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.encoder = save_tiny_model(
            self.directory / "encoder", head=False, spread=0.1, num_attention_heads=2
        )

    def test_each_attention_kernel_gives_the_cpu_scores(self):
        model = save_tiny_model(self.directory / "ranker", hidden_size=128, spread=0.1)
        expected = Ranker.load(model, device="cpu").score(PAIRS)
        for replaced in ([], ["select_packed_attention"]):
            stubs = {name: mock.Mock(return_value=None) for name in replaced}
            for precision, tolerance in [("exact", 1e-4), ("half", 0.03)]:
                with self.subTest(replaced, precision=precision), mock.patch.dict(vars(gpu_kernels), stubs):
                    scores = Ranker.load(model, precision=precision).score(PAIRS)
                    torch.testing.assert_close(scores, expected, atol=tolerance, rtol=0)

    def test_probes_score_as_on_the_cpu(self):
        graph_path = str(write_factors(self.directory)["sem-arc-cls"])
        sentences = Path(graph_path).read_text().split("\n\n")
        Path(graph_path).write_text("\n\n".join(sentences[:150]))
        (self.directory / "test.sdp").write_text(
            "\n\n".join(["#SDP 2015\n" + sentences[150], *sentences[151:]])
        )
        arcs = TaskFiles("sem-arc-cls", train=graph_path, test=str(self.directory / "test.sdp"))
        for hidden in (0, 16):
            settings = ProbeSettings(rate=0.01, epochs=20, batch=20, hidden=hidden, control=True)
            tasks = [TaskFiles("pos", **write_tagged_splits(self.directory)), arcs]
            suite = ProbeSuite("", tasks, [ProbedModel("tiny", str(self.encoder))], settings)

            def probe(suite=suite):
                return run_suite(
                    suite, ProbeCache(Path(tempfile.mkdtemp(dir=self.directory)), 1)
                ).probe_results

            outcomes = probe()
            for key, expected in run_on_cpu(probe).items():
                np.testing.assert_allclose(outcomes[key].layer_scores, expected.layer_scores, atol=1)
                np.testing.assert_allclose(outcomes[key].epochs, expected.epochs, atol=1)

    def test_intervened_rankers_learn_and_score_as_on_the_cpu(self):
        paths, test_topics = write_factors(self.directory), make_planted_topics(30, start=100)
        data = (
            make_planted_topics(40),
            make_planted_topics(8, start=40),
            TrainingConfig(epochs=6, batch=16, rate=3e-3, checks=2),
        )
        methods = {"synonym": "feature", "sem-arc-cls": "parameter", "ner": "objective", "keyword": "feature"}
        for factor, method in methods.items():
            with self.subTest(factor):
                plan = InterventionConfig(labeller_epochs=3, labeller_rate=5e-3)
                labeller = LabellerTrainer(
                    factor, LabellerSource(str(self.encoder), str(paths[factor])), plan
                ).train_labeller()
                run = InterventionFineTuning(
                    str(self.encoder), "answer", *data, labeller=labeller, method=method
                )
                run.run()
                run.save(self.directory / factor)
                ranker = Ranker.load(self.directory / factor)
                self.assertGreater(
                    fmean(measure_queries("R@1", test_topics, rerank_topics(ranker, test_topics)).values()),
                    0.9,
                )
                expected = Ranker.load(self.directory / factor, device="cpu").score(PAIRS[:40])
                torch.testing.assert_close(ranker.score(PAIRS[:40]), expected, atol=1e-4, rtol=0)

    def test_pooling_and_its_gradient_are_those_of_the_cpu(self):
        results, states = [], torch.randn(20, 8, generator=torch.Generator().manual_seed(0))
        for device in ("cpu", "cuda"):
            leaf = states.to(device, copy=True).requires_grad_()
            vectors = pool_states(leaf, [1, 12, 7], tuple(POOLING_MODES), 2)
            results.append([vectors.cpu(), torch.autograd.grad(vectors.square().sum(), leaf)[0].cpu()])
        torch.testing.assert_close(*results)

    def test_a_trained_gate_and_experts_retrieve_as_on_the_cpu(self):
        texts = [f"{COLOURS[number % 6]} {number}" for number in range(240)]
        labelled = [LabelledText(text, tuple(word in text for word in COLOURS)) for text in texts]
        settings, about = (
            TrainingConfig(epochs=12, rate=3e-3, head_rate=2e-2, checks=1),
            {"base": "", "source": ""},
        )
        gate_output, start = OutputDirectory(self.directory / "gate"), open_encoder("", self.encoder)
        record = fit_gate(Retriever.load(self.encoder), start, labelled, None, settings, gate_output, about)
        self.assertGreater(record["best"][1], 0.9)
        for tune_encoder in (False, True):
            output, design = (
                OutputDirectory(self.directory / str(tune_encoder)),
                ExpertsConfig(tune_encoder=tune_encoder),
            )
            fit_retriever(
                Retriever.load(gate_output.path),
                design,
                make_planted_topics(40),
                None,
                settings,
                output,
                about,
            )

            def search(output=output):
                index_directory = Path(tempfile.mkdtemp(dir=self.directory))
                with open_index(index_directory, "", lambda: zip(texts, texts, strict=True)) as index:
                    return dict(
                        DenseSearcher(Retriever.load(output.path), index).search({"q": "red"}, 240)["q"]
                    )

            torch.testing.assert_close(search(), run_on_cpu(search), atol=1e-4, rtol=0)
