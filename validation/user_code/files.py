"""The functions of a file that the command line names. No study or folder can cause a file to be run."""

import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout, suppress
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import ModuleType

from lpmdp.errors import InputError
from lpmdp.validation.user_code.calls import Function
from lpmdp.validation.user_code.sources import Sources, read_sources


def _package_root(file: Path) -> Path:
    """The folder from which the file is imported."""
    return next((folder for folder in file.parents if not (folder / "__init__.py").is_file()), file.parent)


@contextmanager
def _new_module(file: Path, root: Path) -> Iterator[ModuleType]:
    """It has the name by which a worker can import it. If that is taken, its code is sent instead."""
    spec = None
    with suppress(ImportError, ValueError):
        spec = find_spec(".".join(file.relative_to(root).with_suffix("").parts))
    is_importable = spec and spec.origin == str(file)
    module = module_from_spec(spec) if spec and is_importable else ModuleType(f"<{file.stem}>")
    module.__file__, sys.modules[module.__name__] = str(file), module
    try:
        yield module
    finally:
        if not is_importable:
            del sys.modules[module.__name__]


def _run(path: Path) -> tuple[str, dict[str, Function]]:
    """The name of the file's copy, and its functions. Its main block is skipped."""
    if path.suffix.lower() != ".py" or not path.is_file():
        raise InputError(f"{path}: {'it is no .py file' if path.exists() else 'there is no such file'}")
    file, root = str(path.resolve()), _package_root(path.resolve())
    # It can import its neighbours, as a script can.
    sys.path += [folder for folder in (str(root), str(Path(file).parent)) if folder not in sys.path]
    try:
        with redirect_stdout(sys.stderr), _new_module(Path(file), root) as module:
            names = vars(module)
            exec(compile(path.read_bytes(), file, "exec", dont_inherit=True), names)
    except (Exception, SystemExit) as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file
        ]
        place = f", line {lines[-1]}" if lines else ""
        raise InputError(f"{path}{place}: {type(error).__name__}: {error}") from error
    functions = {
        name: value for name, value in names.items() if callable(value) and not name.startswith("__")
    }
    return Path(file).relative_to(root).as_posix(), functions


class LoadedFunctions(dict[str, Function]):
    """Functions by name, with the name of the file that each came from, and all that this file loaded."""

    def __init__(self) -> None:
        self.files: dict[str, str] = {}
        self.sources: dict[str, Sources] = {}


def load_functions(paths: Iterable[Path] | None) -> LoadedFunctions:
    """Run the files, and give what can be called in them. A later file's name wins, as in Python."""
    loaded, before = LoadedFunctions(), set(sys.modules)
    for path in paths or ():
        name, functions = _run(path)
        sources = read_sources(sys.modules.keys() - before) | {name: path.read_bytes()}
        loaded.update(functions)
        loaded.files |= dict.fromkeys(functions, name)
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
