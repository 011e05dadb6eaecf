"""The functions of a file that the command line names. No study or folder can cause a file to be run."""

import runpy
import sys
import traceback
from collections.abc import Iterable, Mapping
from contextlib import redirect_stdout
from pathlib import Path

from lpmdp.errors import InputError
from lpmdp.validation.user_code.calls import Function
from lpmdp.validation.user_code.sources import Sources, read_sources


def _run(path: Path) -> dict[str, Function]:
    if path.suffix.lower() != ".py" or not path.is_file():
        raise InputError(f"{path}: {'it is no .py file' if path.exists() else 'there is no such file'}")
    file = str(path.resolve())
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)  # so that it can import its neighbours, as a script can
    try:
        # Its main block is skipped. No module has this name, so workers are sent the code itself.
        with redirect_stdout(sys.stderr):
            names = runpy.run_path(file, run_name=f"<{path.stem}>")
    except (Exception, SystemExit) as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file
        ]
        place = f", line {lines[-1]}" if lines else ""
        raise InputError(f"{path}{place}: {type(error).__name__}: {error}") from error
    return {name: value for name, value in names.items() if callable(value) and not name.startswith("__")}


class LoadedFunctions(dict[str, Function]):
    """Functions by name, with the name of the file that each came from, and all that this file loaded."""

    def __init__(self) -> None:
        self.files: dict[str, str] = {}
        self.sources: dict[str, Sources] = {}


def load_functions(paths: Iterable[Path] | None) -> LoadedFunctions:
    """Run the files, and give what can be called in them. A later file's name wins, as in Python."""
    loaded = LoadedFunctions()
    for path in paths or ():
        before = set(sys.modules)
        functions = _run(path)
        sources = read_sources(sys.modules.keys() - before) | {path.name: path.read_bytes()}
        loaded.update(functions)
        loaded.files |= dict.fromkeys(functions, path.name)
        loaded.sources |= dict.fromkeys(functions, sources)
    return loaded


def find_function(
    spec: str | None, functions: Mapping[str, Function], built_in: Iterable[str]
) -> Function | None:
    """The user's function of this name, if there is one."""
    function = functions.get(name := (spec or "").strip())
    if function is None or name.lower().replace("_", "-") not in built_in:
        return function
    if (getattr(function, "__module__", None) or "").startswith(
        "lpmdp."
    ):  # the file only imports the built-in
        return None
    raise InputError(f"'{name}' names both a function of yours and a built-in one; rename yours")
