"""Inspec: each abstract in N.abstr, and its keyphrases in N.uncontr. They become BIO tags."""

import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from annotation.formats import limits
from annotation.formats.files import TextFile, check_unpacked_size
from jobs.errors import InputError
from ranking.probing.readers import columns
from ranking.words.instances import WORD_PATTERN, Instance, build_tagged_instance

_TEXT_SUFFIX, _PHRASES_SUFFIX = ".abstr", ".uncontr"


def read_keyphrases(path: Path) -> Iterator[Instance]:
    """Yield BIO tags from a directory, a zip file of one, or a file of columns."""
    if path.is_dir():
        yield from _read_directory(path, path.name)
    elif path.suffix.lower() == ".zip":
        with tempfile.TemporaryDirectory() as directory:
            _extract_archive(path, Path(directory))
            yield from _read_directory(Path(directory), path.name)
    else:
        yield from columns.read_entities(TextFile(path))


def _extract_archive(path: Path, directory: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            suffixes = (_TEXT_SUFFIX, _PHRASES_SUFFIX)
            members = [member for member in archive.infolist() if member.filename.endswith(suffixes)]
            size = sum(member.file_size for member in members)
            check_unpacked_size(path.name, size, path.stat().st_size, limits.GB)
            archive.extractall(directory, members)
    except (zipfile.BadZipFile, zlib.error, RuntimeError):
        raise InputError(f"{path.name}: this zip file is corrupt, truncated or encrypted.") from None


def _read_directory(directory: Path, name: str) -> Iterator[Instance]:
    for text in sorted(directory.rglob(f"[!.]*{_TEXT_SUFFIX}")):
        if not (phrases := text.with_suffix(_PHRASES_SUFFIX)).is_file():
            raise InputError(f"{name}: {text.name} has no {phrases.name} with its keyphrases.")
        words = WORD_PATTERN.findall(_read_text(text))
        yield build_tagged_instance(words, _tag_phrases(words, _read_text(phrases).split(";")))


def _read_text(path: Path) -> str:
    return "".join(TextFile(path).read_blocks())


def _tag_phrases(words: list[str], phrases: list[str]) -> list[str]:
    """Tag every occurrence of each phrase, ignoring case. Of overlapping phrases, the longer is tagged."""
    casefolded, tags = [word.casefold() for word in words], ["O"] * len(words)
    tokenised = [WORD_PATTERN.findall(phrase.casefold()) for phrase in phrases]
    for phrase in sorted(tokenised, key=len, reverse=True):
        for start, word in enumerate(casefolded):
            span = slice(start, start + len(phrase))
            if [word] == phrase[:1] and casefolded[span] == phrase and set(tags[span]) == {"O"}:
                tags[span] = ["B-KEY", *["I-KEY"] * (len(phrase) - 1)]
    return tags
