"""Read a task's train, dev and test splits: filtered, size-limited, and with no text in two of them."""

import hashlib
import heapq
import zlib
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from jobs.errors import InputError
from ranking.probing.catalog import PROBING_TASKS, ProbingTask
from ranking.probing.config import SPLITS, TaskFiles
from ranking.probing.readers.graphs import add_negative_arcs
from ranking.words.instances import Instance

# Limits on one split, after its cap. Instances are held in memory; their vectors are not.
MAX_WORDS, MAX_TARGETS = 20_000_000, 2_000_000
MAX_DUPLICATE_SHARE = 0.5  # of a file's texts; above it, the two files count as the same data
_DEV_FILE_HINT = " It has too few texts to hold a tenth out as dev, so give a dev file too."

InstanceFilter = Callable[[Instance], bool]


def read_split(
    task: ProbingTask, path: Path, cap: int | None = None, keep: InstanceFilter | None = None, hint: str = ""
) -> list[Instance]:
    """Return the instances in `path` that pass `keep`, at most `cap` of them.

    Sampling is by text hash and includes instances without targets, so that all tasks on a corpus
    get the same sentences on any machine.
    """
    candidates: Iterable[Instance] = filter(keep, (item for item in task.read(path) if item.words))
    if cap is not None:
        candidates = heapq.nsmallest(cap, candidates, key=Instance.compute_digest)
    instances, word_count, target_count = [], 0, 0
    for instance in map(add_negative_arcs, candidates) if task.has_negative_arcs else candidates:
        word_count, target_count = word_count + len(instance.words), target_count + len(instance.targets)
        if word_count > MAX_WORDS or target_count > MAX_TARGETS:
            raise InputError(
                f"{path.name} has over {MAX_WORDS:,} words or {MAX_TARGETS:,} labels. Set a cap."
            )
        instances.append(instance)
    if not target_count:
        raise InputError(f"{path.name} holds no {task.title} label after any cap and filter.{hint}")
    return instances


def read_disjoint_splits(
    files: TaskFiles, keep: InstanceFilter | None
) -> tuple[dict[str, list[Instance]], int]:
    """Return the instances of each split, and the number left out as duplicates.

    The test split is unchanged, so that scores remain comparable with published ones. Dev loses the texts
    of the test file, and train those of both files. The comparison precedes caps and filters.
    """
    task = PROBING_TASKS[files.task]
    excluded_digests: dict[str, set[bytes]] = {}
    later_digests: set[bytes] = set()
    duplicate_count = 0
    for split in reversed(SPLITS):
        if path := getattr(files, split):
            digests = [_digest_text(instance) for instance in task.read(Path(path)) if instance.words]
            overlap_count = sum(digest in later_digests for digest in digests)
            if overlap_count > MAX_DUPLICATE_SHARE * len(digests):
                others = "dev or test" if split == "train" and files.dev else "test"
                raise InputError(
                    f"{Path(path).name}: {overlap_count:,} of its {len(digests):,} texts are also in the "
                    f"{others} data of {task.title}. Train, dev and test must hold different texts."
                )
            excluded_digests[split] = later_digests.intersection(digests)
            later_digests.update(digests)
            duplicate_count += overlap_count

    def is_in_split(split: str, instance: Instance) -> bool:
        if split != "test" and not files.dev:
            if (hash_source(instance) % 10 == 0) != (split == "dev"):
                return False
            split = "train"
        excluded = excluded_digests[split]
        return not (excluded and _digest_text(instance) in excluded) and (not keep or keep(instance))

    splits = {}
    for split, path in {"train": files.train, "dev": files.dev or files.train, "test": files.test}.items():
        if path:
            hint = _DEV_FILE_HINT if split == "dev" and not files.dev else ""
            cap = getattr(files, f"max_{split}")
            splits[split] = read_split(task, Path(path), cap, partial(is_in_split, split), hint)
    return splits, duplicate_count


def hash_text(text: str) -> int:
    """Return the CRC-32 of `text`."""
    return zlib.crc32(text.encode(errors="replace"))


def hash_source(instance: Instance) -> int:
    """Return a hash that is equal for instances with the same first text."""
    return hash_text(" ".join(instance.source_words))


def _digest_text(instance: Instance) -> bytes:
    """Return a digest of the text that ignores case, tokenisation and labels."""
    text = "".join(instance.words).casefold()
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest()
