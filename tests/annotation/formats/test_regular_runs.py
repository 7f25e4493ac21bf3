"""The block reader for regular runs must give what the line reader gives."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from annotation.formats import runs
from annotation.formats.files import TextFile
from jobs.errors import InputError

IRREGULAR_LINES = [
    "",
    "# q Q0 d 1 2",
    "#q Q0 d 1 2 t",
    "q1 Q0 d0 9 7 t",
    "q1 Q0 x 9 0,5 t",
    "q1 Q0 x 9 nan t",
]
IRREGULAR_LINES += [
    "q1 Q0 1E+17 9 1 t",
    "q1 Q0 e\u0301 9 1 t",
    "q1 Q0 x 9 1",
    "q1 Q0 x 9 1 t u",
    "q1 Q0 x - 1 t",
]
IRREGULAR_LINES += ["q1 Q0 x 9 1\nt q1 Q0 y 9 1 t", "q1 Q0 \x01x 9 1 t", "q1 Q0 x 9 1 t\rq1 Q0 y 9 1 t"]


def read_or_describe_error(path):
    try:
        return runs.read_run(path)
    except InputError as error:
        return str(error)


@settings(max_examples=120, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.sampled_from(["q1", "q2"]), st.integers(0, 5)), min_size=1, max_size=8),
    st.lists(st.sampled_from(IRREGULAR_LINES), max_size=1),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.randoms(),
)
def test_both_readers_give_the_same_run_or_error(tmp_path_factory, results, irregular, line_end, rng):
    lines = [f"{query} Q0 d{rank} {rank} {score / 2} t" for rank, (query, score) in enumerate(results)]
    lines += irregular
    rng.shuffle(lines)
    path = tmp_path_factory.getbasetemp() / "regular.run"
    path.write_bytes(line_end.join(lines).encode())
    actual = read_or_describe_error(path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runs, "_read_regular_run", lambda file: None)
        assert actual == read_or_describe_error(path)


def test_a_query_that_spans_blocks_is_read_whole(tmp_path):
    path = tmp_path / "long.run"
    path.write_text("".join(f"q Q0 d{rank} {rank} {-rank} t\n" for rank in range(5000)))
    assert runs._read_regular_run(TextFile(path))
    assert runs.read_run(path) == {"q": [(f"d{rank}", -rank) for rank in range(5000)]}
