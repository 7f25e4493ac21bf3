import tomllib

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.site import ROOT


def test_requirements_pin_all_that_the_project_declares():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = (ROOT / "requirements.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    for group in [project["dependencies"], *project["optional-dependencies"].values()]:
        for declared in map(Requirement, group):
            assert pins[canonicalize_name(declared.name)] in declared.specifier
