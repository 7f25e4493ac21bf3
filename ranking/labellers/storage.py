"""Save and load labellers: Qrelab's own, or third-party token classifiers."""

import json
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from jobs.errors import InputError
from ranking.checkpoints import open_encoder
from ranking.labellers import FACTORS
from ranking.labellers.arcs import ArcLabeller
from ranking.labellers.base import Labeller, SpanLabeller
from ranking.labellers.synonyms import SynonymLabeller

LABELLER_CLASSES: dict[str, type[Labeller]] = {
    "ner": SpanLabeller,
    "keyword": SpanLabeller,
    "sem-arc-cls": ArcLabeller,
    "synonym": SynonymLabeller,
}
LABELLER_FILE, _HEAD_FILE = "labeller.json", "model.head.safetensors"


def save_labeller(labeller: Labeller, directory: Path) -> None:
    """Save `labeller`. `LABELLER_FILE` is written last, so its presence marks a complete directory."""
    labeller.tokenizer.save_pretrained(directory)
    labeller.base.save_pretrained(directory)
    save_file(labeller.head.state_dict(), directory / _HEAD_FILE)
    metadata = {name: getattr(labeller, name) for name in ("factor", "tags", "first_piece", "record")}
    write_json_atomically(directory / LABELLER_FILE, metadata)


def write_json_atomically(path: Path, content: object) -> None:
    """Write `content` to `path` through a temporary file."""
    temporary_path = path.with_suffix(".new")
    temporary_path.write_text(json.dumps(content))
    temporary_path.replace(path)


def load_labeller(name: str, directory: Path, factor: str) -> Labeller:
    """Return the labeller for `factor` in `directory`. `name` appears in error messages."""
    checkpoint = open_encoder(name, directory)
    try:
        if (directory / LABELLER_FILE).is_file():
            metadata = json.loads((directory / LABELLER_FILE).read_bytes())
            head = load_file(directory / _HEAD_FILE)
        else:
            # Token classifiers are trained on the first piece of each word.
            tags = _read_classifier_tags(name, directory, factor)
            metadata = {"factor": factor, "tags": tags, "first_piece": True, "record": {"name": name}}
            head = _read_classifier_head(name, directory, checkpoint.model.base_model_prefix)
        if metadata["factor"] != factor:
            raise InputError(f"{name} labels {FACTORS[metadata['factor']]}, not {FACTORS[factor]}.")
        labeller_class = LABELLER_CLASSES[factor]
        labeller = labeller_class(checkpoint, factor, metadata["tags"], first_piece=metadata["first_piece"])
        labeller.head.load_state_dict(head)
        labeller.record = metadata["record"]
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError):
        raise InputError(f"The labeller {name} is damaged: its tags or its head cannot be read.") from None
    return labeller.eval()


def _read_classifier_tags(name: str, directory: Path, factor: str) -> list[str]:
    config = json.loads((directory / "config.json").read_bytes())
    if LABELLER_CLASSES[factor] is not SpanLabeller:
        raise InputError(f"{name} is not a labeller that Qrelab trained, which {FACTORS[factor]} needs.")
    if "TokenClassification" not in "".join(config.get("architectures") or []):
        raise InputError(f"{name} is not a token classifier, such as dslim/bert-base-NER.")
    names = config.get("id2label", {"0": "LABEL_0", "1": "LABEL_1"})
    return [names[str(number)] for number in range(len(names))]


def _read_classifier_head(name: str, directory: Path, encoder: str) -> dict[str, Tensor]:
    head: dict[str, Tensor] = {}
    for path in directory.glob("model*.safetensors"):
        with safe_open(path, "pt") as file:
            keys = [key for key in list(file.keys()) if not key.startswith(f"{encoder}.")]
            head |= {key.removeprefix("classifier."): file.get_tensor(key) for key in keys}
    if set(head) != {"weight", "bias"}:
        raise InputError(f"{name} has another head than one linear layer, so it cannot be a labeller.")
    return head
