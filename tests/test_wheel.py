"""The product as a user installs it: a wheel, in a new venv that has only what the project declares."""

import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import requests

from tests.support.site import ROOT, Site, wait_until


def install_wheel(directory):
    def run_pip(python, *arguments):
        subprocess.run([python, "-m", "pip", *arguments, "--quiet"], check=True, cwd=directory)

    run_pip(sys.executable, "wheel", "--no-deps", ROOT)
    subprocess.run([sys.executable, "-m", "venv", directory / "venv"], check=True)
    # Torch and its CUDA packages are gigabytes to unpack, so this environment's are linked.
    site_packages = next(directory.glob("venv/lib/*/site-packages"))
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if path.name.startswith(("torch", "nvidia", "triton", "cuda")):
            (site_packages / path.name).symlink_to(path)
    pinned = ["--constraint", ROOT / "requirements.txt", "--no-compile"]
    run_pip(directory / "venv/bin/python", "install", *pinned, *directory.glob("qrelab-*.whl"))
    return directory / "venv/bin/qrelab"


@pytest.mark.slow
def test_an_installed_wheel_runs_the_demo_with_its_pages_and_workers(tmp_path):
    with Site(tmp_path / "site", embedded=True, program=[install_wheel(tmp_path)], PYTHONPATH="") as site:
        server = site.start("demo", "--port", 0)
        session, link = requests.Session(), re.search(r"one-time link: (\S+)", server.output)[1]
        session.get(link)
        session.post(link, {"csrfmiddlewaretoken": session.cookies["csrftoken"]}).raise_for_status()
        hit = session.get(f"{server.url}/studies/sample/judge/").text
        assets = set(re.findall(r'"(/static/[^"]+)"', hit))
        assert "uts_label" in hit and {"css", "js"} <= {path.rsplit(".")[-1] for path in assets}
        assert {session.get(server.url + path).status_code for path in assets} == {200}
        wait_until(
            lambda: "ms-marco" in session.get(f"{server.url}/studies/sample/results/record/").text, 600
        )

        listed = re.findall(r"^  (\w+) ", site.run("--help").stdout, re.MULTILINE)
        assert sorted(listed) == sorted(path.stem for path in ROOT.glob("*/management/commands/[a-z]*.py"))
