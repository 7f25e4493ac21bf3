import random
from dataclasses import replace

import numpy as np
import pytest
import torch

from jobs.errors import InputError, Stopped
from ranking.checkpoints import open_encoder
from ranking.probing import encoding
from ranking.probing.cache import ProbeCache
from ranking.probing.config import RANDOM_MODEL, ProbeConfig, ProbedModel, ProbeSuite, TaskFiles
from ranking.probing.probes import Probe, apply_adam_step
from ranking.probing.runner import run_suite
from tests.support.probes import ANIMALS, generate_sentences, write_tagged_splits
from tests.support.tiny_models import WORDS, save_tiny_model

QUICK = ProbeConfig(rate=0.03, epochs=12, batch=40)


def make_suite(model, *tasks, **settings):
    return ProbeSuite("", list(tasks), [ProbedModel("tiny", str(model))], replace(QUICK, **settings))


def get_only_result(results):
    [result], [data] = results.probe_results.values(), results.dataset_stats.values()
    return result, data


@pytest.fixture
def cache(tmp_path):
    return ProbeCache(tmp_path / "cache", 1)


@pytest.mark.parametrize("layer", [1, 3])
def test_a_planted_signal_is_found_in_its_layer(tmp_path, cache, layer):
    directory = save_tiny_model(tmp_path / "model", num_hidden_layers=4, spread=0.4)
    checkpoint = open_encoder("", directory)

    def encode_words(words):
        inputs = checkpoint.tokenizer(" ".join(words), return_tensors="pt")
        return checkpoint.model(**inputs, output_hidden_states=True).hidden_states[layer][0, 1:-1, :3]

    middle = torch.cat([encode_words(words) for words in generate_sentences(20, "middle")]).mean(0)

    def plant_labels(words):
        return (encode_words(words) - middle).argmax(1).tolist()

    files = TaskFiles("pos", **write_tagged_splits(tmp_path, plant_labels, (160, 30, 30)))
    result, _ = get_only_result(run_suite(make_suite(directory, files, batch=8), cache))
    assert result.best_layer == result.layer_scores.argmax() == layer
    assert result.score > 85 and result.layer_scores[0] < 65


def test_shuffled_labels_score_at_chance(tiny, tmp_path, cache):
    rng = random.Random(0)
    paths = write_tagged_splits(tmp_path, lambda words: rng.choices("abcd", k=len(words)), (80, 30, 300))
    result, data = get_only_result(run_suite(make_suite(tiny, TaskFiles("pos", **paths)), cache))
    error = 100 * (0.25 * 0.75 / data["test_targets"]) ** 0.5
    assert np.abs(result.layer_scores - 25).max() < 3 * error


@pytest.mark.parametrize("widths", [[6, 7], [6, 5, 7]])
def test_a_probe_learns_as_torchs_own_layers_do(widths):
    probe, layers = Probe(widths, 0, torch.device("cpu")), [torch.nn.Linear(*widths[:2])]
    reference = torch.nn.Sequential(
        *layers, *([torch.nn.ReLU(), torch.nn.Linear(5, 7)] if widths[2:] else [])
    )
    torch.nn.utils.vector_to_parameters(probe.values[0].clone(), reference.parameters())
    optimiser, rng = torch.optim.Adam(reference.parameters(), 0.01), torch.Generator().manual_seed(0)
    for _ in range(10):
        rows, gold = torch.randn(9, 6, generator=rng), torch.randint(7, (9,), generator=rng)
        probe.backward(rows[None], torch.eye(7)[gold], torch.full((9, 1), 1 / 9))
        apply_adam_step([probe], 0.01)
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(reference(rows), gold).backward()
        optimiser.step()
    torch.testing.assert_close(probe.values[0], torch.nn.utils.parameters_to_vector(reference.parameters()))


def test_the_product_of_two_vectors_or_their_cosine_tells_whether_words_are_the_same(
    headless, tmp_path, cache
):
    paths = {}
    for part in ("train", "dev", "test"):
        pairs = [random.Random(f"{part}{number}").choices(ANIMALS[:3], k=2) for number in range(150)]
        rows = [f"the {a} {n},an big {b},1,2,{int(a == b)}\n" for n, (a, b) in enumerate(pairs)]
        (tmp_path / part).write_text("sentence1,sentence2,index1,index2,label\n" + "".join(rows))
        paths[part] = str(tmp_path / part)
    tasks = TaskFiles("polysemy", **paths), TaskFiles("synonym", **paths | {"train": ""})
    results = run_suite(make_suite(headless, *tasks, sides=True), cache)
    assert [result.epochs.any() for result in results.probe_results.values()] == [True, False]
    assert all(result.score > 85 for result in results.probe_results.values())


def test_baselines_a_control_and_a_random_encoder_are_reported_with_the_score(tiny, tmp_path, cache):
    files = TaskFiles(
        "pos", **write_tagged_splits(tmp_path, lambda words: [index == 0 for index in range(len(words))])
    )
    results = run_suite(make_suite(tiny, files, control=True, random=True, hidden=16), cache)
    result, words = (
        results.probe_results["pos", "", "tiny", "left"],
        sum(map(len, generate_sentences(40, "test"))),
    )
    assert results.dataset_stats["pos", ""]["majority"] == pytest.approx(100 - 100 * 40 / words)
    assert result.score > 95 > results.dataset_stats["pos", ""]["by_word"]
    assert result.control_score > 90  # The words are few, so the MLP memorises them.
    assert results.fingerprints[RANDOM_MODEL] != results.fingerprints["tiny"]
    assert ("pos", "", RANDOM_MODEL, "left") in results.probe_results


def test_each_ranker_meets_the_base_on_the_texts_within_its_own_vocabulary(tiny, tmp_path, cache):
    (tmp_path / "some.txt").write_text(" ".join(word for word in WORDS.split() if word != "cat"))
    (tmp_path / "all.csv").write_text(f"query,text,label\ncat,{' '.join(WORDS.split())},1\n")
    suite = make_suite(tiny, TaskFiles("pos", **write_tagged_splits(tmp_path)), epochs=1, seeds=1)
    rankers = [ProbedModel(name, str(tiny), str(tmp_path / name)) for name in ("some.txt", "all.csv")]
    results = run_suite(replace(suite, models=suite.models + rankers), cache)
    count_without_cat = sum("cat" not in words for words in generate_sentences(40, "test"))
    sizes = [(name, len(result.sources)) for (_, _, name, _), result in results.probe_results.items()]
    assert (
        sizes == [("tiny", count_without_cat), ("tiny", 40), ("some.txt", count_without_cat), ("all.csv", 40)]
        and count_without_cat < 40
    )


def test_without_dev_a_tenth_of_train_is_held_out(tiny, tmp_path, cache):
    paths = write_tagged_splits(tmp_path, sizes=(300, 1, 5)) | {"dev": ""}
    _, data = get_only_result(run_suite(make_suite(tiny, TaskFiles("pos", **paths), epochs=1), cache))
    assert data["train_texts"] + data["dev_texts"] == 300 and 15 < data["dev_texts"] < 45
    paths = write_tagged_splits(tmp_path, sizes=(3, 1, 5)) | {"dev": ""}
    with pytest.raises(InputError, match="too few texts to hold a tenth out"):
        run_suite(make_suite(tiny, TaskFiles("pos", **paths), epochs=1), cache)


def test_a_stopped_suite_resumes_to_the_same_result_and_repeats_no_work(tiny, tmp_path, cache, monkeypatch):
    monkeypatch.setattr(encoding, "_MAX_BATCH_BYTES", 20_000)
    suite, stages = make_suite(tiny, TaskFiles("pos", **write_tagged_splits(tmp_path)), seeds=2), []
    expected, _ = get_only_result(run_suite(suite, ProbeCache(tmp_path / "unbroken", 1)))

    def run(stop=None):
        def progress(stage, done=0, total=None):
            if "tagging" in stage:
                stages.append((stage.removeprefix("tiny, Part-of-speech tagging: "), done))
                if stages[-1] == stop:
                    raise Stopped

        stages.clear()
        return get_only_result(run_suite(suite, cache, progress))[0]

    with pytest.raises(Stopped):
        run(("encoding train", 50))
    [file] = (tmp_path / "cache").iterdir()
    file.write_bytes(file.read_bytes()[:-200])  # as a kill leaves it, within a row
    with pytest.raises(Stopped):
        run(("seed 2, epochs", 1))
    assert stages[0] == ("encoding train", 49)
    run()
    assert {stage for stage, _ in stages} == {"seed 2, epochs"}
    np.testing.assert_array_equal(run().test, expected.test)
    assert stages == []

    write_tagged_splits(tmp_path, lambda words: [word[0] for word in words])
    assert run().score != expected.score
    assert {stage for stage, _ in stages} == {"seed 1, epochs", "seed 2, epochs"}


def test_the_cache_keeps_to_its_bound_and_refuses_a_task_that_cannot_fit(tiny, headless, tmp_path):
    files, directory = TaskFiles("pos", **write_tagged_splits(tmp_path)), tmp_path / "cache"
    directory.mkdir()
    (directory / "notes.txt").write_text("not ours")
    for model in (tiny, headless):
        run_suite(make_suite(model, files, epochs=1), ProbeCache(directory, 250e-6))
        assert 150_000 < sum(path.stat().st_size for path in directory.iterdir()) < 255_000
    assert len(list(directory.glob("*.scores"))) == 2 and (directory / "notes.txt").exists()
    with pytest.raises(InputError, match=r"The vectors of POS take .* Cap the data"):
        run_suite(make_suite(tiny, files), ProbeCache(directory, 100e-6))


def test_a_full_disk_is_left_room_for_the_database(tiny, tmp_path, cache, monkeypatch):
    monkeypatch.setattr("ranking.probing.cache._RESERVED_DISK_BYTES", 10**15)
    with pytest.raises(InputError, match="The disk lacks room"):
        run_suite(make_suite(tiny, TaskFiles("pos", **write_tagged_splits(tmp_path))), cache)


def test_the_number_of_threads_does_not_change_a_probe(tiny, tmp_path):
    suite, threads, curves = (
        make_suite(tiny, TaskFiles("pos", **write_tagged_splits(tmp_path))),
        torch.get_num_threads(),
        [],
    )
    for count in (1, 2):
        torch.set_num_threads(count)
        curves.append(get_only_result(run_suite(suite, ProbeCache(tmp_path / str(count), 1)))[0].layer_scores)
    torch.set_num_threads(threads)
    np.testing.assert_allclose(*curves, atol=0.5)
