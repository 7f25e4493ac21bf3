import hashlib
from dataclasses import make_dataclass

import numpy as np
import pytest

from annotation.text.hashing import hash_content


def test_the_hash_is_sha256_of_canonical_json_lines():
    expected = hashlib.sha256(b'{"a":[1,2.5],"b":null}\n"\\u00e9"\n').hexdigest()
    assert hash_content({"b": None, "a": (1, 2.5)}, "é") == expected


def test_class_names_and_set_order_do_not_affect_the_hash():
    old, new = (make_dataclass(name, ["ids", "values"]) for name in ("Old", "New"))
    assert hash_content(old({"b", "a"}, np.arange(2))) == hash_content(new(["a", "b"], [0, 1]))


def test_part_boundaries_affect_the_hash():
    assert hash_content(1, 23) != hash_content(12, 3)


def test_a_value_without_canonical_form_is_rejected():
    with pytest.raises(TypeError, match="type object"):
        hash_content(object())
