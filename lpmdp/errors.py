"""The ways in which a call can fail."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """An argument or a file is wrong. The message names the cause and the place."""


class UnsupportedError(InputError):
    """The problem is sound, but this method cannot take it on."""


class TooLargeError(UnsupportedError):
    """The work would need more memory than there is."""


class NumericalError(ArithmeticError):
    """A promised accuracy could not be proven.

    Parameters
    ----------
    message : str
        What could not be proven.
    partial : object, optional
        The best result that was found, which is kept as the attribute `partial`.
    """

    def __init__(self, message: str, partial: object = None) -> None:
        super().__init__(message)
        self.partial = partial


class ConvergenceWarning(UserWarning):
    """A method stopped before its stopping test was met, or a projection's gap stayed open."""


class MismatchWarning(UserWarning):
    """A row of a study was computed again, and differs from the one that is stored."""


@contextmanager
def library_failures(task: str) -> Iterator[None]:
    """Turn the failure of a factorisation or another library routine into a `NumericalError`."""
    try:
        yield
    except InputError:
        raise
    except (ValueError, RuntimeError) as error:  # NumPy's LinAlgError is a ValueError
        raise NumericalError(f"{task} failed: {error}") from error


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        advice = f"in the lpmdp checkout, run: pip install '.[{extra}]'"
        raise InputError(f"this needs {module}, which is not installed; {advice}") from error
