"""Loading Hugging Face models: safetensors only, and never a model's own code."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import torch
import transformers
from safetensors import SafetensorError

from jobs.errors import InputError
from ranking.hub import summarise_error
from ranking.inputs import PairTokeniser
from ranking.saved_pipelines import (
    apply_cross_encoder_settings,
    build_unsupported_error,
    check_first_module,
    describe_unsupported_head,
)

_SAFE_OPTIONS: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
# The weights of a ranker that needs its labeller have this variant name, which other programs ignore.
TAGGED_VARIANT = "tagged"
RECORD_FILE = "qrelab.json"
_LOAD_ERRORS = (OSError, ValueError, LookupError, TypeError, AttributeError, RuntimeError, SafetensorError)


@dataclass
class Checkpoint:
    model: Any  # with a sequence classification head, unless it is from `open_encoder`
    tokenizer: Any
    has_head: bool  # False where the head's weights are random
    record: dict[str, Any]  # see `read_training_record`
    unsupported_head: str | None = field(default=None, kw_only=True)  # describes the saved head, if unusable

    def compute_digest(self) -> str:
        """Return a hash of the weights and the architecture, independent of their location."""
        settings = self.model.config.to_dict()
        for irrelevant_key in ("_name_or_path", "transformers_version"):
            settings.pop(irrelevant_key, None)
        digest = hashlib.sha256(json.dumps(settings, sort_keys=True, default=str).encode())
        for weights in self.model.state_dict().values():
            digest.update(weights.cpu().float().contiguous().numpy().data)
        return digest.hexdigest()

    def build_tokeniser(self) -> PairTokeniser:
        return PairTokeniser(self.tokenizer, self.model.config)

    def save(self, directory: Path) -> None:
        self.tokenizer.save_pretrained(directory)
        self.model.save_pretrained(directory)


def open_checkpoint(name: str | Path, directory: Path) -> Checkpoint:
    """Open the model in `directory` with a classification head. `name` is for error messages."""
    with _translate_load_errors(name, directory):
        config = transformers.AutoConfig.from_pretrained(directory, **_SAFE_OPTIONS)
        architectures = config.architectures
        if has_other_head := bool(architectures) and "SequenceClassification" not in architectures[0]:
            config.num_labels = 1
        model_class = transformers.AutoModelForSequenceClassification
        variant = TAGGED_VARIANT if needs_labeller(config) else None
        options = {"ignore_mismatched_sizes": has_other_head, "variant": variant}
        model, tokenizer, random_weights = _load_pretrained(name, directory, model_class, config, **options)
        unsupported_head = describe_unsupported_head(directory, config)
        if has_head := not (random_weights or has_other_head):
            if unsupported_head:
                raise build_unsupported_error(name, unsupported_head)
            apply_cross_encoder_settings(name, directory, model.config, tokenizer)
    if config.num_labels > 2:
        raise InputError(f"{name} has {config.num_labels} classes; a ranker has 1 output or 2.")
    _require_weights(name, [key for key in random_weights if key.startswith(model.base_model_prefix)])
    record = read_training_record(directory)
    return Checkpoint(model, tokenizer, has_head, record, unsupported_head=unsupported_head)


def open_encoder(name: str | Path, directory: Path) -> Checkpoint:
    """Open only the part that gives each token a vector: no head, pooler or decoder."""
    with _translate_load_errors(name, directory):
        config = transformers.AutoConfig.from_pretrained(directory, **_SAFE_OPTIONS)
        if needs_labeller(config):
            raise InputError(f"{name} has a feature intervention, so it can only serve as a ranker.")
        has_decoder = config.is_encoder_decoder or config.model_type in ("t5", "mt5")
        model_class = transformers.AutoModelForTextEncoding if has_decoder else transformers.AutoModel
        model, tokenizer, random_weights = _load_pretrained(name, directory, model_class, config)
    _require_weights(name, random_weights)
    if getattr(model, "pooler", None) is not None:
        model.pooler = None
    return Checkpoint(model, tokenizer, False, read_training_record(directory))


def needs_labeller(config: Any) -> bool:
    """Return whether the model has a feature intervention."""
    return hasattr(config, "labeller")


@contextmanager
def _translate_load_errors(name: str | Path, directory: Path) -> Iterator[None]:
    # Loading reports would hide Qrelab's own error message.
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        if not (directory / "config.json").is_file() or not any(directory.glob("*.safetensors")):
            check_first_module(name, directory)
            raise InputError(f"{name} lacks config.json or weights in safetensors form, the only form read.")
        yield
    except _LOAD_ERRORS as error:
        raise InputError(f"The model {name} could not be opened: {summarise_error(error)}") from error


def _load_pretrained(
    name: str | Path, directory: Path, model_class: Any, config: Any, **options: Any
) -> tuple[Any, Any, list[str]]:
    """Return the model, its tokenizer, and the names of the randomly initialised weights."""
    options |= {"use_safetensors": True, "dtype": torch.float32, "output_loading_info": True} | _SAFE_OPTIONS
    model, report = model_class.from_pretrained(directory, config=config, **options)
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(directory, **_SAFE_OPTIONS)
    # Without its files, transformers builds a tokenizer with an empty vocabulary.
    if not hasattr(tokenizer, "backend_tokenizer") or len(tokenizer) <= len(tokenizer.all_special_ids):
        raise InputError(f"The model {name} lacks its tokenizer.json.")
    random_weights = sorted({*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])})
    return model.eval(), tokenizer, random_weights


def _require_weights(name: str | Path, random_weights: list[str]) -> None:
    if missing := [key for key in random_weights if "pooler" not in key]:
        raise InputError(f"The weights of {name} do not fit its config.json: {missing[0]} differs.")


def read_training_record(directory: Path) -> dict[str, Any]:
    """Return the origin, curves and query digests of a model, or {} if Qrelab did not train it."""
    try:
        return cast(dict[str, Any], json.loads((directory / RECORD_FILE).read_bytes()))
    except FileNotFoundError:
        return {}
    except ValueError:
        raise InputError(f"{directory.name}/{RECORD_FILE} is damaged, so its queries are unknown.") from None
