"""A real single-node OpenSearch on the loopback address."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import requests

from tests.support.programs import find_program
from tests.support.site import wait_until

SETTINGS = """
discovery.type: single-node
network.host: 127.0.0.1
http.port: 0
transport.port: 0
node.portsfile: true
cluster.routing.allocation.disk.threshold_enabled: false
"""


@contextmanager
def start_opensearch():
    """Start the `opensearch` on the PATH, such as conda-forge's, and yield its address."""
    executable = Path(find_program("opensearch"))
    installation = executable.resolve().parent.parent
    # It refuses to run as root, and pytest's own directories are private to their owner.
    user = {"user": "nobody"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as directory:
        home = Path(directory)
        for name in ("bin", "config", "agent"):
            shutil.copytree(installation / name, home / name)
        for name in ("lib", "modules"):
            (home / name).symlink_to(installation / name)
        for name in ("plugins", "logs", "extensions"):
            (home / name).mkdir()
        (home / "config/opensearch.yml").write_text(SETTINGS)
        for path in [home, *home.rglob("*")] if user else []:
            shutil.chown(path, **user, follow_symlinks=False)
        environment = {"PATH": os.environ["PATH"], "OPENSEARCH_TMPDIR": str(home / "logs")}
        environment["OPENSEARCH_JAVA_OPTS"] = "-Xms512m -Xmx512m -XX:TieredStopAtLevel=1"
        environment["JAVA_HOME"] = str(Path(find_program("java")).resolve().parent.parent)
        log, ports = home / "output.log", home / "logs/http.ports"
        with log.open("w") as output:
            command = [home / "bin/opensearch"]
            process = subprocess.Popen(command, env=environment, stdout=output, stderr=output, **user)
        try:
            wait_until(lambda: ports.exists() or process.poll() is not None, timeout=400)
            assert process.poll() is None, log.read_text()
            address = f"http://{ports.read_text().split()[0]}"
            requests.get(f"{address}/_cluster/health?wait_for_status=green", timeout=120).raise_for_status()
            yield address
        finally:
            process.kill()
            process.wait()
