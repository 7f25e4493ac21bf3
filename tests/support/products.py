"""Product tables and pictures for one-step studies, imported through the commands."""

import csv
import io
import json

import pytest
from django.core.management import call_command
from PIL import Image

from tests.support.web import build_response

KETTLE = {"query_id": "q1", "query": "kettle", "doc_id": "k1", "title": "Steel kettle"}


def build_picture_response(colour="teal", size=(30, 20)):
    content = io.BytesIO()
    Image.new("RGB", size, colour).save(content, "PNG")
    return build_response(content.getvalue(), Content_Type="image/png")


@pytest.fixture
def import_rows(db, settings, tmp_path):
    """Write rows to a file, run an import command on it, and return its JSON."""
    settings.MEDIA_ROOT = tmp_path / "files"

    def run(rows, *options, command="import_pairs", slug="eggs", name="products.jsonl"):
        with (tmp_path / name).open("w", newline="") as file:
            if name.endswith(".csv"):
                csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
            else:
                file.writelines(json.dumps(row) + "\n" for row in rows)
        return run_json_command(command, slug, tmp_path / name, *options)

    return run


def run_json_command(*arguments):
    output = io.StringIO()
    call_command(*map(str, arguments), "--json", stdout=output)
    return json.loads(output.getvalue())
