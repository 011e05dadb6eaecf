"""Tell two versions of a user's function apart, and pack it for other processes.

A version is the function's source, without comments or layout, with that of the user's functions that it
calls and with the values that they read.
"""

import argparse
import ast
import dataclasses
import dis
import functools
import hashlib
import inspect
import re
import site
import sys
import sysconfig
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from scipy import sparse

from lpmdp.errors import InputError
from lpmdp.mdp import MDP
from lpmdp.validation.user_code.calls import Function

_LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_MUTATORS = {"append", "extend", "insert", "add", "update", "setdefault", "pop", "clear"}
_DEEPEST = 30


def _is_the_users(module_name: str | None) -> bool:
    if (module := sys.modules.get(module_name or "")) is None or module_name == "__main__":
        return True
    file = getattr(module, "__file__", None)
    return (
        bool(file) and module.__name__.partition(".")[0] != "lpmdp" and not str(file).startswith(_LIBRARIES)
    )


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        yield from _nested(constant) if isinstance(constant, CodeType) else ()


def _operations(code: CodeType) -> list[str]:
    """What compiled code does, less what depends on the lines around it."""
    return [
        f"{step.opname.replace('METHOD', 'ATTR')} {_operand(step)}"
        for part in _nested(code)
        for step in dis.get_instructions(part)
        if step.opname not in ("PUSH_NULL", "EXTENDED_ARG", "NOP")
    ]


def _operand(step: dis.Instruction) -> Any:
    if isinstance(step.argval, CodeType) or step.opcode in dis.hasjrel:
        return None
    return sorted(map(repr, step.argval)) if isinstance(step.argval, frozenset) else repr(step.argval)


def _source(code: CodeType) -> ast.AST | None:
    """The source, unless there is none or its file was edited after the function was defined."""
    with suppress(OSError, SyntaxError, TypeError, IndexError):
        whole = compile("".join(inspect.findsource(code)[0]), code.co_filename, "exec", dont_inherit=True)
        twins = (other for other in _nested(whole) if other.co_firstlineno == code.co_firstlineno)
        if code.co_name != "<lambda>" and _operations(code) in map(_operations, twins):
            return ast.parse(textwrap.dedent(inspect.getsource(code)))
    return None


def _changed_names(tree: ast.AST) -> Iterator[str]:
    """The outer names that the code writes to. They are caches and counters, not settings."""
    for node in ast.walk(tree):
        match node:
            case ast.Global(names) | ast.Nonlocal(names):
                yield from names
            case ast.Subscript(ast.Name(name), _, ast.Store()):
                yield name
            case ast.Attribute(ast.Name(name), method) if method in _MUTATORS:
                yield name


def _library_object(value: Any) -> Iterator[Any]:
    """Its name, and what it shows of its settings, as a regressor of scikit-learn does."""
    yield getattr(value, "__qualname__", type(value).__qualname__)
    if hasattr(type(value), "to_numpy"):
        yield value.to_numpy()
    elif callable(value):
        yield getattr(value, "__wrapped__", None)
    else:
        yield re.sub(r" at 0x\w+", "", repr(value))


class _Walk:
    """Everything of the user's that a function depends on, as text."""

    def __init__(self) -> None:
        self.modules: set[str] = set()
        self._seen: list[Any] = []

    def of(self, value: Any, depth: int = 0) -> Iterator[str]:
        if isinstance(value, str | bytes | int | float | complex | np.generic | Path | range | None):
            yield str(value)
        elif isinstance(value, np.ndarray) and value.dtype != object:
            yield f"{value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}"
        elif depth < _DEEPEST and not any(value is other for other in self._seen):
            self._seen += [value] if callable(value) else []
            for part in self._parts(value):
                yield from self.of(part, depth + 1)

    def _parts(self, value: Any) -> Iterator[Any]:
        if isinstance(value, list | tuple | dict):
            yield from (len(value), *(value.items() if isinstance(value, dict) else value))
        elif isinstance(value, set | frozenset):
            yield from sorted(map(repr, value))
        elif sparse.issparse(value):
            yield from (value.shape, *sparse.find(value))
        elif isinstance(value, MDP):
            yield from (value.successors, value.rewards, value.discount, value.start)
        elif dataclasses.is_dataclass(value) and not isinstance(value, type):
            yield from (
                type(value),
                [getattr(value, field.name, None) for field in dataclasses.fields(value)],
            )
        elif isinstance(value, functools.partial):
            yield from (value.func, value.args, value.keywords)
        elif inspect.ismethod(value):
            yield from (value.__func__, value.__self__)
        elif isinstance(value, property | functools.cached_property):
            yield value.fget if isinstance(value, property) else value.func
        elif isinstance(value, staticmethod | classmethod):
            yield value.__func__
        elif isinstance(value, SimpleNamespace | argparse.Namespace):
            yield vars(value)
        elif not _is_the_users(owner := getattr(value, "__module__", type(value).__module__)):
            yield from _library_object(value)
        else:
            self.modules.add(owner)
            yield from self._function(value) if isinstance(value, FunctionType) else self._object(value)

    def _object(self, value: Any) -> Iterator[Any]:
        fields = dict(getattr(value, "__dict__", {}))
        for name in getattr(type(value), "__slots__", ()):
            fields[name] = getattr(value, name, None)
        yield value.__bases__ if inspect.isclass(value) else type(value)
        yield {name: field for name, field in fields.items() if callable(field) or not name.startswith("__")}

    def _function(self, function: FunctionType) -> Iterator[Any]:
        code, tree = function.__code__, _source(function.__code__)
        yield ast.unparse(tree) if tree else _operations(code)
        yield from (function.__defaults__, function.__kwdefaults__)
        names = sorted({name for part in _nested(code) for name in part.co_names})
        outer = {name: function.__globals__[name] for name in names if name in function.__globals__}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # a variable that has no value yet
                outer[name] = cell.cell_contents
        changed = set(_changed_names(tree)) if tree else set()
        for name, value in outer.items():
            if isinstance(value, ModuleType) and _is_the_users(value.__name__):
                self.modules.add(value.__name__)
                yield {key: vars(value)[key] for key in names if key in vars(value)}
            elif not isinstance(value, ModuleType) and (name not in changed or callable(value)):
                yield name, value


def digest(value: Any) -> str:
    """A text that changes when a function does, or a model or a matrix."""
    return hashlib.sha256("\0".join(_Walk().of(value)).encode(errors="backslashreplace")).hexdigest()


def reads_argument(function: Function, position: int) -> bool:
    """Whether the function may use this argument. One that ignores its generator is not random."""
    if not isinstance(function, FunctionType) or position >= (code := function.__code__).co_argcount:
        return True
    name = code.co_varnames[position]
    steps = (step for step in dis.get_instructions(code) if "LOAD_FAST" in step.opname)
    return name in code.co_cellvars or any(name in np.atleast_1d(step.argval) for step in steps)


def _modules(value: Any) -> set[str]:
    list((walk := _Walk()).of(value))
    return (walk.modules & sys.modules.keys()) - {"__main__"}


def module_files(value: Any) -> set[Path]:
    """The files of the user's modules that a value depends on."""
    return {Path(file).resolve() for name in _modules(value) if (file := sys.modules[name].__file__)}


def packed(value: Any, functions: Any = None) -> bytes:
    """A value with all of the user's code that it needs, so that a worker needs no file of theirs.

    `functions` names those that the value holds inside objects of this package. Only another process
    may unpack it: in this one, that would overwrite the user's classes.
    """
    import cloudpickle

    wanted = _modules([value, functions]) - cloudpickle.list_registry_pickle_by_value()
    modules = [sys.modules[name] for name in wanted]
    try:
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        return bytes(cloudpickle.dumps(value))
    except Exception as error:
        raise InputError(
            f"a function of yours, or a value that it uses, cannot be sent to a worker process: {error}"
        ) from error
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
