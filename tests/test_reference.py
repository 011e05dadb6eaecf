"""Every public name can be used from `help()` alone."""

import ast
import dataclasses
import enum
import importlib
import inspect
import re
import tomllib
from collections import Counter
from pathlib import Path

import pytest
from numpydoc.docscrape import NumpyDocString
from numpydoc.validate import validate

import lpmdp as package
from lpmdp.solvers.residual.minimizers import MINIMIZERS
from lpmdp.validation.learning.methods import LEARNERS

ROOT = Path(__file__).parent.parent
REFERENCE = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
LAYERS = ["lpmdp", "lpmdp.solvers", "lpmdp.validation"]
MODULES = [
    *LAYERS,
    *(f"lpmdp.{name}" for name in ["bellman", "bounds", "examples", "features", "guarantees", "sampling"]),
]
# The summary follows the quotes, and a longer description, "See Also" and examples are optional.
NOT_REQUIRED = {"GL01", "ES01", "SA01", "EX01"}


def public_objects():
    manual = "".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs").glob("*.md"))
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            if callable(found := getattr(module, name)):
                yield f"{module.__name__}.{name}", found
            for method, member in vars(found).items() if inspect.isclass(found) else ():
                is_method = inspect.isfunction(getattr(member, "__func__", member))
                if is_method and re.search(rf"[`.]{method}[`(]", manual):
                    yield f"{module.__name__}.{name}.{method}", getattr(found, method)


PUBLIC = dict(public_objects())
SOURCES = [path for top in ("lpmdp", "solvers", "validation") for path in (ROOT / top).rglob("*.py")]
CLASSES = Counter(
    node.name
    for path in {path.resolve() for path in SOURCES}
    for node in ast.parse(path.read_text(encoding="utf-8")).body
    if isinstance(node, ast.ClassDef)
)


def is_result(found):
    """Users read results and do not build them, so they have Attributes and no Parameters."""
    return inspect.isclass(found) and (
        dataclasses.is_dataclass(found) or issubclass(found, (tuple, enum.Enum))
    )


def faults(name, found):
    skipped = NOT_REQUIRED | ({"PR01"} if is_result(found) else set())
    return [f"{name}: {message}" for code, message in validate(name)["errors"] if code not in skipped]


def test_docstrings_pass_numpydoc():
    assert len(PUBLIC) > 150
    assert [fault for name, found in PUBLIC.items() for fault in faults(name, found)] == []


def test_a_missing_argument_is_found(monkeypatch):
    solve = PUBLIC["lpmdp.solvers.solve"]
    monkeypatch.setattr(solve, "__doc__", solve.__doc__.replace("tol : ", "tolerance : "))
    assert "'tol'" in faults("lpmdp.solvers.solve", solve)[0]


def test_results_describe_attributes_that_they_have():
    for name, found in PUBLIC.items():
        if is_result(found) and not issubclass(found, enum.Enum):
            entries = NumpyDocString(inspect.getdoc(found))["Attributes"]
            described = {field for entry in entries for field in entry.name.split(", ")}
            assert described and described <= {*dir(found), *found.__annotations__}, name


def test_signatures_use_real_and_exported_types():
    private = set(CLASSES) - {name.rpartition(".")[2] for name in PUBLIC} - set(vars(package.typing))
    for name, found in PUBLIC.items():
        if is_result(found) or (inspect.isclass(found) and issubclass(found, Exception)):
            continue
        signature = inspect.signature(found)
        named = [one.annotation for one in signature.parameters.values() if one.kind != one.VAR_KEYWORD]
        assert "Any" not in named, name
        assert not private & set(re.findall(r"\w+", str([*named, signature.return_annotation]))), name


@pytest.mark.parametrize("layer", LAYERS)
def test_every_public_name_is_in_the_reference(layer):
    assert [name for name in importlib.import_module(layer).__all__ if f"`{name}" not in REFERENCE] == []


def test_no_class_name_has_two_meanings():
    assert [name for name, count in CLASSES.items() if count > 1] == []


def test_the_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert package.__version__ == project["version"]


def test_the_help_names_every_minimiser(lpmdp):
    helps = [PUBLIC[f"lpmdp.{name}"].__doc__ for name in ("solvers.minimize_residual", "validation.certify")]
    assert all(name in text for name in MINIMIZERS for text in [*helps, lpmdp("certify", "--help")[1]])


def test_the_help_of_learn_says_what_each_method_uses():
    rows = re.findall(
        r"^ {4}([a-z, -]+?) {2,}(\w+(?:, \w+)*?)(?:, and .*)?$",
        inspect.getdoc(PUBLIC["lpmdp.validation.learn"]),
        flags=re.M,
    )
    stated = {name: set(used.split(", ")) for names, used in rows for name in names.split(", ")}
    assert stated == {name: set(learner.options) for name, learner in LEARNERS.items()}


def test_the_options_of_learn_are_grouped(lpmdp):
    headings = re.findall(r"^(\w[\w ']*):$", lpmdp("learn", "--help")[1], flags=re.M)
    assert len(headings) >= 4
