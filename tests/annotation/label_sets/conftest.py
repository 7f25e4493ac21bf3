from tests.annotation.lifecycle.conftest import admin, import_text, media_root, run_command  # noqa: F401
