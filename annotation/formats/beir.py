"""Locate the files of a BEIR directory or zip archive."""

import shutil
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from annotation.formats.errors import format_list
from annotation.formats.files import check_unpacked_size
from annotation.formats.limits import MAX_FILE_BYTES
from jobs.errors import InputError


class BeirFiles(NamedTuple):
    corpus: Path
    queries: Path
    qrels: Path


def find_beir_files(directory: Path, split: str) -> BeirFiles:
    """Return the corpus, the queries and the qrels of `split` in `directory`."""
    splits = sorted(path.name.partition(".")[0] for path in directory.glob("qrels/*.tsv*"))
    hint = f" Its splits: {format_list(splits)}." if splits and split not in splits else ""
    error_suffix = f", as a BEIR directory has.{hint}"
    return BeirFiles(*(find_file(directory, name, error_suffix) for name in _get_file_names(split)))


def find_file(directory: Path, name: str, error_suffix: str = ".") -> Path:
    """Return `name` or `name.gz` in `directory`, or raise an InputError that ends with `error_suffix`."""
    for path in (directory / name, directory / f"{name}.gz"):
        if path.is_file():
            return path
    raise InputError(f"{directory}: there is no {name} in it{error_suffix}")


def unzip_beir(archive: Path, split: str, directory: Path) -> BeirFiles:
    """Extract the three files of `split` into `directory`, under fixed names, and return their paths."""
    files = BeirFiles(*(directory / name for name in ("corpus.jsonl", "queries.jsonl", "qrels.tsv")))
    try:
        with zipfile.ZipFile(archive) as zip_file:
            entries = [(f"/{PurePosixPath(info.filename)}", info) for info in zip_file.infolist()]
            for name, path in zip(_get_file_names(split), files, strict=True):
                members = [info for entry_name, info in entries if entry_name.endswith(f"/{name}")]
                if (count := len(members)) != 1:
                    raise InputError(f"{archive.name}: a BEIR archive has one {name}, and this has {count}.")
                member = members[0]
                check_unpacked_size(archive.name, member.file_size, member.compress_size, MAX_FILE_BYTES)
                with zip_file.open(member) as source, path.open("wb") as target:
                    shutil.copyfileobj(source, target)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        raise InputError(f"{archive.name}: this is not a zip archive, or it is damaged or locked.") from None
    return files


def _get_file_names(split: str) -> list[str]:
    return ["corpus.jsonl", "queries.jsonl", f"qrels/{split}.tsv"]
