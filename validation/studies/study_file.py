"""The study file: its keys, and the checks on their values."""

import difflib
import hashlib
import re
import tomllib
from collections.abc import Callable, Mapping
from functools import partial
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from lpmdp._arguments.checks import as_choice, as_count, as_discount, as_exponent, as_number, as_positive
from lpmdp.errors import InputError
from lpmdp.solvers.projection import projector
from lpmdp.solvers.residual import minimize
from lpmdp.validation import catalog as specs
from lpmdp.validation.learning import run as learning

SHIPPED = ("quick", "broad", "samples")
_LARGEST_FILE = 1_000_000
_T = TypeVar("_T")


def _tidy(value: Any) -> Any:
    """Text as people type it: padded, in any case, or a number in quotes, with a point or a comma."""
    if not isinstance(value, str):
        return value
    text = value.strip().lower()
    return specs.number_or_word(text.replace(",", ".") if re.fullmatch(r"-?\d+,\d+", text) else text)


def _checked(check: Callable[[Any], Any]) -> BeforeValidator:
    return BeforeValidator(lambda value: check(_tidy(value)))


def _one_of(*names: str) -> BeforeValidator:
    return _checked(lambda value: as_choice("it", str(value).replace("_", "-"), names))


def _as_axis(value: Any) -> list[Any]:
    if value == []:
        raise InputError("the list is empty")
    return list(value) if isinstance(value, list | tuple | range) else [value]


def _exponent_label(value: Any) -> str:
    return "auto" if value == "auto" else f"{as_exponent(value):.15g}"


Axis = Annotated[list[_T], BeforeValidator(_as_axis)]
Count = Annotated[int, _checked(partial(as_count, "it"))]
Whole = Annotated[int, _checked(partial(as_count, "it", least=0))]
Chance = Annotated[float, _checked(partial(as_number, "it", low=0, high=1))]
Text = Annotated[
    str, BeforeValidator(lambda value: str(value).strip() if isinstance(value, str | Path) else value)
]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class ModelSection(_Section):
    """Families with their sizes, and fixed models. A size that a family does not have is not its axis."""

    family: Axis[Annotated[str, _one_of(*specs.MODELS)]] | None = None
    model: Axis[Text] | None = None
    states: Axis[Count] | None = None
    actions: Axis[Count] | None = None
    branching: Axis[Count] | None = None
    size: Axis[Count] | None = None
    slip: Axis[Chance] | None = None
    fire: Axis[Chance] | None = None
    discount: Axis[Annotated[float, _checked(as_discount)]] | None = None
    layout: Text = "sas"
    outcome: Text | int | None = None


class FeatureSection(_Section):
    """`count` is the kind's one number: columns, groups, degree, centres or order."""

    kind: Axis[Annotated[str, _one_of(*specs.FEATURES)]] | None = None
    count: Axis[Whole] | None = None
    constant: Axis[bool] = [False]
    file: Axis[Text] | None = None


class ProblemSection(_Section):
    """The norms and solvers to certify, and what else to run on each problem."""

    temperature: Axis[Annotated[float, _checked(partial(as_number, "it", low=0))]] = [1.0]
    weights: Axis[Text] = ["uniform"]
    p: Axis[Annotated[str, _checked(_exponent_label)]] = ["auto"]
    solver: Axis[Annotated[str, _one_of(*minimize.METHODS)]] = ["newton"]
    also: Axis[Annotated[str, _one_of("pvi", "programs", "paper")]] | None = None
    projection: Annotated[str, _one_of(*projector.METHODS)] = "auto"
    starts: Count | None = None


class LearningSection(_Section):
    """Methods that learn from `samples` transitions of each pair."""

    method: Axis[Annotated[str, _one_of(*learning.METHODS)]]
    samples: Axis[Count]
    delta: Annotated[float, _checked(partial(as_positive, "it", high=0.999))] = 0.05


class Study(_Section):
    """A grid of problems. Files are named relative to `folder`."""

    seed: Whole = 0
    instances: Count = 1
    mdp: Axis[ModelSection]
    features: Axis[FeatureSection] | None = None
    problem: ProblemSection | None = None
    learning: LearningSection | None = None
    folder: str = "."

    def locate(self, spec: str) -> str:
        """A file's full path, or any other spec as it is."""
        return str(path) if (path := Path(self.folder, spec)).is_file() and path.suffix else spec

    def file_digests(self) -> dict[str, str]:
        """A digest of each file that the study names, so that a changed one is noticed."""
        names = [name for section in self.mdp for name in section.model or []]
        names += [name for section in self.features or [] for name in section.file or []]
        digests = {}
        for name in names + (self.problem.weights if self.problem else []):
            if (path := Path(self.locate(name))).suffix and path.is_file():
                with path.open("rb") as file:
                    digests[name] = hashlib.file_digest(file, "sha256").hexdigest()
        return digests


_SECTIONS: dict[str, type[BaseModel]] = {
    "mdp": ModelSection,
    "features": FeatureSection,
    "problem": ProblemSection,
    "learning": LearningSection,
}


def _lower_keys(value: Any) -> Any:
    if isinstance(value, Mapping):
        lowered = {str(key).strip().lower(): _lower_keys(item) for key, item in value.items()}
        if len(lowered) < len(value):
            raise InputError(
                f"a key is given twice, in different letter case, among {', '.join(map(str, value))}"
            )
        return lowered
    return [_lower_keys(item) for item in value] if isinstance(value, list) else value


def _complaint(error: Any) -> str:
    keys = [key for key in error["loc"] if isinstance(key, str)]
    place = ".".join(keys)
    if error["type"] == "extra_forbidden":
        known = list((_SECTIONS[keys[0]] if len(keys) > 1 else Study).model_fields)
        homes = [f"[{name}]" for name, section in _SECTIONS.items() if keys[-1] in section.model_fields]
        close = difflib.get_close_matches(keys[-1], known, 1)
        hint = f"it belongs in {homes[0]}" if homes else f"did you mean '{close[0]}'?" if close else ""
        return f"unknown key '{place}'; {hint or 'the keys are ' + ', '.join(known)}"
    if error["type"] == "missing":
        return f"'{place}' is missing"
    if error["type"] == "value_error":
        return f"{place}: {error['ctx']['error']}"
    return f"{place}: {error['msg']}, not {error['input']!r}"


def _read_toml(source: str | Path) -> dict[str, Any]:
    path = Path(source)
    if str(source) in SHIPPED and not path.is_file():
        return tomllib.loads((resources.files(__package__) / "shipped" / f"{source}.toml").read_text("utf-8"))
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise InputError(f"{path} is above {_LARGEST_FILE:,} bytes, the limit for a study file")
        return {"folder": str(path.resolve().parent)} | tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; the shipped studies are {', '.join(SHIPPED)}") from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        rules = "TOML is UTF-8, with text in straight quotes, decimal points, and # before a title"
        raise InputError(f"{path}: {error}. {rules}") from error


def read_study(source: str | Path | Mapping[str, Any] | Study) -> Study:
    """A study from a TOML file, the name of a shipped one, or a dictionary of the same form."""
    if isinstance(source, Study):
        return source
    given = {"folder": str(Path.cwd()), **source} if isinstance(source, Mapping) else _read_toml(source)
    try:
        return Study.model_validate(_lower_keys(given))
    except ValidationError as error:
        name = "the study" if isinstance(source, Mapping) else source
        raise InputError(f"{name}: {'; '.join(map(_complaint, error.errors()))}") from error
