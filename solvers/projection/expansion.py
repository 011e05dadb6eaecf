"""A search for Q-functions that the projection moves apart, which at p = 2 it never does."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lpmdp._arguments.checks import as_count, as_generator, require
from lpmdp._numerics.matrices import sup
from lpmdp.problem import Problem
from lpmdp.solvers.projection.on_span import SpanProjector
from lpmdp.solvers.projection.projector import project
from lpmdp.typing import Array, Seed


class Expansion(NamedTuple):
    """A vector that the projection stretches.

    Attributes
    ----------
    factor : float
        The norm of the projection of `q` over the norm of `q`. The projection of 0 is 0.
    q : ndarray
        The vector.
    """

    factor: float
    q: Array


def find_expansion(problem: Problem, seed: Seed = 0, tries: int = 12) -> Expansion:
    """Search for a Q-function that the projection stretches, which at p = 2 it never does.

    If r projects to 0 and f is in the span, then f + t r projects to f. Each try draws f and r, and finds the
    t that makes this vector shortest.

    Parameters
    ----------
    problem : Problem
        The model, the features, the temperature and the norm.
    seed : int or numpy.random.Generator, default 0
        The seed of the random numbers, or a generator to draw them from.
    tries : int, default 12
        The number of random draws.

    Returns
    -------
    Expansion
        The largest expansion found.

    References
    ----------
    H. Yang, H.-D. Lim and D. Lee, Contraction-Aligned Analysis of Soft Bellman Residual Minimization with
    Weighted L_p-Norm for Markov Decision Problem, arXiv:2604.06837 (2026), Corollary 6.
    """
    rng, n_pairs = as_generator(seed), require("problem", problem, Problem).mdp.n_pairs
    problem.refuse_constraints("the search for an expansion")
    projector = SpanProjector(problem.span, problem.p, "newton")
    found = []
    for attempt in range(as_count("tries", tries)):
        draw = rng.standard_normal(n_pairs) if attempt % 2 else rng.standard_cauchy(n_pairs)
        projection = projector.fit(draw)
        left = draw - projection.fitted
        inside = (
            projection.fitted if attempt % 3 else problem.features @ rng.standard_normal(problem.n_features)
        )
        q = inside if sup(inside) else draw
        if sup(left) > 1e-9 * sup(draw) and sup(inside):
            q = inside - project(inside, left, problem.p, problem.weights, "newton").fitted
        q = q / np.abs(q).max()
        found.append(Expansion(problem.norm(projector.fit(q).fitted) / problem.norm(q), q))
    return max(found, key=lambda expansion: expansion.factor)
