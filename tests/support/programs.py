"""The external programs that some tests start."""

import os
import shutil

import pytest


def find_program(name, *, path=None):
    """Return the program's path. If it is missing, skip the test or, in CI, fail it."""
    executable = shutil.which(name, path=path)
    if executable is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {name}, which is not installed")
    return executable
