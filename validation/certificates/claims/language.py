"""Read a claim into trees of arithmetic. Python's parser finds the structure, and nothing is executed."""

import ast
import difflib
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

from lpmdp.errors import InputError

ERRORS = (
    "error", "sup_error", "centred_error", "distance_to_best", "distance_to_any_best", "best_error",
    "residual", "sup_residual", "best_residual",
)  # fmt: skip
LOSSES = ("greedy_loss", "start_loss", "boltzmann_loss")
OF_THETA = (*ERRORS, "ratio", "zero_ratio", *LOSSES)  # and of the best fit: a solver finds both
QUANTITIES = (
    *OF_THETA,
    "rate", "threshold", "constant", "refined_constant", "residual_constant",
    "discount", "horizon", "p", "temperature", "states", "actions", "pairs", "features",
    "min_weight", "max_weight",
)  # fmt: skip
LONGEST, _DEEPEST, MOST_CLAIMS = 1000, 100, 100

_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}
_ARGUMENTS = {"sqrt": (1, 1), "log": (1, 1), "min": (2, LONGEST), "max": (2, LONGEST)}
_GRAMMAR = (
    "A claim is written like 'error <= 2 * horizon * best_error if residual <= best_residual', with numbers, "
    f"+ - * / **, brackets, sqrt, log, min and max. The quantities are {', '.join(QUANTITIES)}."
)

# A number, the name of a quantity, or an operation followed by its operands.
Expression = float | str | tuple[Any, ...]


class Undefined(ArithmeticError):
    """An operand is outside an operation's domain: surely, or only perhaps, as far as its interval tells."""

    def __init__(self, operation: str, surely: bool) -> None:
        super().__init__(operation, surely)
        self.operation, self.surely = operation, surely


class Inequality(NamedTuple):
    """left <= right. One that was written with >= is turned round."""

    left: Expression
    right: Expression


# All that the theorems use of a minimiser. Unlike other premises, it is allowed a solver's inaccuracy.
MINIMISER = Inequality("residual", "best_residual")


@dataclass(frozen=True)
class Claim:
    """An inequality, and the premises under which it is asserted."""

    text: str
    conclusion: Inequality
    premises: tuple[Inequality, ...]

    @cached_property
    def names(self) -> frozenset[str]:
        """The quantities that it uses."""
        return frozenset(
            name
            for inequality in (self.conclusion, *self.premises)
            for side in inequality
            for name in names_in(side)
        )


def names_in(expression: Expression) -> Iterator[str]:
    """The quantities in an expression."""
    if isinstance(expression, str):
        yield expression
    for operand in expression[1:] if isinstance(expression, tuple) else ():
        yield from names_in(operand)


def evaluate[T](expression: Expression, leaf: Callable[[Any], T], apply: Callable[..., T]) -> T:
    """Fold an expression in some arithmetic. `leaf` takes a number or a name, and `apply` an operation."""
    if not isinstance(expression, tuple):
        return leaf(expression)
    return apply(expression[0], *[evaluate(operand, leaf, apply) for operand in expression[1:]])


class _Reader:
    """Accepts the few kinds of syntax that a claim may have, and refuses all others at their place."""

    def __init__(self, text: str) -> None:
        self.text = text

    def refuse(self, column: int, cause: str) -> NoReturn:
        rest = self.text[column:]
        place = f"at character {column + 1} ('{rest[:12]}')" if rest else "at its end"
        raise InputError(f"the claim '{self.text}', {place}: {cause}. {_GRAMMAR}")

    def claim(self) -> Claim:
        hints = {"^": "write a power with **", "<": "write <=", ">": "write >=", "=": "write <= or >="}
        hints |= {"\u2264": "write <=", "\u2265": "write >=", "\u2212": "write -", "\u00d7": "write *"}
        if stray := re.search(r"[^\w .,()+*/<>=-]|[<>](?!=)|(?<![<>])=|[^ -~]", self.text):
            self.refuse(stray.start(), hints.get(stray[0], f"'{stray[0]}' cannot be used"))
        if stray := re.search(r"\belse\b", self.text):
            self.refuse(stray.start(), "'else' cannot be used")
        has_premise = re.search(r"\bif\b", self.text)
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(self.text + " else 0" * bool(has_premise), mode="eval").body
        except SyntaxError as error:
            unbalanced = self.text.count("(") != self.text.count(")")
            cause = (
                "the brackets do not match"
                if unbalanced
                else "an operator or a value is missing or misplaced"
            )
            self.refuse(error.offset - 1 if error.offset else len(self.text), cause)
        if not isinstance(tree, ast.IfExp):
            return Claim(self.text, self.inequality(tree), ())
        is_list = isinstance(tree.test, ast.BoolOp) and isinstance(tree.test.op, ast.And)
        premises = getattr(tree.test, "values") if is_list else [tree.test]  # noqa: B009
        return Claim(self.text, self.inequality(tree.body), tuple(map(self.inequality, premises)))

    def inequality(self, node: ast.expr) -> Inequality:
        match node:
            case ast.Compare(left, [ast.LtE()], [right]) | ast.Compare(right, [ast.GtE()], [left]):
                return Inequality(self.expression(left), self.expression(right))
        self.refuse(node.col_offset, "one <= or >= is needed here, and only premises can be joined, by 'and'")

    def expression(self, node: ast.expr, depth: int = 0) -> Expression:
        def inner(operand: ast.expr) -> Expression:
            return self.expression(operand, depth + 1)

        if depth > _DEEPEST:
            self.refuse(node.col_offset, f"more than {_DEEPEST} operations are nested")
        match node:
            case ast.Constant(int() | float() as number) if not isinstance(number, bool):
                if not (number == 0 or 1e-300 < number < 1e300):
                    self.refuse(node.col_offset, "a number must be 0, or between 1e-300 and 1e300")
                return float(number)
            case ast.Name(name) if name.lower() in QUANTITIES:
                return name.lower()
            case ast.Name(name):
                self.refuse(node.col_offset, f"'{name}' is no quantity{_suggestion(name)}")
            case ast.UnaryOp(ast.UAdd(), operand):
                return inner(operand)
            case ast.UnaryOp(ast.USub(), operand):
                return "-", 0.0, inner(operand)
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                return _OPERATORS[type(operator)], inner(left), inner(right)
            case ast.Call(ast.Name(name), operands, []) if name.lower() in _ARGUMENTS:
                least, most = _ARGUMENTS[name.lower()]
                if not least <= len(operands) <= most:
                    self.refuse(
                        node.col_offset, f"{name} takes {'one value' if most == 1 else 'two or more values'}"
                    )
                return name.lower(), *map(inner, operands)
            case ast.Call():
                self.refuse(
                    node.col_offset, "the only functions are sqrt, log, min and max, and a product needs *"
                )
        self.refuse(node.col_offset, "this is not arithmetic")


def _suggestion(name: str) -> str:
    symbols = {"e": "error", "E": "best_error", "J": "residual", "C": "constant", "Cref": "refined_constant"}
    symbols |= {"K": "residual_constant", "h": "horizon", "gamma": "discount", "g": "rate", "n": "pairs"}
    close = [symbols[name]] if name in symbols else difflib.get_close_matches(name.lower(), QUANTITIES, 1)
    return f"; the nearest is '{close[0]}'" if close else ""


def parse_claim(text: Any) -> Claim:
    """A claim from its text, or from the name of a built-in bound."""
    if isinstance(text, Claim):
        return text
    if not isinstance(text, str):
        raise InputError(f"a claim must be text, not a {type(text).__name__}. {_GRAMMAR}")
    if len(text := " ".join(text.split())) > LONGEST:
        raise InputError(f"a claim has {len(text):,} characters, which is above the limit of {LONGEST:,}")
    return _Reader(BOUNDS[text.lower()].text if text.lower() in BOUNDS else text).claim()


def parse_claims(texts: Iterable[Any] | str | None) -> tuple[Claim, ...]:
    """Claims from one text or several."""
    listed = list(texts) if isinstance(texts, Iterable) and not isinstance(texts, str) else [texts]
    if len(listed) > MOST_CLAIMS:
        raise InputError(f"there are {len(listed):,} claims, which is above the limit of {MOST_CLAIMS}")
    return () if texts is None else tuple(map(parse_claim, listed))


class Bound(NamedTuple):
    """A claim that every certificate judges, with its title and a short form for tables."""

    title: str
    statement: str
    text: str


_IF_MINIMISER = " if residual <= best_residual"
BOUNDS = {
    "theorem10": Bound("Theorem 10", "error <= C E", "error <= constant * best_error" + _IF_MINIMISER),
    "theorem11": Bound(
        "Theorem 11",
        "distance to the best fit <= (1 + C) E",
        "distance_to_any_best <= (1 + constant) * best_error" + _IF_MINIMISER,
    ),
    "refined": Bound(
        "Refined bound", "error <= Cref E", "error <= refined_constant * best_error" + _IF_MINIMISER
    ),
    "residual_bound": Bound("Residual bound", "error <= K residual", "error <= residual_constant * residual"),
}
BUILT_IN = {name: parse_claim(name) for name in BOUNDS}
