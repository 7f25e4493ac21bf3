"""A bi-encoder's pooling, prompts and normalisation, read from its sentence-transformers files."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NoReturn

import safetensors.torch
from safetensors import SafetensorError
from torch import nn

from jobs.errors import InputError
from ranking.checkpoints import Checkpoint
from ranking.saved_pipelines import (
    build_unsupported_error,
    is_causal_language_model,
    read_transformer_settings,
)

TextRole = Literal["query", "document"]

_SETTINGS_FILE = "config_sentence_transformers.json"
POOLING_MODES = ["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]
_POOLING_FLAGS = ["cls_token", *(f"{mode}_tokens" for mode in POOLING_MODES[1:-1]), "lasttoken"]
_ACTIVATIONS = {"Tanh": nn.Tanh, "Identity": nn.Identity, "ReLU": nn.ReLU, "GELU": nn.GELU}


@dataclass
class EmbeddingConfig:
    """The defaults are those of sentence-transformers for an encoder without such files."""

    pooling: tuple[str, ...] = ("mean",)
    include_prompt: bool = True
    prompts: dict[TextRole, str] = field(default_factory=lambda: {"query": "", "document": ""})
    max_lengths: dict[TextRole, int | None] = field(default_factory=lambda: {"query": None, "document": None})
    lowercase: bool = False
    normalise: bool = True  # vectors have length 1, so that their product is the cosine
    width: int | None = None  # truncate vectors to this dimension
    projection: nn.Sequential = field(default_factory=nn.Sequential)  # follows the pooling
    files: dict[str, bytes] = field(default_factory=dict, repr=False)  # as they were read

    def save(self, directory: Path) -> None:
        """Write the original files to `directory`, with the current prompts."""
        for name, content in self.files.items():
            (directory / name).parent.mkdir(exist_ok=True)
            (directory / name).write_bytes(content)
        settings = json.loads(self.files.get(_SETTINGS_FILE, "{}"))
        settings["prompts"] = (settings.get("prompts") or {}) | self.prompts
        (directory / _SETTINGS_FILE).write_text(json.dumps(settings, indent=2))


def read_embedding_config(name: str, directory: Path, checkpoint: Checkpoint) -> EmbeddingConfig:
    """Return the configuration in `directory`. `name` appears in error messages."""
    try:
        return _EmbeddingConfigReader(name, directory).read(checkpoint)
    except (ValueError, LookupError, TypeError, AttributeError, RuntimeError, SafetensorError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"The sentence-transformers files of {name} are damaged: {cause}") from error


def _build_pooling_files(mode: str, width: int) -> dict[str, bytes]:
    """Return files that state the pooling, since a saved copy has no language model's head to imply it."""
    modules = [
        {"idx": index, "name": str(index), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for index, (path, kind) in enumerate([("", "Transformer"), ("1_Pooling", "Pooling")])
    ]
    pooling = {"embedding_dimension": width, "pooling_mode": mode}
    files = {"modules.json": modules, "1_Pooling/config.json": pooling}
    return {name: json.dumps(content).encode() for name, content in files.items()}


class _EmbeddingConfigReader:
    def __init__(self, name: str, directory: Path) -> None:
        self._name, self._directory, self._config = name, directory, EmbeddingConfig()

    def read(self, checkpoint: Checkpoint) -> EmbeddingConfig:
        """Return the configuration, rejecting modules that Qrelab cannot run."""
        config, modules = self._config, self._read_json("modules.json", [])
        steps = [module["type"].removeprefix("sentence_transformers.").split(".")[-1] for module in modules]
        expected = ["Transformer", "Pooling", *["Dense"] * steps.count("Dense"), "Normalize"]
        if modules and (steps not in (expected, expected[:-1]) or modules[0]["path"]):
            self._reject(f"the modules {', '.join(steps)}")
        for step, module in zip(steps, modules, strict=True):
            if step == "Pooling":
                self._apply_pooling(self._read_json(f"{module['path']}/config.json"))
            elif step == "Dense":
                self._add_dense_layer(module["path"])
            elif step == "Normalize":
                self._check_feature_names(
                    "a normalisation", self._read_json(f"{module['path']}/config.json", {})
                )
        model_config = checkpoint.model.config
        is_causal = is_causal_language_model(model_config) and getattr(model_config, "is_causal", True)
        if not modules and is_causal:
            config.pooling = ("lasttoken",)
            config.files |= _build_pooling_files("lasttoken", model_config.hidden_size)
        settings = read_transformer_settings(
            self._name, self._directory, checkpoint.tokenizer, "feature-extraction"
        )
        if settings:
            config.files["sentence_bert_config.json"] = json.dumps(settings).encode()
        config.lowercase = bool(settings.get("do_lower_case"))
        config.max_lengths = {
            role: settings.get(f"{role}_length") or settings.get("max_seq_length")
            for role in config.max_lengths
        }
        self._apply_settings(self._read_json(_SETTINGS_FILE, {}), normalised="Normalize" in steps)
        return config

    def _apply_settings(self, settings: dict[str, Any], *, normalised: bool) -> None:
        similarity, prompts = settings.get("similarity_fn_name") or "cosine", settings.get("prompts") or {}
        # Between vectors of length 1, Euclidean distance gives the cosine's order.
        if similarity not in ("cosine", "dot") and not (similarity == "euclidean" and normalised):
            self._reject(f"the similarity {similarity}")
        self._config.normalise = normalised or similarity == "cosine"
        self._config.width = settings.get("truncate_dim")
        # Truncation follows the Normalize module, and only the cosine normalises the vectors again.
        if normalised and self._config.width and similarity != "cosine":
            self._reject(f"the similarity {similarity} with truncate_dim after a Normalize module")
        # `encode_query` and `encode_document` use no other prompt, not even the default one.
        self._config.prompts = {role: prompts.get(role) or "" for role in self._config.prompts}

    def _check_feature_names(self, module_description: str, config: dict[str, Any]) -> None:
        if {config.get(f"module_{end}_name") for end in ("input", "output")} - {None, "sentence_embedding"}:
            self._reject(f"{module_description} on another feature than sentence_embedding")

    def _apply_pooling(self, config: dict[str, Any]) -> None:
        flags = zip(POOLING_MODES, _POOLING_FLAGS, strict=True)
        flagged = [mode for mode, flag in flags if config.get(f"pooling_mode_{flag}")]
        modes = config.get("pooling_mode") or flagged or "mean"
        self._config.pooling = (modes,) if isinstance(modes, str) else tuple(modes)
        self._config.include_prompt = config.get("include_prompt", True)
        if not set(self._config.pooling) <= set(POOLING_MODES):
            self._reject(f"the pooling {modes}")

    def _add_dense_layer(self, path: str) -> None:
        config = self._read_json(f"{path}/config.json")
        activation = config.get("activation_function", "Tanh").split(".")[-1]
        if activation not in _ACTIVATIONS:
            self._reject(f"the activation {activation}")
        if config.get("use_residual"):
            self._reject("a residual dense layer")
        self._check_feature_names("a dense layer", config)
        weights = safetensors.torch.load(self._read_bytes(f"{path}/model.safetensors"))
        linear = nn.Linear(config["in_features"], config["out_features"], config.get("bias", True))
        linear.load_state_dict({name.removeprefix("linear."): value for name, value in weights.items()})
        self._config.projection.extend([linear, _ACTIVATIONS[activation]()])

    def _read_json(self, name: str, default: Any = None) -> Any:
        if default is not None and not (self._directory / name).is_file():
            return default
        return json.loads(self._read_bytes(name))

    def _read_bytes(self, name: str) -> bytes:
        path = Path(name)
        is_unsafe = path.is_absolute() or len(path.parts) > 2 or ".." in path.parts
        if is_unsafe or not (self._directory / path).is_file():
            raise InputError(f"The model {self._name} lacks {name}.")
        return self._config.files.setdefault(name, (self._directory / path).read_bytes())

    def _reject(self, description: str) -> NoReturn:
        raise build_unsupported_error(self._name, description)
