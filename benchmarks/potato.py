"""The same study on Potato, which is installed with gunicorn in a venv of its own."""

import json
import re
import signal
import socket
import subprocess
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tests.support.http_assessors import HttpVisitor
from tests.support.site import wait_until

GRADES = ["Bad", "Fair", "Good", "Excellent", "Perfect"]
STRATEGIES = ["random", "fixed_order"]


def write_config(directory: Path, pairs: Iterable[dict[str, Any]], strategy: str) -> Path:
    directory.mkdir(parents=True, exist_ok=True)
    with (directory / "pairs.jsonl").open("w") as file:
        for pair in pairs:
            text = "\n".join(pair[field] for field in ("query", "url", "title", "snippet", "body"))
            file.write(json.dumps({"id": f"{pair['query_id']}_{pair['doc_id']}", "text": text}) + "\n")
    schemes = [
        ("radio", "uts", GRADES),
        ("radio", "utsb", GRADES),
        ("radio", "benefit", ["revised", "confirmed", "not_needed"]),
        ("span", "evidence", ["mattered"]),
    ]
    config = {
        "annotation_task_name": "Relevance",
        "task_dir": ".",
        "output_annotation_dir": "output",
        "data_files": ["pairs.jsonl"],
        "item_properties": {"id_key": "id", "text_key": "text"},
        "user_config": {"allow_all_users": True, "users": []},
        "num_annotators_per_item": 3,
        "assignment_strategy": strategy,
        "annotation_schemes": [
            {"annotation_type": kind, "name": name, "description": name, "labels": labels}
            for kind, name, labels in schemes
        ],
    }
    # JSON is YAML.
    (directory / "config.yaml").write_text(json.dumps(config))
    return directory


@contextmanager
def start_server(venv: Path, directory: Path) -> Iterator[tuple[str, int]]:
    """Start Potato, and yield its URL and process id."""
    with socket.create_server(("127.0.0.1", 0)) as listener, (directory / "log").open("w") as log:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        options = [
            "-w",
            "1",
            "--threads",
            "8",
            "--keep-alive",
            "60",
            "-t",
            "300",
            "-b",
            f"fd://{listener.fileno()}",
        ]
        command = [str(venv / "bin/gunicorn"), *options, "potato.flask_server:create_app('config.yaml')"]
        with subprocess.Popen(
            command, cwd=directory, stdout=log, stderr=log, pass_fds=[listener.fileno()]
        ) as server:
            try:
                wait_until(lambda: HttpVisitor(url).send_request("/"))
                yield url, server.pid
            finally:
                server.send_signal(signal.SIGQUIT)


class PotatoAssessor(HttpVisitor):
    def __init__(self, url: str) -> None:
        super().__init__(url)
        self.send_request("/register", {"email": uuid.uuid4().hex, "pass": uuid.uuid4().hex})
        self.done: set[str] = set()

    def complete_hit(self) -> None:
        item = re.findall(r'id="instance_id"[^>]* value="([^"]+)"', self.send_request("/annotate")[1])[0]
        assert item not in self.done, "Potato did not move on"
        labels = {"uts:::Good": "Good", "utsb:::Fair": "Fair", "benefit:::revised": "revised"}
        span = {"schema": "evidence", "name": "mattered", "start": 0, "end": 40, "value": "mattered"}
        answer = {"instance_id": item, "annotations": labels, "span_annotations": [span]}
        self.send_request("/updateinstance", json.dumps(answer))
        self.send_request(
            "/annotate", json.dumps({"action": "next_instance", "instance_id": item}), X_Potato_Navigation="1"
        )
        self.done.add(item)
