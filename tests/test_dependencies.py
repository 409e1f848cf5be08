"""The declared requirements exclude the versions on which Slicewave fails."""

import tomllib
from importlib.metadata import version
from pathlib import Path

import pytest
from packaging.requirements import Requirement


@pytest.mark.parametrize(
    ("name", "broken_version"),
    [("defusedxml", "0.7.0"), ("openpyxl", "3.1.2"), ("prometheus-client", "0.22.1")],
)
def test_requirement_excludes_broken_version(name, broken_version):
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    requirements = map(Requirement, project["dependencies"] + project["optional-dependencies"]["serve"])
    (specifier,) = (requirement.specifier for requirement in requirements if requirement.name == name)
    assert broken_version not in specifier
    assert version(name) in specifier
