"""Function classes: tabular, linear, and scikit-learn regressors.

A squared loss sees the samples of a pair only through their number and their mean target. So each fit
takes one row per visited pair, whatever the number of samples.
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from lpmdp._alignment import pair_features
from lpmdp._arguments.checks import as_choice, as_exponent
from lpmdp._arguments.limits import check_size
from lpmdp._numerics.matrices import ALL, Rows, dense, fastest_form, take_rows
from lpmdp._numerics.norms import row_scale
from lpmdp._numerics.span import Span
from lpmdp.errors import InputError, import_extra, library_failures
from lpmdp.features import tabular
from lpmdp.mdp import MDP
from lpmdp.solvers.projection.on_span import SpanProjector
from lpmdp.typing import Array, Matrix

REGRESSORS = ("kernel", "neural")
_MOST_REPEATS = 5000

# From the mean target of each pair: the fitted Q by pair, and theta if the class is linear.
FitFunction = Callable[[Array], tuple[Array, Array | None]]


class FunctionClass:
    """Tabular with no arguments, linear with `features`, or a regressor that takes them as its inputs.

    Parameters
    ----------
    regressor
        A scikit-learn regressor, which is cloned, or "kernel" or "neural" for a ready-made one whose
        targets are standardised. Without `features` its inputs are indicators of the pairs.
    p
        The norm in which a linear class is fitted to the pairs' mean targets. 2 is least squares.
    """

    def __init__(self, space: MDP, features: Any = None, regressor: Any = None, p: float = 2) -> None:
        self.p, self.is_tabular = as_exponent(p), features is None and regressor is None
        if self.p != 2 and regressor is not None:
            raise InputError(f"p = {self.p:g} is for a linear class; a regressor brings its own loss")
        self.features = fastest_form(tabular(space) if features is None else pair_features(space, features))
        self.standardise = isinstance(regressor, str)
        self.regressor = None if regressor is None else as_regressor(regressor, self.features)

    def prepare(self, visits: Array) -> FitFunction:
        """The fit for data with this many samples of each pair. What rounds share is computed once."""
        if self.is_tabular:
            return lambda targets: (targets, None)
        rows: Rows = ALL if visits.all() else np.flatnonzero(visits)
        inputs, weights = take_rows(self.features, rows), visits[rows]
        if self.regressor is not None:
            return lambda targets: (self._regress(inputs, targets[rows], weights), None)
        coefficients = _linear_fit(inputs, weights / weights.sum(), self.p)

        def fit(targets: Array) -> tuple[Array, Array]:
            theta = coefficients(targets[rows])
            return self.features @ theta, theta

        return fit

    def _regress(self, inputs: Matrix, targets: Array, weights: Array) -> Array:
        from sklearn.exceptions import ConvergenceWarning

        model: Any = self.regressor
        centre, scale = standard_units(targets) if self.standardise else (0.0, 1.0)
        options = {name: weights} if (name := _weight_keyword(model)) else {}
        if not options and weights.min() < weights.max():
            # Rows are repeated instead, in proportion to their counts where there would be too many.
            share = min(1.0, max(_MOST_REPEATS, 10 * len(weights)) / float(weights.sum()))
            rows = np.repeat(np.arange(len(weights)), np.maximum(np.rint(share * weights), 1).astype(int))
            inputs, targets = take_rows(inputs, rows), targets[rows]
        with warnings.catch_warnings(), library_failures("fitting the regressor"):
            if self.standardise:  # the ready-made network trains a little each round, by design
                warnings.simplefilter("ignore", ConvergenceWarning)
            model.fit(model_inputs(model, inputs), (targets - centre) / scale, **options)
        return centre + scale * predict(model, self.features)


def _weight_keyword(model: Any) -> str | None:
    """The keyword by which a regressor, or the last step of a pipeline, takes sample weights."""
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import has_fit_parameter

    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        return (keyword := _weight_keyword(last)) and f"{name}__{keyword}"
    return "sample_weight" if has_fit_parameter(model, "sample_weight") else None


def _linear_fit(inputs: Matrix, weights: Array, p: float) -> Callable[[Array], Array]:
    if p == 2:
        span = Span(inputs, np.sqrt(weights))
        return lambda targets: span.theta(span.least_squares(span.scale * targets))
    projector = SpanProjector(Span(inputs, row_scale(weights, p)), p)
    return lambda targets: projector.fit(targets).theta


def standard_units(values: Array) -> tuple[float, float]:
    """A centre and a positive scale."""
    return float(values.mean()), float(values.std()) or 1.0


def model_inputs(model: Any, features: Matrix) -> Matrix:
    """Features in a form that the regressor takes. They stay sparse if it allows."""
    from sklearn.utils import get_tags

    if not (sparse.issparse(features) and get_tags(model).input_tags.sparse):
        return dense(features)
    pattern = (part.astype(np.int32) for part in (features.indices, features.indptr))
    return sparse.csr_array((features.data.copy(), *pattern), shape=features.shape)


def predict(model: Any, features: Matrix) -> Array:
    """A regressor's value for every pair."""
    return np.asarray(model.predict(model_inputs(model, features)), dtype=float).ravel()


def as_regressor(regressor: Any, features: Matrix) -> Any:
    """A private copy of a regressor, or the ready-made one of that name."""
    base = import_extra("sklearn.base", "learn")
    if not isinstance(regressor, str):
        if isinstance(regressor, type) or not isinstance(regressor, base.BaseEstimator):
            raise InputError(f"regressor must be a scikit-learn regressor such as Ridge(), not {regressor!r}")
        return base.clone(regressor)
    if as_choice("regressor", regressor, REGRESSORS) == "neural":
        from sklearn.neural_network import MLPRegressor

        return MLPRegressor(
            hidden_layer_sizes=(64,), solver="lbfgs", max_iter=20, warm_start=True, random_state=0
        )
    from sklearn.kernel_ridge import KernelRidge

    check_size("array entries", features.shape[0] ** 2, "the kernel matrix")
    spread = float((features * features).sum() / features.shape[0] - (features.mean(axis=0) ** 2).sum())
    return KernelRidge(kernel="rbf", gamma=1 / spread if spread > 0 else 1.0, alpha=0.1)
