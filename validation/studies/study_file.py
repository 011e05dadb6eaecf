"""The study file: its keys, and the checks on their values."""

import difflib
import json
import tomllib
from collections.abc import Mapping
from functools import partial
from importlib import resources
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from lpmdp._arguments.checks import (
    as_choice,
    as_count,
    as_discount,
    as_exponent,
    as_number,
    as_positive,
    as_temperature,
)
from lpmdp.errors import InputError
from lpmdp.solvers.projection.on_span import PROJECTION_METHODS
from lpmdp.solvers.residual.minimizers import MINIMIZERS
from lpmdp.typing import Functions
from lpmdp.validation import catalog
from lpmdp.validation.certificates.claims.language import parse_claims
from lpmdp.validation.learning.methods import LEARNERS
from lpmdp.validation.studies.functions import FunctionRecord, Gatherer
from lpmdp.validation.user_code.calls import Function, named

SHIPPED = ("quick", "broad", "control", "samples")
_LARGEST_FILE = _MOST_VALUES = 1_000_000


def _as_axis(value: Any) -> list[Any]:
    if isinstance(value, range) and value[_MOST_VALUES:]:
        raise InputError(f"an axis may have {_MOST_VALUES:,} values")
    if value == []:
        raise InputError("the list is empty")
    return list(value) if isinstance(value, list | tuple | range) else [value]


def _one_of(*names: str) -> AfterValidator:
    return AfterValidator(lambda name: as_choice("it", name.replace("_", "-"), names))


def _own_or_one_of(*names: str) -> AfterValidator:
    def check(name: str, info: ValidationInfo) -> str:
        if name in (info.context or ()):
            return name
        if (built_in := name.lower().replace("_", "-")) not in names:
            own = "A function of yours needs --with FILE.py"
            raise InputError(f"it must be one of {', '.join(names)}, not {name!r}. {own}")
        return built_in

    return AfterValidator(check)


def _as_claims(value: Any) -> list[str]:
    return [claim.text for claim in parse_claims(value)]


def _exponent_label(text: str) -> str:
    (value,) = catalog.parse_exponents(text.replace(",", "."))
    return "auto" if value == "auto" else f"{as_exponent(value):.15g}"


def _as_typed(value: Any) -> Any:
    """Refuse true, which pydantic would take for 1, and allow a decimal comma in a quoted number."""
    if isinstance(value, bool):
        raise InputError(f"it must be a number, not {value}")
    return value.replace(",", ".") if isinstance(value, str) else value


type Axis[T] = Annotated[list[T], BeforeValidator(_as_axis)]
Number = Annotated[float, BeforeValidator(_as_typed)]
Whole = Annotated[int, BeforeValidator(_as_typed), AfterValidator(partial(as_count, "it", least=0))]
Count = Annotated[Whole, AfterValidator(partial(as_count, "it"))]
Chance = Annotated[Number, AfterValidator(partial(as_number, "it", low=0, high=1))]
Text = Annotated[str, BeforeValidator(lambda value: str(value) if isinstance(value, Path) else value)]
Name = Annotated[str, StringConstraints(to_lower=True)]
Exponent = Annotated[str, Field(coerce_numbers_to_str=True), AfterValidator(_exponent_label)]


class _StudyTable(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _ignore_letter_case(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        if len(lowered := {str(key).lower(): value for key, value in given.items()}) < len(given):
            raise InputError(f"a key is given twice, in different letter case, among {', '.join(given)}")
        return lowered


class ModelSection(_StudyTable):
    """Families with their sizes, and fixed models. A size that a family does not have is not its axis."""

    family: Axis[Annotated[str, _own_or_one_of(*catalog.MODELS)]] | None = None
    model: Axis[Text] | None = None
    states: Axis[Count] | None = None
    actions: Axis[Count] | None = None
    branching: Axis[Count] | None = None
    size: Axis[Count] | None = None
    slip: Axis[Chance] | None = None
    fire: Axis[Chance] | None = None
    discount: Axis[Annotated[Number, AfterValidator(as_discount)]] | None = None
    layout: Text = "sas"
    outcome: Text | int | None = None


class FeatureSection(_StudyTable):
    """`count` is the kind's one number: columns, groups, degree, centres or order. `skip` names families."""

    kind: Axis[Annotated[str, _own_or_one_of(*catalog.FEATURES)]] | None = None
    count: Axis[Whole] | None = None
    constant: Axis[bool] = [False]
    file: Axis[Text] | None = None
    lookahead: Axis[bool] = [False]
    skip: Axis[Annotated[str, _own_or_one_of(*catalog.MODELS)]] | None = None


class ProblemSection(_StudyTable):
    """The norms and solvers to certify, and what else to run on each problem."""

    temperature: Axis[Annotated[Number, AfterValidator(as_temperature)]] = [1.0]
    weights: Axis[Text] = ["uniform"]
    p: Axis[Exponent] = ["auto"]
    solver: Axis[Annotated[str, _own_or_one_of(*MINIMIZERS)]] = ["newton"]
    also: Axis[Annotated[Name, _one_of("pvi", "programs", "lspi", "paper")]] | None = None
    program: Annotated[Name, _one_of("states", "pairs")] | None = None  # what its constraints are on
    projection: Annotated[Name, _one_of(*PROJECTION_METHODS)] = "auto"
    starts: Count | None = None
    max_iterations: Count | None = None
    claims: Annotated[list[str], BeforeValidator(_as_claims)] = []


class LearningSection(_StudyTable):
    """Methods that learn from `samples` transitions of each pair."""

    method: Axis[Annotated[Name, _one_of(*LEARNERS)]]
    samples: Axis[Count]
    delta: Annotated[Number, AfterValidator(partial(as_positive, "it", high=0.999))] = 0.05


class Study(_StudyTable):
    """A grid of problems. Files are named relative to `folder`, and `paths` says where each is read from."""

    seed: Whole = 0
    instances: Count = 1
    mdp: Axis[ModelSection]
    features: Axis[FeatureSection] | None = None
    problem: ProblemSection | None = None
    learning: LearningSection | None = None
    time_limit: Annotated[Number, AfterValidator(partial(as_positive, "it"))] = 600.0
    folder: str = Field(".", exclude=True)
    paths: Mapping[str, str] = Field({}, exclude=True)
    functions: dict[str, FunctionRecord] = {}

    @property
    def claims(self) -> list[str]:
        """The user's own claims."""
        return self.problem.claims if self.problem else []

    def with_default_program(self, program: str) -> Study:
        """The same study with this approximate linear program, if it runs one and does not say which."""
        if not self.problem or self.problem.program or "programs" not in (self.problem.also or ()):
            return self
        return self.model_copy(update={"problem": self.problem.model_copy(update={"program": program})})

    def is_random(self, spec: str | None, built_in: Mapping[str, Function]) -> bool:
        """Whether what a spec names draws random numbers."""
        record = self.functions.get(spec or "")
        return record.random is not False if record else catalog.takes(spec or "", built_in, "seed")

    def resolve(self, spec: str) -> str | Function:
        """The user's function that a spec names, or else what `locate` gives."""
        return named(spec, self.functions[spec].function) if spec in self.functions else self.locate(spec)

    def locate(self, spec: str) -> str:
        """A file's full path, or any other spec as it is."""
        return self.paths.get(spec, spec)

    def is_built_in(self, spec: str) -> bool:
        """Whether a spec begins with the name of an example, or of a kind of features or weights."""
        name = spec.partition(":")[0].strip().lower().replace("_", "-")
        return name in (*catalog.MODELS, *catalog.FEATURES, *catalog.WEIGHTS, "gym")

    def file_names(self) -> list[str]:
        """The values that may name a file."""
        names = [name for section in self.mdp for name in section.model or []]
        names += [name for section in self.features or [] for name in section.file or []]
        return names + (self.problem.weights if self.problem else [])

    def with_file_names(self, names: Mapping[str, str]) -> Study:
        """The same study with other names for some of its files."""

        def renamed(section: Any, key: str) -> Any:
            values = getattr(section, key, None)
            return section.model_copy(update={key: [names.get(x, x) for x in values]}) if values else section

        changes = {
            "mdp": [renamed(section, "model") for section in self.mdp],
            "problem": renamed(self.problem, "weights"),
        }
        changes["features"] = self.features and [renamed(section, "file") for section in self.features]
        return self.model_copy(update=changes)


_SECTIONS: dict[str, type[BaseModel]] = {
    "mdp": ModelSection,
    "features": FeatureSection,
    "problem": ProblemSection,
    "learning": LearningSection,
}


def _complaint(error: Any) -> str:
    keys = [key for key in error["loc"] if isinstance(key, str)]
    place = ".".join(keys)
    if error["type"] == "extra_forbidden":
        known = list((_SECTIONS[keys[0]] if len(keys) > 1 else Study).model_fields)
        known = [key for key in known if key not in ("folder", "paths", "functions")]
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
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        rules = "TOML is UTF-8, with text in straight quotes, decimal points, and # before a title"
        raise InputError(f"{path}: {error}. {rules}") from error


def _validated(given: dict[str, Any], name: object) -> Study:
    try:
        return Study.model_validate(given, context=given.get("functions"))
    except ValidationError as error:
        raise InputError(f"{name}: {'; '.join(map(_complaint, error.errors()))}") from error


def stored_study(text: str, files: Mapping[str, str]) -> Study:
    """A study as `study_json` wrote it. It has the records of its functions, but not their code."""
    study = _validated({**json.loads(text), "paths": {name: name for name in files}}, "the study")
    return study.with_default_program("pairs")  # the only one before version 3


def read_study(source: str | Path | Mapping[str, Any] | Study, functions: Functions = ()) -> Study:
    """A study from a TOML file, the name of a shipped one, or a dictionary of the same form."""
    if isinstance(source, Study):
        return source
    given = {"folder": str(Path.cwd()), **source} if isinstance(source, Mapping) else _read_toml(source)
    name, gatherer = "the study" if isinstance(source, Mapping) else source, Gatherer(functions)
    if own := {"functions", "paths"} & set(map(str.lower, map(str, given))):
        raise InputError(
            f"{name}: unknown key '{min(own)}'; a study cannot load code, so pass it with --with"
        )
    return _validated(gatherer.named(given) | {"functions": gatherer.records}, name)
