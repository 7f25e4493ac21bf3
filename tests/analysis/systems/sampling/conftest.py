import pytest

from tests.annotation.lifecycle.conftest import admin, media_root, run_command  # noqa: F401
from tests.support.sampled_studies import make_pooled_study


@pytest.fixture
def pooled(db):
    """A study with the runs good, fair and poor, the model-labelled set `llm`, and known true grades."""
    return make_pooled_study()
