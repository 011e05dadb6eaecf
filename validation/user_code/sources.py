"""The user's own source files, and functions packed so that another process needs none of them."""

import io
import site
import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path
from types import FunctionType, ModuleType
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


def read_sources(names: Iterable[str]) -> Sources:
    """The files of those of these modules that are the user's, and of the packages around them."""
    names, sources = set(names), {}
    for name, module in users_modules().items():
        file = Path(str(module.__file__))
        if any(f"{other}.".startswith(f"{name}.") for other in names) and file.is_file():
            ending = "/__init__.py" if file.name == "__init__.py" else ".py"
            sources[name.replace(".", "/") + ending] = file.read_bytes()
    return sources


def _pack(value: Any) -> tuple[bytes, set[str]]:
    """The value with the user's code inside it, and the modules that its functions and classes come from."""
    import cloudpickle

    met = set[str]()

    class Packer(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, part: Any) -> Any:
            if isinstance(part, ModuleType | FunctionType | type):
                met.add(str(part.__name__ if isinstance(part, ModuleType) else part.__module__))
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
    """The user's files whose code a value holds."""
    return read_sources(_pack(value)[1])
