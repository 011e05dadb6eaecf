"""The certificate file: what it holds, and the checks on its shape."""

import itertools
import json
import math
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    ValidationError,
    model_validator,
)

from lpmdp._arguments.limits import check_memory, check_size
from lpmdp.errors import InputError
from lpmdp.validation.certificates.claims.language import LOSSES, MOST_CLAIMS, parse_claim
from lpmdp.validation.verdicts import Verdict

FORMAT, VERSION = "lpmdp-certificate", 4
_NUMBER_BYTES = 300  # a proof was measured to take 200 to 240 for each number in the file
Range = tuple[NonNegativeFloat, NonNegativeFloat]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)


class SparseRows(_Strict):
    """A matrix in CSR form: row i has `values[pointers[i]:pointers[i + 1]]` in the matching `columns`."""

    width: int
    pointers: list[NonNegativeInt]
    columns: list[NonNegativeInt]
    values: list[float]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        ends = self.pointers[:1], self.pointers[-1:], len(self.columns)
        if ends != ([0], [len(self.values)], len(self.values)) or self.pointers != sorted(self.pointers):
            raise ValueError("pointers, columns and values do not fit together")
        if max(self.columns, default=0) >= self.width:
            raise ValueError("a column is out of range")
        if any(len(dict(row)) < len(row) for row in self.rows()):
            raise ValueError("a row has two entries in one column")
        return self

    def rows(self) -> list[list[tuple[int, float]]]:
        """Each row as (column, value) entries."""
        entries = list(zip(self.columns, self.values, strict=True))
        return [entries[begin:end] for begin, end in itertools.pairwise(self.pointers)]


class OwnClaim(_Strict):
    """A user's claim, as text, and the verdict on it."""

    text: Annotated[str, AfterValidator(lambda text: parse_claim(text).text)]
    verdict: Verdict


class Policies(_Strict):
    """By state: the start, V* without entropy as a sum of two vectors, and what each policy of Q loses.

    The greedy policy has its least and its most over the choices among tied actions.
    """

    start: list[NonNegativeFloat]
    values: list[float]
    values_correction: list[float]
    least_losses: list[float]
    most_losses: list[float]
    boltzmann_losses: list[float]


class Claims(_Strict):
    """Each range is claimed to hold the true number. A number that does not exist is null."""

    theorem10: Verdict
    theorem11: Verdict
    refined: Verdict
    residual_bound: Verdict | None
    own: Annotated[list[OwnClaim], Field(max_length=MOST_CLAIMS)]
    premise: Literal["met", "unmet", "unknown"]
    error: Range
    best_error: Range
    ratio: Range | None
    residual: Range
    best_residual: Range
    rate: Range
    constant: Range | None
    refined_constant: Range
    rounding_level: NonNegativeFloat | None


class CertificateFile(_Strict):
    """Vectors over pairs follow `pair_states`. `dual` is u with (w^(1/p) * u) @ features = 0.

    Q is offset + features @ theta. Q* and the best theta are each the sum of two vectors, of which the
    correction is below rounding.
    """

    format: str
    version: int
    claims: Claims
    discount: Annotated[float, Field(ge=0, lt=1)]
    temperature: NonNegativeFloat
    p: Annotated[float, Field(ge=1)] | Literal["inf"]
    theta: list[float]
    best_theta: list[float]
    best_theta_correction: list[float]
    columns_kept: list[NonNegativeInt]
    state_labels: list[str]
    action_labels: list[str]
    pair_states: Annotated[list[NonNegativeInt], Field(min_length=1)]
    pair_actions: list[NonNegativeInt]
    rewards: list[float]
    weights: list[PositiveFloat]
    offset: list[float] | None = None
    q_star: list[float]
    q_star_correction: list[float]
    dual: list[float]
    policies: Policies | None
    transitions: SparseRows
    features: SparseRows

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        pairs, width = len(self.pair_states), self.features.width
        lengths = dict.fromkeys(
            ("pair_actions", "rewards", "weights", "q_star", "q_star_correction", "dual"), pairs
        )
        lengths |= {} if self.offset is None else {"offset": pairs}
        lengths |= dict.fromkeys(("theta", "best_theta", "best_theta_correction"), width)
        for name, length in lengths.items():
            if len(getattr(self, name)) != length:
                raise ValueError(f"{name} has {len(getattr(self, name))} entries, not {length}")
        if {len(self.transitions.pointers), len(self.features.pointers)} != {pairs + 1}:
            raise ValueError(f"transitions and features must have {pairs} rows")
        if not len(set(self.pair_states)) == max(self.pair_states) + 1 == self.transitions.width:
            raise ValueError("pair_states must name every state, and no other")
        named = set(zip(self.pair_states, self.pair_actions, strict=True))
        if len(named) < pairs or max(self.pair_actions) >= len(self.action_labels):
            raise ValueError("pair_actions must be distinct in each state, and each must have a label")
        if len(self.state_labels) != self.transitions.width:
            raise ValueError(
                f"state_labels has {len(self.state_labels)} entries, not {self.transitions.width}"
            )
        if len(set(self.columns_kept)) < len(self.columns_kept) or max(self.columns_kept, default=0) >= width:
            raise ValueError("columns_kept must be distinct columns of the features")
        for pair, row in enumerate(self.transitions.rows()):
            if abs(math.fsum(value for _, value in row) - 1) > 1e-6 or min(value for _, value in row) < 0:
                raise ValueError(f"row {pair} of the transitions is not a probability distribution")
        return self

    @model_validator(mode="after")
    def _has_its_policies(self) -> Self:
        if self.policies is None:
            if any(parse_claim(claim.text).names & set(LOSSES) for claim in self.claims.own):
                raise ValueError("a claim is about a policy's loss, but policies is null")
        elif {len(vector) for _, vector in self.policies} != {self.transitions.width}:
            raise ValueError(f"each vector of policies must have {self.transitions.width} entries")
        elif not any(self.policies.start):
            raise ValueError("the start is 0 everywhere")
        return self


def _from_version_1(document: dict[str, Any]) -> dict[str, Any]:
    """Version 1 has no corrections, and its rounding level has another definition, so it is derived anew."""
    if isinstance(claims := document.get("claims"), dict) and claims.get("refined") == "exact":
        document = document | {"claims": claims | {"rounding_level": None}}
    vectors = {name: document.get(name) for name in ("q_star", "best_theta")}
    zeros = {f"{name}_correction": [0.0] * len(x) for name, x in vectors.items() if isinstance(x, list)}
    return document | zeros | {"version": 2}


def _from_version_2(document: dict[str, Any]) -> dict[str, Any]:
    """Version 2 has neither the residual bound nor users' claims."""
    if isinstance(claims := document.get("claims"), dict):
        document = document | {"claims": claims | {"residual_bound": None, "own": []}}
    return document | {"policies": None, "version": 3}


def _from_version_3(document: dict[str, Any]) -> dict[str, Any]:
    """Version 3 has the losses of one greedy policy. They enclose the others' narrowly unless ties matter."""
    if isinstance(policies := document.get("policies"), dict) and "greedy_losses" in policies:
        losses = policies.pop("greedy_losses")
        policies |= {"least_losses": losses, "most_losses": losses}
    return document | {"version": 4}


def read_certificate(path: Path) -> CertificateFile:
    """Read a file and check its shape. Nothing in it is trusted yet."""
    try:
        check_size("file bytes", path.stat().st_size, str(path))
        with path.open("rb") as file:
            numbers = sum(part.count(b",") for part in iter(lambda: file.read(2**20), b""))
        check_memory(_NUMBER_BYTES * numbers + 3 * path.stat().st_size, f"proving {path}")
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is cut short or is not JSON: {error}") from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{path} is not a certificate; make one with `lpmdp certify --save`")
    for older, migrate in (1, _from_version_1), (2, _from_version_2), (3, _from_version_3):
        document = migrate(document) if document.get("version") == older else document
    if (version := document.get("version")) != VERSION:
        advice = (
            "; a newer lpmdp wrote it, so upgrade" if isinstance(version, int) and version > VERSION else ""
        )
        raise InputError(
            f"{path} has format version {version!r}, and this lpmdp reads 1 to {VERSION}{advice}"
        )
    try:
        return CertificateFile.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(
            f"{path}: {'.'.join(map(str, first['loc'])) or 'content'}: {first['msg']}"
        ) from error
