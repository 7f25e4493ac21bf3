"""Read a suite from a TOML file. Does not import torch."""

import tomllib
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from annotation.formats.errors import quote_value
from annotation.formats.files import TextFile
from jobs.errors import InputError
from ranking.config import resolve_path
from ranking.probing.catalog import parse_task_key
from ranking.probing.config import LIMIT_NAMES, SPLITS, ProbeConfig, ProbedModel, ProbeSuite, TaskFiles

_MAX_BYTES = 1_000_000  # bytes of a suite's file
_TYPE_DESCRIPTIONS = {str: "text in quotes", int: "a whole number", float: "a number", bool: "true or false"}
_TYPE_DESCRIPTIONS |= {list: "[[rankers]]", dict: "[tasks.NAME]"}


def read_suite(path: Path, directory: Path | None = None) -> ProbeSuite:
    """Return the suite in `path`. Its paths are relative to `directory`, by default the file's parent."""
    file = TextFile(path)
    text = ""
    for block in file.read_blocks():
        if len(text := text + block) > _MAX_BYTES:
            raise InputError(f"{path.name} is over 1 MB, which is too large for a suite.")
    try:
        return _parse_suite(tomllib.loads(text), path.stem, directory or path.parent)
    except (tomllib.TOMLDecodeError, RecursionError, InputError) as error:
        raise InputError(f"{path.name}: {error}") from None


def _parse_suite(table: dict[str, Any], title: str, directory: Path) -> ProbeSuite:
    def resolve_file(name: str) -> str:
        return name and resolve_path(str(directory / Path(name).expanduser()))

    def resolve_model(name: str) -> str:
        is_local = name.startswith((".", "~")) or Path(resolve_file(name)).is_dir()
        return resolve_file(name) if is_local else name

    limits = dict.fromkeys(LIMIT_NAMES, int)
    options = {field.name: type(field.default) for field in fields(ProbeConfig)}
    suite_keys = {"title": str, "base": str, "vocabulary": str, "rankers": list, "tasks": dict}
    _validate_table(table, suite_keys | limits | options, "")
    tasks = []
    for name, entry in table.get("tasks", {}).items():
        _validate_table(entry, dict.fromkeys(SPLITS, str) | limits | {"filter": bool}, f"[tasks.{name}]: ")
        paths = {split: resolve_file(entry.get(split, "")) for split in SPLITS}
        default_limits = {limit: table.get(limit) for limit in LIMIT_NAMES}
        tasks.append(TaskFiles(parse_task_key(name), **default_limits | entry | paths))
    if not tasks:
        raise InputError("there is no task. Add one such as [tasks.pos], with train, dev and test.")
    if table.get("rankers") and not table.get("base"):
        raise InputError("there are rankers, but no base to compare them with.")
    models = [ProbedModel("", resolve_model(table["base"]))] if table.get("base") else []
    for entry in table.get("rankers", []):
        _validate_table(entry, {"name": str, "model": str, "vocabulary": str}, "[[rankers]]: ")
        if not entry.get("model"):
            raise InputError("[[rankers]]: each needs a model: a directory or a name on Hugging Face.")
        vocabulary = resolve_file(entry.get("vocabulary", ""))
        models.append(ProbedModel(entry.get("name", ""), resolve_model(entry["model"]), vocabulary))
    settings = ProbeConfig(**{name: table[name] for name in options if name in table})
    vocabulary = resolve_file(table.get("vocabulary", ""))
    return ProbeSuite(table.get("title") or title, tasks, [], settings, vocabulary).with_models(models)


def _validate_table(table: Any, types: Mapping[str, type], location: str) -> None:
    if not isinstance(table, dict):
        raise InputError(f"{location}this should be a table of {', '.join(types)}.")
    for key, value in table.items():
        if key not in types:
            raise InputError(f"{location}{quote_value(key)} is unknown. The keys are {', '.join(types)}.")
        if type(value) is not types[key] and (type(value), types[key]) != (int, float):
            raise InputError(f"{location}{key} should be written as {_TYPE_DESCRIPTIONS[types[key]]}.")
        if isinstance(value, str) and "\0" in value:
            raise InputError(f"{location}{key} holds a null character.")
