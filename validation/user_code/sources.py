"""The user's own source files, and functions packed so that another process needs none of them."""

import ast
import io
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from importlib.util import resolve_name
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from lpmdp.errors import InputError

type Sources = dict[str, bytes]  # the content of each file, by the path from which it is imported

_LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
# The main script holds the study itself, which changes when it is extended.
_NOT_CODE_ON_TRIAL = {"lpmdp", "__main__", "__mp_main__", "sitecustomize", "usercustomize"}


def users_modules() -> dict[str, ModuleType]:
    """The modules that are loaded, and are not part of Python, of an installed library or of lpmdp."""
    found = {}
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if type(module) is ModuleType else None
        is_own = isinstance(file, str) and file.endswith(".py") and not file.startswith(_LIBRARIES)
        if is_own and name == module.__name__ and name.partition(".")[0] not in _NOT_CODE_ON_TRIAL:
            found[name] = module
    return found


def _is_among(module: str, names: Iterable[str]) -> bool:
    """Whether one of the names is this module, or something inside it."""
    return any(f"{name}.".startswith(f"{module}.") for name in names)


def read_sources(names: Iterable[str]) -> Sources:
    """The files of those of these modules that are the user's, and of the packages around them."""
    names, sources = set(names), {}
    for name, module in users_modules().items():
        file = Path(str(module.__file__))
        if _is_among(name, names) and file.is_file():
            ending = "/__init__.py" if file.name == "__init__.py" else ".py"
            sources[name.replace(".", "/") + ending] = file.read_bytes()
    return sources


def _imported_by(module: ModuleType) -> Iterator[str]:
    """The names in the import statements of a module's file. A constant leaves no other trace of its home."""
    with suppress(AttributeError, ImportError, OSError, SyntaxError, TypeError):  # a notebook has no file
        for node in ast.walk(ast.parse(Path(module.__file__).read_bytes())):  # type: ignore[arg-type]
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = resolve_name("." * node.level + (node.module or ""), module.__package__)
                yield from (f"{base}.{alias.name}" for alias in node.names)


def _with_imports(names: set[str]) -> set[str]:
    """These modules, and the user's loaded modules that they import, however indirectly."""
    waiting = users_modules() | {"__main__": sys.modules["__main__"]}
    while reached := [name for name in waiting if _is_among(name, names)]:
        names = names.union(*(_imported_by(waiting.pop(name)) for name in reached))
    return names


def _check_loaded(function: FunctionType, module: ModuleType) -> None:
    """Refuse a function whose file was saved again after the import, since the copy would not be what ran."""
    if type(module.__loader__) is not SourceFileLoader or function.__code__.co_filename != module.__file__:
        return
    codes = [compile(Path(module.__file__).read_bytes(), module.__file__, "exec", dont_inherit=True)]
    for code in codes:
        codes += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
    if function.__code__ not in codes:
        raise InputError(f"{Path(module.__file__).name} has changed since it was imported; reload it")


def _pack(value: Any) -> tuple[bytes, list[Any]]:
    """The value with the user's code inside it, and the modules, functions and classes that it holds."""
    import cloudpickle

    met = []

    class Packer(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, part: Any) -> Any:
            if isinstance(part, ModuleType | FunctionType | type):
                met.append(part)
            return super().reducer_override(part)

    registered = cloudpickle.list_registry_pickle_by_value()
    modules = [module for name, module in users_modules().items() if name not in registered]
    try:
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        Packer(file := io.BytesIO()).dump(value)
    except Exception as error:
        raise InputError(
            f"a function of yours, or a value that it uses, cannot be sent to a worker process: {error}"
        ) from error
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
    return file.getvalue(), met


def packed(value: Any) -> bytes:
    """A value for another process. Unpacking it in this one would overwrite the user's classes."""
    return _pack(value)[0]


def sources_behind(value: Any) -> Sources:
    """The user's files whose code a value holds, and those that they import."""
    parts, modules = _pack(value)[1], users_modules()
    for part in parts:
        if isinstance(part, FunctionType) and part.__module__ in modules:
            with suppress(OSError, SyntaxError):  # such a file cannot be run by a referee either
                _check_loaded(part, modules[part.__module__])
    names = {str(part.__name__ if isinstance(part, ModuleType) else part.__module__) for part in parts}
    return read_sources(_with_imports(names))
