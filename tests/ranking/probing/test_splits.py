import gzip
from pathlib import Path

import pytest

from jobs.errors import InputError
from ranking.probing.config import TaskFiles
from ranking.probing.datasets import ProbeDataset, describe_dataset
from tests.support.probes import write_tagged_splits


@pytest.fixture
def paths(tmp_path):
    return write_tagged_splits(tmp_path)


@pytest.mark.parametrize(("split", "source"), [("test", "train"), ("test", "dev"), ("dev", "train")])
def test_one_file_for_two_splits_is_rejected_even_under_a_cap(paths, split, source):
    with pytest.raises(InputError, match=rf"{source}\.txt: (\d+) of its \1 texts are also in the"):
        ProbeDataset.read(
            TaskFiles("pos", **paths | {split: paths[source]}, max_train=5, max_dev=5, max_test=5)
        )


def test_a_compressed_and_recased_copy_of_train_is_rejected_as_test(paths, tmp_path):
    copy = tmp_path / "copy.txt.gz"
    copy.write_bytes(gzip.compress(Path(paths["train"]).read_bytes().upper()))
    with pytest.raises(InputError, match="80 of its 80 texts are also in the test data"):
        ProbeDataset.read(TaskFiles("pos", str(copy), paths["train"]))


@pytest.mark.parametrize("has_dev_file", [True, False])
def test_test_texts_are_removed_from_train_and_dev(paths, has_dev_file):
    files = TaskFiles("pos", **paths | ({} if has_dev_file else {"dev": ""}))
    expected = ProbeDataset.read(files)
    test_texts = Path(paths["test"]).read_text().split("\n\n")
    for split, count in [("train", 30), ("dev", 10)]:
        with Path(paths[split]).open("a") as file:
            file.write("\n" + "\n\n".join(test_texts[:count]))
    dataset = ProbeDataset.read(files)
    assert all(dataset.splits[split].texts == expected.splits[split].texts for split in paths)
    assert (describe_dataset(dataset)["duplicates"], describe_dataset(dataset)["seen"]) == (
        40 if has_dev_file else 30,
        0,
    )
