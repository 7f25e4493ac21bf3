"""The usual probing script: transformers in padded batches, features kept, one probe trained per layer.

It takes its instances from Qrelab's readers and has the same settings, so only the method differs.
"""

import copy
import random
from pathlib import Path

import torch
from transformers import AutoModel, AutoTokenizer

from ranking.probing.catalog import PROBING_TASKS
from ranking.probing.splits import read_split

BATCH = 32
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def extract_features(model, tokenizer, instances):
    """Return a tensor by layer, target and feature for each sentence."""
    results = []
    for start in range(0, len(instances), BATCH):
        batch = instances[start : start + BATCH]
        words = [list(item.words) for item in batch]
        inputs = tokenizer(words, is_split_into_words=True, padding=True, return_tensors="pt").to(DEVICE)
        with torch.inference_mode():
            states = torch.stack(model(**inputs, output_hidden_states=True).hidden_states)
        for row, item in enumerate(batch):
            last = {word: position for position, word in enumerate(inputs.word_ids(row))}
            indices = torch.tensor([[last.get(word, 0) for word in target.words] for target in item.targets])
            vectors = states[:, row, indices].unbind(2)
            results.append(torch.cat([*vectors, vectors[0] * vectors[1]], 2) if vectors[1:] else vectors[0])
    return results


def fit_probe(features, gold, layer, classes, settings):
    """Return the dev and test accuracy of the best epoch."""
    whole = {
        part: (torch.cat([item[layer] for item in features[part]]), torch.cat(gold[part]))
        for part in ("dev", "test")
    }
    probe = torch.nn.Linear(whole["dev"][0].shape[1], classes, device=DEVICE)
    optimiser = torch.optim.Adam(probe.parameters(), settings.rate)

    @torch.no_grad()
    def evaluate_split(part):
        logits, expected = probe(whole[part][0]), whole[part][1]
        return 100 * (logits.argmax(1) == expected).float().mean().item(), torch.nn.functional.cross_entropy(
            logits, expected
        )

    order, best, lowest, stale_epochs, best_state = list(range(len(gold["train"]))), -1, torch.inf, 0, None
    for _ in range(settings.epochs):
        random.shuffle(order)
        for start in range(0, len(order), settings.batch):
            batch_indices = order[start : start + settings.batch]
            logits = probe(torch.cat([features["train"][position][layer] for position in batch_indices]))
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(
                logits, torch.cat([gold["train"][position] for position in batch_indices])
            ).backward()
            optimiser.step()
        score, loss = evaluate_split("dev")
        stale_epochs = 0 if score > best or loss < lowest else stale_epochs + 1
        if score > best:
            best_state = copy.deepcopy(probe.state_dict())
        best, lowest = max(best, score), min(lowest, loss)
        if stale_epochs == settings.patience:
            break
    probe.load_state_dict(best_state)
    return best, evaluate_split("test")[0]


def probe_suite(suite):
    """Return each task's test accuracy in the layer that is best on dev."""
    random.seed(0)
    torch.manual_seed(0)
    name = suite.models[0].model
    model, tokenizer, scores = AutoModel.from_pretrained(name), AutoTokenizer.from_pretrained(name), {}
    model.to(DEVICE, torch.float32).eval()
    for files in suite.tasks:
        features, gold, numbers = {}, {}, {}
        for part in ("train", "dev", "test"):
            instances = read_split(
                PROBING_TASKS[files.task], Path(getattr(files, part)), getattr(files, f"max_{part}")
            )
            instances = [item for item in instances if item.targets]
            features[part] = extract_features(model, tokenizer, instances)
            gold[part] = [
                torch.tensor(
                    [
                        numbers.setdefault(label, len(numbers))
                        if part == "train"
                        else numbers.get(label, -100)
                        for _, label in item.targets
                    ],
                    device=DEVICE,
                )
                for item in instances
            ]
        layers = range(model.config.num_hidden_layers + 1)
        scores[files.task] = max(
            (fit_probe(features, gold, layer, len(numbers), suite.settings) for layer in layers),
            key=lambda pair: pair[0],
        )[1]
    return scores
