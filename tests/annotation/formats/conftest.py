import pytest


@pytest.fixture(scope="module")
def save_file(tmp_path_factory):
    """A function that writes text or bytes to one file, and returns its path."""
    path = tmp_path_factory.mktemp("input") / "file"

    def save_file(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save_file
