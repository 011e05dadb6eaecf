"""Call a user's function, check what it returns, and name it when it fails."""

import functools
import inspect
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lpmdp._alignment import pair_features, state_rows
from lpmdp._arguments.checks import as_generator, require
from lpmdp.errors import InputError
from lpmdp.mdp import MDP
from lpmdp.problem import Problem
from lpmdp.typing import Array, Matrix, Seed

Function = Callable[..., Any]
_LONGEST_MESSAGE = 2000
_ARGUMENTS = {"solver": ("problem", "rng"), "family": ("rng",), "feature builder": ("mdp", "rng")}


class UserCodeError(InputError):
    """A user's function raised an exception, or returned something unusable."""


def name_of(function: Function) -> str:
    """The name under which a function appears in results."""
    if isinstance(function, functools.partial) and not hasattr(function, "__name__"):
        return name_of(function.func)
    return str(getattr(function, "__name__", type(function).__name__))


def named(name: str, function: Function) -> Function:
    """The function under the name by which the user called for it, which need not be that of its `def`."""
    alias = functools.partial(function)
    vars(alias).update(__name__=name)
    return alias


def check_signature(function: Function, role: str) -> None:
    """Refuse a function that cannot be called in this role."""
    try:
        inspect.signature(function).bind(*_ARGUMENTS[role])
    except TypeError as error:
        form = f"def {name_of(function)}({', '.join(_ARGUMENTS[role])})"
        raise InputError(f"the {role} {name_of(function)} must be written like '{form}': {error}") from None
    except ValueError:  # compiled functions need not have a signature
        pass


def _place(error: BaseException) -> str:
    """The last line of the user's own file that the exception passed through."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    own = [frame for frame in frames if frame.filename == frames[0].filename]
    if not own:
        return ""
    file = Path(own[-1].filename).name  # code that was sent to a worker has lost its file's name
    return f" ({file + ', ' if file.endswith('.py') else ''}line {own[-1].lineno})"


def text_of(error: BaseException) -> str:
    """An exception's message, in a form that any file can hold. Even `str` may fail on it."""
    text = str(traceback.TracebackException.from_exception(error, limit=0))
    text = text.encode(errors="backslashreplace").decode().replace("\0", "\\0")
    return text if len(text) <= _LONGEST_MESSAGE else f"{text[:_LONGEST_MESSAGE]}..."


def _call[T](function: Function, role: str, checked: Callable[[Any], T], *arguments: Any) -> T:
    check_signature(function, role)
    try:
        result = function(*arguments)
    except MemoryError:
        raise
    except (Exception, SystemExit) as error:
        message = (
            f"the {role} {name_of(function)} raised {type(error).__name__}{_place(error)}: {text_of(error)}"
        )
        raise UserCodeError(message) from error
    try:
        return checked(result)
    except InputError as error:
        hint = "; return its .theta" if hasattr(result, "theta") else ""
        raise UserCodeError(
            f"the {role} {name_of(function)} returned a wrong result: {error}{hint}"
        ) from None


def as_member(problem: Problem, theta: Any) -> Array:
    """A theta from outside, checked to belong to the problem's class."""
    vector = problem.as_theta("theta", theta)
    if problem.constraints:
        from lpmdp.solvers.conic.feasible_set import FeasibleSet

        FeasibleSet(problem.constraints, problem.span, problem.offset).check(vector, "theta")
    return vector


def run_solver(solver: Function, problem: Problem, seed: Seed) -> Array:
    """The theta of a user's solver, which is given the problem and nothing that was computed from Q*."""
    return _call(solver, "solver", functools.partial(as_member, problem), problem, as_generator(seed))


def run_family(family: Function, seed: Seed) -> MDP:
    """A model from a user's generator."""
    mdp: MDP = _call(family, "family", lambda result: require("it", result, MDP), as_generator(seed))
    return mdp


def run_features(builder: Function, mdp: MDP, seed: Seed, on_states: bool) -> Matrix:
    """The matrix of a user's feature builder."""
    check: Callable[..., Matrix] = state_rows if on_states else pair_features
    return _call(builder, "feature builder", functools.partial(check, mdp), mdp, as_generator(seed))
