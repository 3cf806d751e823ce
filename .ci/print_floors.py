"""Prints a pip constraint that pins each dependency in pyproject.toml, extras included, to its lower bound."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
groups = {"core": project["dependencies"]} | project["optional-dependencies"]
requirements = [Requirement(line) for name, lines in groups.items() if name != "dev" for line in lines]
floors = {
    (requirement.name, specifier.version)
    for requirement in requirements
    for specifier in requirement.specifier
    if specifier.operator == ">="
}
unbounded = {requirement.name for requirement in requirements} - {name for name, _ in floors}
assert not unbounded, f"pyproject.toml declares no lower bound for {sorted(unbounded)}."
for name, version in sorted(floors):
    print(f"{name}=={version}")
