from tests.annotation.lifecycle.conftest import admin, media_root, run_command  # noqa: F401
