"""The examples in the docs and in the docstrings run."""

import doctest
import importlib
import logging
import pkgutil
import re
import shlex
from pathlib import Path

import pytest

import lpmdp as package

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These take minutes, or need a cluster or a file of the reader's. Other tests run them on small inputs.
NOT_RUN = ("reproduce", "batch broad", "batch control", "--scheduler", " ID", "log.csv")


@pytest.fixture(autouse=True)
def logging_as_it_was():
    """An example may set up logging, which must not reach later tests. Pytest restores warning filters."""
    loggers = [logging.getLogger(name) for name in ("", "lpmdp", "lpmdp.progress")]
    before = [(logger.level, list(logger.handlers)) for logger in loggers]
    yield
    for logger, (level, handlers) in zip(loggers, before, strict=True):
        logger.setLevel(level)
        logger.handlers[:] = handlers


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, lpmdp):
    text, names = page.read_text(encoding="utf-8"), {}
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", text, flags=re.S | re.M):
        if language == "python":
            exec(compile(block, page.name, "exec"), names)
            if named := re.match(r"# (\w+\.py)\n", block):
                Path(named[1]).write_text(block)
        elif language == "toml":
            Path("study.toml").write_text(block)
        for line in block.splitlines() if language == "sh" else []:
            if line.startswith("lpmdp ") and not any(words in line for words in NOT_RUN):
                assert lpmdp(*shlex.split(line, comments=True)[1:]).status == line.endswith("exits with 1"), (
                    line
                )
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    assert not logging.getLogger("lpmdp").level, "an example leaves the logger on"


def test_docstrings():
    found = (module.name for module in pkgutil.walk_packages(package.__path__, "lpmdp."))
    names = {
        *found,
        *(
            f"lpmdp.{'.'.join(path.relative_to(ROOT).with_suffix('').parts)}"
            for folder in ("solvers", "validation")
            for path in (ROOT / folder).rglob("[!_]*.py")
        ),
    }
    results = [
        doctest.testmod(importlib.import_module(name)) for name in sorted(names) if "__main__" not in name
    ]
    assert sum(result.failed for result in results) == 0
    assert sum(result.attempted for result in results) > 50
