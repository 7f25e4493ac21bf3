"""Stream a text file: decompress it, detect its encoding with one chardet call, and enforce size limits."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, cast

from annotation.formats import limits
from annotation.formats.options import get_read_options
from jobs.errors import InputError
from jobs.progress import Progress, ignore_progress

_BLOCK_SIZE = 1 << 16
_SAMPLE_BYTES = 1 << 16
_CANDIDATES = (
    "cp1252 cp1250 cp1251 cp1253 cp1254 cp1255 cp1256 cp1257 cp874 cp932 gb18030 cp949 big5hkscs "
    "iso8859-2 koi8-r euc_jis_2004 mac-roman cp850"
)
_NOISE_CONFIDENCE = 0.03
_MIN_CONFIDENCE = 0.1
_MIN_KOREAN_CONFIDENCE = 0.2  # a few GBK words score up to 0.13 as cp949
_TIE_RATIO = 0.9  # a candidate with this share of the top confidence ties with it
# Characters and sequences that are rare in English text, and typical of another encoding read as cp1252.
_SUSPECT_CP1252 = re.compile(
    r"[^\0-\x7f\xa0‘’“”–—…•€£¥¢©®™°º½«»·×§¶±µ¿¡àáâãäåçèéëíîïñóôöùúûüßÁÄÅÇÉÍÓÖÚÜ]"
    r"|[À-ÿ]{3}|[^\0-\x7f]{4}|[£¥º¶±][a-z]|[a-z][¥º¶±]|ñ(?![aeiouáéíó])|[aeiou]è\b|è[aiouk]"
)
_CONTEXT_BYTES = 60
_LONG_ASCII_RUN = re.compile(rb"[\0-\x7f]{%d,}" % (2 * _CONTEXT_BYTES))


class TextFile:
    def __init__(self, path: Path, progress: Progress = ignore_progress) -> None:
        self.path, self.name, self._progress = path, path.name, progress
        self.options = get_read_options()
        if not path.is_file():
            raise InputError(f"{path}: {'this is not a file' if path.exists() else 'there is no such file'}.")
        self._size = path.stat().st_size
        if self._size > limits.MAX_FILE_BYTES:
            raise InputError(f"{self.name}: the file is larger than {limits.MAX_FILE_BYTES // limits.GB} GB.")

    @cached_property
    def encoding(self) -> str:
        if encoding := _choose_encoding(self._read_sample(), self.options.encoding):
            return encoding
        raise InputError(
            f"{self.name}, line {self._find_invalid_line('utf-8')}: this is not UTF-8, and its encoding is "
            "uncertain. Save it as UTF-8, or give --encoding NAME. Western Excel saves Windows-1252."
        )

    def _read_sample(self) -> bytes:
        """Return the first lines that are not ASCII, up to about `_SAMPLE_BYTES`."""
        sample = b""
        with self._open_stream() as (stream, report_progress):
            while len(sample) < _SAMPLE_BYTES and (
                block := stream.read(_BLOCK_SIZE) + stream.readline(_BLOCK_SIZE)
            ):
                report_progress(len(block))
                if not block.isascii():
                    sample += _extract_sample(block)
        return sample

    @cached_property
    def head(self) -> str:
        """The first block of text, from which the format is detected."""
        return next(self.read_blocks(), "")

    def read_lines(self) -> Iterator[str]:
        """Yield the lines with their line endings."""
        line_count = 0
        for block in self.read_blocks(whole_lines=True):
            lines = io.StringIO(block, newline="").readlines()
            line_count += len(lines)
            if len(lines[-1]) >= limits.MAX_ROW_LENGTH:
                raise InputError(f"{self.name}, line {line_count}: {describe_too_long()}")
            yield from lines

    def read_blocks(self, *, whole_lines: bool = False) -> Iterator[str]:
        """Yield blocks of decoded text. With `whole_lines`, extend each to the end of its line."""
        encoding = self.encoding
        self.options.descriptions.setdefault(self.path, lambda: f"{self.name} is {encoding} text.")
        with self._open_stream() as (stream, report_progress):
            text = io.TextIOWrapper(stream, encoding, newline="")
            try:
                while block := text.read(_BLOCK_SIZE) + text.readline(limits.MAX_ROW_LENGTH * whole_lines):
                    report_progress(len(block))
                    yield block
            except UnicodeError:
                raise InputError(
                    f"{self.name}, line {self._find_invalid_line(encoding)}: this is not valid {encoding}. "
                    "Correct the line or, if the whole file has another encoding, give --encoding NAME."
                ) from None

    def set_description(self, description: str) -> None:
        """Set this file's note in the import summary."""
        self.options.descriptions[self.path] = lambda: description

    def _find_invalid_line(self, encoding: str) -> int:
        """Return the number of the first line that `encoding` cannot decode."""
        decoder, line_number = codecs.getincrementaldecoder(encoding)(), 1
        with self._open_stream() as (stream, _):
            try:
                while block := stream.read(_BLOCK_SIZE):
                    line_number += decoder.decode(block).count("\n")
            except UnicodeDecodeError as error:
                line_number += error.object[: error.start].decode(encoding, "ignore").count("\n")
        return line_number

    @contextmanager
    def _open_stream(self) -> Iterator[tuple[BinaryIO, Callable[[int], None]]]:
        """Yield the decompressed stream, and a callback that takes the size of each read."""
        unpacked_size = 0

        def report_progress(size: int) -> None:
            nonlocal unpacked_size
            unpacked_size += size
            check_unpacked_size(self.name, unpacked_size, raw.tell(), limits.MAX_FILE_BYTES)
            self._progress(f"Reading {self.name}", raw.tell(), self._size)

        with self.path.open("rb", _BLOCK_SIZE) as raw:
            is_gzipped = raw.read(2) == b"\x1f\x8b"
            raw.seek(0)
            try:
                yield cast(BinaryIO, gzip.GzipFile(fileobj=raw)) if is_gzipped else raw, report_progress
            except (EOFError, zlib.error, gzip.BadGzipFile):
                raise InputError(f"{self.name}: this gzip file is damaged or cut short.") from None


def check_unpacked_size(name: str, unpacked_size: int, packed_size: int, max_size: int) -> None:
    """Raise InputError if `unpacked_size` exceeds `max_size` or the maximum compression ratio."""
    if unpacked_size > max_size:
        raise InputError(f"{name}: the file unpacks to more than {max_size // limits.GB} GB.")
    if unpacked_size > max(limits.RATIO_EXEMPT_BYTES, packed_size * limits.MAX_COMPRESSION_RATIO):
        raise InputError(
            f"{name}: the file unpacks to more than {limits.MAX_COMPRESSION_RATIO} times its size."
        )


def describe_too_long() -> str:
    """Return the error message for a line, cell or value that exceeds `MAX_ROW_LENGTH`."""
    return f"this is longer than {limits.MAX_ROW_LENGTH:,} characters."


def _extract_sample(block: bytes) -> bytes:
    """Return the non-ASCII lines of `block` with long ASCII runs shortened. chardet scores only a prefix."""
    lines = b"".join(line for line in block.splitlines(True) if not line.isascii())
    return _LONG_ASCII_RUN.sub(lambda run: run[0][:_CONTEXT_BYTES] + run[0][-_CONTEXT_BYTES:], lines)


def _choose_encoding(sample: bytes, stated_encoding: str = "") -> str | None:
    """Return the encoding of `sample`, from `_extract_sample`, or None if it is uncertain.

    Unicode takes precedence over `stated_encoding`, since one import may mix UTF-8 and legacy files.
    """
    if sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if sample.startswith(codecs.BOM_UTF8):
        return "utf-8-sig"
    text, _ = codecs.utf_8_decode(sample, "surrogateescape")
    invalid_count = len(re.findall(r"[\udc80-\udcff]", text))
    valid_count = len(re.findall(r"[^\0-\x7f]", text)) - invalid_count
    if stated_encoding and (invalid_count or not valid_count):
        return stated_encoding
    if valid_count >= invalid_count:
        return "utf-8"  # strict decoding reports the line of any stray byte
    return _detect_legacy_encoding(sample)


def _detect_legacy_encoding(sample: bytes) -> str | None:
    import chardet

    ranking = chardet.detect_all(sample, True, include_encodings=_CANDIDATES.split(), compat_names=False)
    best = ranking[0]
    tied_texts = {
        sample.decode(result["encoding"], "replace")
        for result in ranking
        if result["encoding"] and result["confidence"] >= _TIE_RATIO * best["confidence"]
    }
    min_confidence = _MIN_KOREAN_CONFIDENCE if best["encoding"] == "cp949" else _MIN_CONFIDENCE
    if best["confidence"] >= min_confidence and len(tied_texts) == 1 and best["language"] != "en":
        return best["encoding"]
    # In English text the Latin encodings tie, and a few bytes give no ranking at all.
    western_text = sample.decode("cp1252", "replace")
    is_plausible = western_text in tied_texts or best["confidence"] < _NOISE_CONFIDENCE
    return "cp1252" if is_plausible and not _SUSPECT_CP1252.search(western_text) else None
