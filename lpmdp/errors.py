"""The ways in which a call can fail."""

from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """An argument or a file is wrong. The message names the cause and the place."""


class NumericalError(ArithmeticError):
    """A promised accuracy could not be proven. `partial` holds the best result found, if there is one."""

    def __init__(self, message: str, partial: object = None) -> None:
        super().__init__(message)
        self.partial = partial


class ConvergenceWarning(UserWarning):
    """A minimiser stopped before its stopping test was met."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        advice = f"in the lpmdp checkout, run: pip install '.[{extra}]'"
        raise InputError(f"this needs {module}, which is not installed; {advice}") from error
