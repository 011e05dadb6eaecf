"""The user's functions that a study names, and what a folder keeps of each."""

import inspect
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from lpmdp.errors import InputError
from lpmdp.solvers.residual.minimizers import MINIMIZERS
from lpmdp.typing import Functions
from lpmdp.validation import catalog
from lpmdp.validation.user_code.calls import Function, check_signature, name_of
from lpmdp.validation.user_code.files import LoadedFunctions, find_function
from lpmdp.validation.user_code.sources import Sources, sources_behind

# By table and key: the role of a function there, and the built-in names.
_PLACES: dict[tuple[str, str], tuple[str, Collection[str]]] = {
    ("mdp", "family"): ("family", catalog.MODELS),
    ("features", "kind"): ("feature builder", catalog.FEATURES),
    ("problem", "solver"): ("solver", MINIMIZERS),
}


class FunctionRecord(BaseModel):
    """What a folder keeps of a function. `file` is only ever shown, as a hint for `--with`.

    `random` says whether it draws from its generator, once a trial has shown that.
    """

    model_config = ConfigDict(extra="ignore", frozen=True)  # version 2 of a folder also has a digest

    random: bool | None = None
    file: str | None = None
    function: Any = Field(default=None, exclude=True)


def by_name(functions: Functions) -> dict[str, Function]:
    """Functions under their own names, unless they come with names."""
    listed = [functions] if callable(functions) else functions
    named = dict(listed) if isinstance(listed, Mapping) else {name_of(one): one for one in listed}
    if wrong := [value for value in named.values() if not callable(value)]:
        raise InputError(f"functions must hold functions, not {wrong[0]!r}")
    return named


def _file_of(function: Function) -> str | None:
    code = getattr(inspect.unwrap(getattr(function, "func", function)), "__code__", None)
    return Path(code.co_filename).name if code and code.co_filename.endswith(".py") else None


class Gatherer:
    """Puts names in place of the functions in a study's tables, and keeps a record of each."""

    def __init__(self, functions: Functions) -> None:
        self.offered, self.records = by_name(functions), dict[str, FunctionRecord]()
        self.files = functions.files if isinstance(functions, LoadedFunctions) else {}

    def named(self, value: Any, place: tuple[str, ...] = ()) -> Any:
        """The same tables with no function left in them."""
        if isinstance(value, Mapping):
            return {key: self.named(item, (*place, str(key).lower())) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.named(item, place) for item in value]
        if place not in _PLACES or not (callable(value) or isinstance(value, str)):
            return value
        role, built_in = _PLACES[place[0], place[1]]
        name = name_of(value) if callable(value) else value.strip()
        function = find_function(name, {name: value} if callable(value) else self.offered, built_in)
        if function is None:
            return name
        if not name.isidentifier():
            raise InputError(
                f"{'.'.join(place)}: a study stores a function's name, so define {name} with def"
            )
        if name in self.records and self.records[name].function is not function:
            raise InputError(f"{'.'.join(place)}: two functions are named {name}; give each its own __name__")
        check_signature(function, role)
        self.records[name] = FunctionRecord(file=self.files.get(name, _file_of(function)), function=function)
        return name


def loaded_sources(records: Mapping[str, FunctionRecord], functions: Functions) -> Sources:
    """The user's files that this process has loaded for the functions that are attached to these records."""
    attached = {name: record.function for name, record in records.items() if record.function is not None}
    sources = sources_behind(list(attached.values())) if attached else {}
    given = functions.sources if isinstance(functions, LoadedFunctions) else {}
    for name in attached.keys() & given.keys():
        for file, text in given[name].items():
            if sources.setdefault(file, text) != text:
                raise InputError(f"two of your files are named {file}; rename one of them")
    return sources


def matched(
    records: Mapping[str, FunctionRecord], functions: Functions, needed: Collection[Any]
) -> dict[str, FunctionRecord]:
    """Stored records with the needed functions attached."""
    offered, found = by_name(functions), dict(records)
    for name in (name for name in records if name in needed):
        if name not in offered:
            file = records[name].file or "FILE.py"
            raise InputError(
                f"this needs your function {name}: add --with {file}, or pass functions=[{name}]"
            )
        found[name] = records[name].model_copy(update={"function": offered[name]})
    return found
