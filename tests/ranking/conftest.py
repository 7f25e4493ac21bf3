import pytest

from tests.support.tiny_models import save_tiny_model


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture(scope="session")
def headless(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("models") / "headless", head=False, spread=0.1)
