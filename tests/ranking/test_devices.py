"""The same checks on the CPU and on a GPU. They use unittest, since a GPU host may have no pytest."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from statistics import fmean

import torch

from ranking import kernels
from ranking.config import RANKING_TASKS
from ranking.encoder import Encoder
from ranking.evaluation.reranking import iter_pairs, measure_queries, rerank_topics
from ranking.scoring import Ranker
from ranking.training.config import TrainingConfig
from ranking.training.finetuning import prepare_checkpoint
from ranking.training.lessons import RankingLesson
from ranking.training.loop import Trainer
from tests.support.tiny_models import make_planted_topics, save_tiny_model

PAIRS = [
    *iter_pairs(make_planted_topics(20)),
    *(("cat", "good dog " * length) for length in (90, 90, 150, 400)),
]


class CpuTests(unittest.TestCase):
    device = "cpu"

    def setUp(self):
        self.directory = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def test_exact_scores_are_the_models_own(self):
        for kind, options in [("bert", {}), ("roberta", {}), ("deberta-v2", {"pooler_hidden_size": 32})]:
            ranker = Ranker.load(save_tiny_model(self.directory / kind, kind, **options), device=self.device)
            texts = zip(*PAIRS, strict=True)
            inputs = ranker.checkpoint.tokenizer(*texts, padding=True, truncation=True, return_tensors="pt")
            with torch.no_grad():
                expected = ranker.checkpoint.model(**inputs.to(self.device)).logits[:, 0].tolist()
            torch.testing.assert_close(ranker.score(PAIRS), expected, atol=1e-4, rtol=0)

    def test_exact_scores_at_berts_width_are_those_of_float64(self):
        shape = {"hidden_size": 768, "num_attention_heads": 12, "intermediate_size": 3072}
        ranker = Ranker.load(save_tiny_model(self.directory, spread=0.05, **shape), device=self.device)
        actual = ranker.score(PAIRS[-6:-1])
        with torch.no_grad():
            inputs = ranker.pack_inputs(ranker.tokeniser(PAIRS[-6:-1])).to_padded(0)
            expected = ranker.checkpoint.model.double()(**inputs).logits[:, 0].tolist()
        torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)

    def test_gradients_in_mixed_precision_are_the_models_own(self):
        ranker = Ranker.load(save_tiny_model(self.directory, spread=0.1), device=self.device)
        model, batch = ranker.checkpoint.model, ranker.pack_inputs(ranker.tokeniser(PAIRS))
        with torch.autocast(self.device):
            packed_logits = Encoder(model, kernels.build_trainable_dense).compute_logits(batch)
        weights = [tensor for tensor in model.parameters() if tensor.dim() == 2]
        actual, expected = (
            torch.autograd.grad(logits.square().sum(), weights)
            for logits in (packed_logits, model(**batch.to_padded(0)).logits)
        )
        for tensor, expected_tensor in zip(actual, expected, strict=True):
            self.assertLess((tensor - expected_tensor).norm(), 0.1 * expected_tensor.norm())

    def test_half_precision_is_close_and_keeps_its_head_in_full(self):
        exact = Ranker.load(save_tiny_model(self.directory), device=self.device)
        half = Ranker.load(self.directory, precision="half", device=self.device)
        torch.testing.assert_close(half.score(PAIRS), exact.score(PAIRS), atol=0.1, rtol=0)
        model = half.checkpoint.model
        self.assertEqual(model.classifier.weight.dtype, torch.float32)
        self.assertEqual(model.bert.encoder.layer[0].output.dense.weight.element_size(), 2)

    def test_training_in_mixed_precision_learns(self):
        checkpoint = prepare_checkpoint(
            str(save_tiny_model(self.directory, head=False, spread=0.1)), "answer", 0
        )
        checkpoint.model.to(self.device)
        config, test = (
            TrainingConfig(epochs=6, batch=16, rate=3e-3, checks=2),
            make_planted_topics(30, start=100),
        )
        lesson = RankingLesson(
            checkpoint,
            RANKING_TASKS["answer"],
            config,
            make_planted_topics(40),
            make_planted_topics(8, start=40),
        )
        Trainer(lesson, config, mixed=True).run()
        ranked = rerank_topics(Ranker(checkpoint, device=self.device), test)
        self.assertGreater(fmean(measure_queries("R@1", test, ranked).values()), 0.9)


class MinimalHostTests(unittest.TestCase):
    def test_the_gpu_tests_need_none_of_the_other_packages(self):
        missing_packages = (
            "celery chardet django interpret openpyxl pytest resiliparse w3lib Stemmer wordfreq"
        )
        code = (
            f"import sys; sys.modules.update(dict.fromkeys({missing_packages.split()}))\n"
            "import tests.ranking.test_gpu"
        )
        process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
        self.assertEqual(process.returncode, 0, process.stderr)


@unittest.skipUnless(torch.cuda.is_available(), "needs a GPU")
class GpuTests(CpuTests):
    device = "cuda"

    def test_scoring_recovers_from_a_real_out_of_memory_error(self):
        ranker, pairs = Ranker.load(save_tiny_model(self.directory, intermediate_size=4096)), PAIRS[-1:] * 256
        expected, budget = ranker.score(pairs), ranker.runner.token_budget
        torch.cuda.empty_cache()
        torch.cuda.set_per_process_memory_fraction(500e6 / torch.cuda.mem_get_info()[1])
        self.addCleanup(torch.cuda.set_per_process_memory_fraction, 1.0)
        torch.testing.assert_close(ranker.score(pairs), expected, atol=1e-4, rtol=0)
        self.assertLess(ranker.runner.token_budget, budget)
