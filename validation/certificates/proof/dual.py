"""The span of the features in ball arithmetic: a lower bound on the best error, and what it rests on."""

from collections import defaultdict
from typing import Any, NamedTuple

from flint import arb, arb_mat
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from lpmdp._arguments.limits import check_size
from lpmdp.validation.certificates.proof.balls import EPS, Ball, Enclosures, largest, norm
from lpmdp.validation.certificates.proof.schema import CertificateFile

SparseRow = list[tuple[int, Ball]]
_LARGEST_INFLATION = 16  # the shortest theta over all columns may have larger terms than the kept ones need


class _Group(NamedTuple):
    """Columns that are linked by shared rows, and those rows."""

    rows: list[int]
    kept: list[int]
    dropped: list[int]


class Dependence(NamedTuple):
    """The roundings by which a dropped column misses the kept ones' span, and their condition number."""

    roundings: Ball
    condition: Ball


def _groups(file: CertificateFile) -> list[_Group]:
    table, n_rows, kept = file.features, len(file.rewards), set(file.columns_kept)
    pattern = sparse.csr_array((table.values, table.columns, table.pointers), (n_rows, table.width)) != 0
    count, labels = connected_components(sparse.block_array([[None, pattern], [pattern.T, None]]))
    groups = [_Group([], [], []) for _ in range(count)]
    for node, label in enumerate(labels.tolist()):
        group, column = groups[label], node - n_rows
        (group.rows if column < 0 else group.kept if column in kept else group.dropped).append(
            node if column < 0 else column
        )
    return [group for group in groups if group.rows and (group.kept or group.dropped)]


def _restricted(rows: list[SparseRow], columns: list[int]) -> list[SparseRow]:
    position = {column: index for index, column in enumerate(columns)}
    return [[(position[column], x) for column, x in row if column in position] for row in rows]


def _products(left: list[SparseRow], right: list[SparseRow], shape: tuple[int, int]) -> Any:
    """left' right, for two matrices given by their rows."""
    check_size("coupled features", 5 * max(shape), "a proof, which counts each feature five times")
    sums: dict[tuple[int, int], Ball] = defaultdict(arb)
    for first, second in zip(left, right, strict=True):
        for j, x in first:
            for k, y in second:
                sums[j, k] += x * y
    return arb_mat(*shape, [sums[j, k] for j in range(shape[0]) for k in range(shape[1])])


def _dependence(rows: list[SparseRow], group: _Group) -> Dependence:
    """With each column scaled to a largest entry of 1, and each row judged at its own size."""
    units: dict[int, Ball] = defaultdict(arb)
    for column, x in (entry for row in rows for entry in row):
        units[column] = units[column].max(abs(x))
    rows = [[(column, x / units[column]) for column, x in row if not x.is_zero()] for row in rows]
    kept, dropped, width = _restricted(rows, group.kept), _restricted(rows, group.dropped), len(group.kept)
    gram = _products(kept, kept, (width, width))
    inverse = gram.inv(nonstop=True) if width else gram
    mixes = (inverse * _products(kept, dropped, (width, len(group.dropped)))).transpose().tolist()
    roundings, sizes = arb(0), [norm([x for _, x in row], arb(2)) for row in rows]
    for index, mix in enumerate(mixes):
        unit = EPS * largest([arb(1), *map(abs, mix)])
        for own, others, size in zip(dropped, kept, sizes, strict=True):
            missed = dict(own).get(index, arb(0)) - sum(x * mix[j] for j, x in others)
            roundings = roundings.max(abs(missed) / (unit * size))
    return Dependence(roundings, sum((gram[j, j] * inverse[j, j] for j in range(width)), arb(0)).sqrt())


class SpanFacts:
    """What follows from the kept columns, group by group.

    Attributes
    ----------
    dual
        The stored dual vector, made exactly orthogonal to them.
    dependence
        How well they stand for all columns.
    terms
        |features| @ |best theta| by pair, which sets the effect of rounding a theta. A best theta that is
        inflated along a dependence does not raise it.
    """

    def __init__(self, exact: Enclosures, best_fit: list[Ball]) -> None:
        self.exact, self.dual, theta = exact, list(map(arb, exact.file.dual)), exact.file.best_theta
        self.terms = [sum((abs(x * theta[column]) for column, x in row), arb(0)) for row in exact.features]
        found = [Dependence(arb(0), arb(0))]
        for group in _groups(exact.file):
            rows = [exact.features[index] for index in group.rows]
            self._use_kept_columns(group, _restricted(rows, group.kept), best_fit)
            if len(group.kept) >= len(rows):  # a dual that is 0 on these rows is feasible for any columns
                for index in group.rows:
                    self.dual[index] = arb(0)
            elif group.dropped:
                found.append(_dependence(rows, group))
        self.dependence = Dependence(*map(largest, zip(*found, strict=True)))

    def _use_kept_columns(self, group: _Group, rows: list[SparseRow], best_fit: list[Ball]) -> None:
        """Project both u and the best fit on these columns of A = diag(w^(1/p)) Phi."""
        scale, width = self.exact.scale, len(group.kept)
        scaled = [[(j, scale[i] * x) for j, x in row] for i, row in zip(group.rows, rows, strict=True)]
        vectors = [
            [(0, self.dual[i]), (1, scale[i] * (best_fit[i] - self.exact.offset[i]))] for i in group.rows
        ]
        gram, moments = _products(scaled, scaled, (width, width)), _products(scaled, vectors, (width, 2))
        fits = gram.solve(moments, nonstop=True).tolist() if width else []
        needed = largest(sum((abs(x * fits[j][1]) for j, x in row), arb(0)) for row in rows)
        for i, row in zip(group.rows, scaled, strict=True):
            self.dual[i] -= sum(x * fits[j][0] for j, x in row)
            self.terms[i] = self.terms[i].min(_LARGEST_INFLATION * needed)

    def least_error(self) -> Ball:
        """The lower bound |u.b| / |u|_q on the best error over the kept columns."""
        exact, p = self.exact, self.exact.p
        size = norm(self.dual, arb(1) if p is None else None if p == 1 else p / (p - 1))
        rows = zip(self.dual, exact.scale, exact.backed_up, exact.offset, strict=True)
        product = sum(u * s * (y - fixed) for u, s, y, fixed in rows)
        bound = abs(product) / size + exact.q_error
        return bound.lower() if bound > 0 else arb(0)
