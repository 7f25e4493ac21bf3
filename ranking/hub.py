"""Resolves a model's name to a local directory, downloading it from Hugging Face where needed."""

from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils.tqdm import disable_progress_bars

from jobs.errors import InputError

TIMEOUT_SECONDS = 10.0

_MODEL_PATTERNS = ["model*.safetensors", "*.json", "*.txt", "*.model", "*.jinja"]
# An adapter's settings name another model to load, which could be a directory of this machine.
_IGNORED_MODEL_PATTERNS = ["*/*", "adapter_*"]
# The weights of a bi-encoder's modules, which lie beside their settings.
_MODULE_PATTERNS = ["[0-9]_*/model.safetensors", "gate/model*.safetensors"]
_IGNORED_MODULE_PATTERNS = ["adapter_*", "*/adapter_*", "onnx/*", "openvino/*"]


def download_model(name: str, parts: bool = False) -> Path:
    """Return the directory of a model on the hub, with subdirectories if `parts`. `name` is never a path.

    If the hub does not answer, an earlier download is used.
    """
    disable_progress_bars()
    allowed = _MODEL_PATTERNS + _MODULE_PATTERNS if parts else _MODEL_PATTERNS
    ignored = _IGNORED_MODULE_PATTERNS if parts else _IGNORED_MODEL_PATTERNS
    request_hooks = huggingface_hub.get_session().event_hooks["request"]
    if _set_missing_timeouts not in request_hooks:
        request_hooks.append(_set_missing_timeouts)
    try:
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=allowed, ignore_patterns=ignored))
    except HFValidationError as error:
        raise InputError(f"{name} is neither a directory nor a hub name such as owner/model.") from error
    except Exception as error:  # The hub's client passes on the errors of its HTTP library too.
        raise InputError(
            f"The model {name} could not be downloaded from Hugging Face ({summarise_error(error)}). "
            "Check its name and the connection, or give a directory that holds it."
        ) from error


def summarise_error(error: Exception) -> str:
    """Return the first line of a library's error message."""
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__


def _set_missing_timeouts(request: Any) -> None:
    """The hub's client gives its metadata requests no timeout."""
    timeouts = request.extensions["timeout"]
    request.extensions["timeout"] = {phase: seconds or TIMEOUT_SECONDS for phase, seconds in timeouts.items()}


def get_model_directory(model: str, *, parts: bool = False) -> Path:
    """Return the directory of a job's `model`: an absolute path, or else a hub name.

    A name from a page is never absolute, so it cannot reach a local directory.
    """
    if Path(model).is_absolute() and not Path(model).is_dir():
        raise InputError(f"{model}: there is no such directory.")
    return Path(model) if Path(model).is_absolute() else download_model(model, parts)
