"""Reads how sentence-transformers would feed a saved model, so that Qrelab does the same or refuses it."""

import json
from pathlib import Path
from typing import Any

from jobs.errors import InputError

# Older versions named the Transformer module's file after the architecture.
_SETTINGS_FILES = "sentence_*_config.json"
_UNSUPPORTED_SETTINGS = [
    *("processing_kwargs", "query_expansion", "tokenizer_name_or_path"),
    *("model_args", "model_kwargs", "tokenizer_args", "processor_kwargs", "config_args", "config_kwargs"),
]


def build_unsupported_error(name: str | Path, feature: str) -> InputError:
    return InputError(f"The model {name} has {feature}, which Qrelab cannot run.")


def check_first_module(name: str | Path, directory: Path) -> None:
    """Raise InputError if the saved modules do not start with a Transformer in `directory` itself."""
    path = directory / "modules.json"
    if not (modules := json.loads(path.read_bytes()) if path.is_file() else []):
        return
    if (module_type := modules[0]["type"].split(".")[-1]) != "Transformer":
        raise build_unsupported_error(name, f"a {module_type} as its first module")
    if modules[0]["path"]:
        raise build_unsupported_error(
            name, f"its Transformer module in the subdirectory {modules[0]['path']}"
        )


def read_transformer_settings(name: str | Path, directory: Path, tokenizer: Any, task: str) -> dict[str, Any]:
    """Return the Transformer module's settings. Raise InputError unless it is `task` on plain text."""
    has_modules = (directory / "modules.json").is_file()
    paths = sorted(directory.glob(_SETTINGS_FILES)) if has_modules else []
    settings: dict[str, Any] = json.loads(paths[0].read_bytes()) if paths else {}
    modalities = settings.get("modality_config") or {}
    # A pipeline that was saved without the modality "message" ignores its tokenizer's template.
    if "message" in modalities or (not has_modules and tokenizer.chat_template):
        raise build_unsupported_error(name, "a chat template around its inputs")
    if (saved_task := settings.get("transformer_task", task)) != task:
        raise build_unsupported_error(name, f"the task {saved_task} in place of {task}")
    output = modalities.get("text", {}).get("method_output_name", "logits")
    if output not in ("logits", "last_hidden_state", ["logits"], ["last_hidden_state"]):
        raise build_unsupported_error(name, f"the output {output}")
    if unsupported := [key for key in _UNSUPPORTED_SETTINGS if settings.get(key)]:
        raise build_unsupported_error(name, f"the setting {unsupported[0]} in {paths[0].name}")
    if tokenizer.truncation_side != "right":
        raise build_unsupported_error(name, "a tokenizer that truncates on the left")
    return settings


def describe_unsupported_head(directory: Path, config: Any) -> str | None:
    """Return what gives a saved cross-encoder's score, if that is not a sequence classification head."""
    modules = [module["type"].split(".")[-1] for module in _read_cross_encoder_modules(directory)]
    if modules not in ([], ["Transformer"]):
        return f"the modules {', '.join(modules)} of a modular cross-encoder"
    return (
        "a language model's head, which scores by predicting a token"
        if is_causal_language_model(config)
        else None
    )


def apply_cross_encoder_settings(name: str | Path, directory: Path, config: Any, tokenizer: Any) -> None:
    """Put a saved cross-encoder's default prompt into `config`, and its maximum length into `tokenizer`."""
    settings = read_transformer_settings(name, directory, tokenizer, "sequence-classification")
    if settings.get("do_lower_case"):
        raise build_unsupported_error(name, "the setting do_lower_case outside its tokenizer")
    if _read_cross_encoder_modules(directory):
        tokenizer.model_max_length = settings.get("max_seq_length") or tokenizer.model_max_length
        model_settings = _read_model_settings(directory)
        if prompt := (model_settings.get("prompts") or {}).get(model_settings.get("default_prompt_name")):
            config.query_prompt = prompt


def is_causal_language_model(config: Any) -> bool:
    return bool(config.architectures) and config.architectures[0].endswith("ForCausalLM")


def _read_model_settings(directory: Path) -> dict[str, Any]:
    path = directory / "config_sentence_transformers.json"
    return dict(json.loads(path.read_bytes())) if path.is_file() else {}


def _read_cross_encoder_modules(directory: Path) -> list[dict[str, Any]]:
    """Return the saved modules, or none for another kind of model, whose modules a cross-encoder ignores."""
    path = directory / "modules.json"
    is_cross_encoder = path.is_file() and _read_model_settings(directory).get("model_type") == "CrossEncoder"
    return list(json.loads(path.read_bytes())) if is_cross_encoder else []
