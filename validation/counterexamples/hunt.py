"""`search`: race for the largest share of a claim, and shrink and confirm what violates it."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from lpmdp._arguments.checks import as_count, as_generator
from lpmdp.errors import InputError, NumericalError
from lpmdp.mdp import MDP
from lpmdp.typing import Family, FeatureBuilder, MatrixLike, Seed, Solver
from lpmdp.validation.counterexamples import shrinking
from lpmdp.validation.counterexamples.arguments import search_space
from lpmdp.validation.counterexamples.confirmation import Judged, confirm
from lpmdp.validation.counterexamples.digits import fewer_digits
from lpmdp.validation.counterexamples.race import Runner, Track, race, run_leg
from lpmdp.validation.counterexamples.result import SearchResult
from lpmdp.validation.counterexamples.screening import FAILED, UNRELIABLE, Trial
from lpmdp.validation.counterexamples.space import SearchSpace
from lpmdp.validation.workers.cores import as_workers, on_cores, one_thread

BUDGET = 12_000
_GLOBAL_SECONDS, _HURRIED_SECONDS = 10.0, 1.0
_MOST_CONFIRMATIONS = 4  # of the forms that one counterexample took as it shrank
_ROUNDING_COST = 1e-5  # of the tightest share, for shorter numbers


class _Hunt:
    """One search. Whatever it has at any moment is enough for a result."""

    def __init__(
        self,
        space: SearchSpace,
        seed: Seed,
        run_legs: Callable[..., Any],
        progress: Callable[[int, float], None] | None,
    ):
        self.space, self.progress = space, progress
        self.track = Track(space, as_generator(seed), run_legs, self._note)
        self.best, self.trail = Trial(None, FAILED), list[Trial]()

    def _note(self, trial: Trial) -> None:
        self.best = max(self.best, trial, key=lambda one: one.rank)
        if self.progress:
            self.progress(self.track.trials, math.exp(min(self.best.score, 700)))

    def _confirmed_counterexample(self, seconds: float) -> Judged | None:
        """The simplest form that stands. One with a confirmed theta is preferred."""
        standing = None
        for trial in [*self.trail[:0:-1][: _MOST_CONFIRMATIONS - 1], *self.trail[:1]]:
            judged = confirm(self.space, trial, seconds if standing is None else _HURRIED_SECONDS)
            if judged and judged.certificate.claims[0].verdict == "violated":
                if judged.confirmed is not False:
                    return judged
                standing = standing or judged
        return standing

    def _check_usable(self) -> None:
        if self.best.score == FAILED:
            raise InputError(
                f"every candidate of the search failed. The first said: {self.track.first_failure}"
            )

    def run(self, budget: int, shrink: bool) -> Judged:
        """Search until a counterexample stands, or the budget is spent."""
        leaders: list[Runner] = []
        for leaders in race(self.track, self.space.limits, budget):
            self._check_usable()
            for runner in (runner for runner in leaders if shrink and runner.best.is_violated):
                self.trail = [runner.best]
                for trial in shrinking.shrink(self.track, runner.best, budget // 4):
                    self.trail.append(trial)
                if judged := self._confirmed_counterexample(_GLOBAL_SECONDS):
                    return judged
                runner.disqualify()
                self.best, self.trail = max((one.best for one in leaders), key=lambda one: one.rank), []
        return self.tightest([runner.best for runner in leaders], _GLOBAL_SECONDS, tidy=True)

    def tightest(self, trials: list[Trial], seconds: float, tidy: bool) -> Judged:
        """The trial with the largest share under the full judgement, which may be less than it promised."""
        found: list[tuple[float, Judged]] = []
        for trial in sorted(trials, key=lambda one: one.rank, reverse=True):
            if trial.score <= UNRELIABLE or (
                found and max(score for score, _ in found) >= trial.score - 1e-3
            ):
                break
            forms = (
                [trial, *fewer_digits(self.track, trial, trial.score - _ROUNDING_COST)] if tidy else [trial]
            )
            if judged := confirm(self.space, forms[-1], seconds):
                share = judged.certificate.claims[0].share
                found.append((math.log(share) if share > 0 else trial.score, judged))
        if not found:
            raise NumericalError(
                "no candidate has a verdict that stands clear of rounding and of ties between actions; "
                "the features may not tell actions apart, or may be nearly dependent"
            )
        return max(found, key=lambda entry: entry[0])[1]

    def after_ctrl_c(self) -> Judged:
        """The best so far, with little time for the global solver."""
        if self.best.score <= UNRELIABLE:
            raise KeyboardInterrupt
        self.trail = self.trail[-1:]
        return self._confirmed_counterexample(_HURRIED_SECONDS) or self.tightest(
            [self.best], _HURRIED_SECONDS, False
        )


def search(
    claim: str,
    *,
    discount: float | None = None,
    p: float | str = "auto",
    temperature: float = 1.0,
    states: int = 8,
    actions: int = 2,
    features: int | str | MatrixLike | FeatureBuilder = 2,
    lookahead: bool = False,
    weights: str | ArrayLike | None = None,
    solver: str | Solver = "newton",
    model: MDP | str | Family | None = None,
    also: str | Collection[str] = (),
    keep_rewards: bool = False,
    budget: int = BUDGET,
    shrink: bool = True,
    seed: Seed = 0,
    workers: int | None = None,
    progress: Callable[[int, float], None] | None = None,
) -> SearchResult:
    """Look for a small problem on which a claim is false, by making its share as large as possible.

    The share is the claim's left side over its right side. Random problems seldom bring it near 1, so this
    tunes the transitions, the rewards and the features. A counterexample gets a full certificate, and is
    shrunk until a person can read it. Ctrl-C ends the search, which then returns the best that it has.

    Parameters
    ----------
    claim : str
        An inequality, as `certify` takes it, or the name of a built-in bound, such as "theorem10".
    discount : float, optional
        The discount factor, in [0, 1). None is 0.95, or that of `model`.
    p : float or str, default "auto"
        The exponent of the norm, from 1 to inf. "auto" is chosen anew for each candidate.
    temperature : float, default 1.0
        The temperature of the soft maximum over actions. 0 gives the hard maximum.
    states : int, default 8
        The most states of a candidate. A given `model` has its own.
    actions : int, default 2
        The most actions, likewise.
    features : int or str or array_like or callable, default 2
        The most features. Anything else holds the features fixed: a kind such as "fourier:2", your own
        function `features(mdp, rng)`, or a matrix for a given `model`.
    lookahead : bool, default False
        Whether the features are those of the states, as in `Problem.on_states`.
    weights : str or array_like, optional
        A kind of weights, such as "stationary:uniform,0.1", or weights for a given `model`. None is uniform.
    solver : str or callable, default "newton"
        With a built-in name, theta is the global minimiser of the residual. With your own function
        `solver(problem, rng)`, it is whatever that returns for the generator of seed 0.
    model : MDP or str or callable, optional
        Take the transitions from this model, from an example such as "garnet:10,2,3", or from your own
        function `family(rng)`, and search the rewards and the features alone.
    also : str or sequence of str, optional
        What else to search: "weights", "temperature" or both.
    keep_rewards : bool, default False
        Whether to leave the rewards of `model` as they are.
    budget : int, default 12000
        About how many candidates to judge. Shrinking a counterexample takes further ones.
    shrink : bool, default True
        Whether to stop at the first counterexample and shrink it. False spends the whole budget on the
        largest share, even above 1.
    seed : int or numpy.random.Generator, default 0
        The seed of the random numbers. The result does not depend on the number of workers.
    workers : int, optional
        The number of processes. None uses one per core.
    progress : callable, optional
        Called now and then with the number of candidates judged and the largest share so far.

    Returns
    -------
    SearchResult
        The `check` of the claim, the `certificate` and the `problem`. If the verdict is not "violated", this
        is the tightest instance that was found, which proves nothing about the claim.

    Examples
    --------
    >>> found = search("error <= horizon * best_error", p=80, states=2, actions=1, workers=1)
    >>> found.check.verdict, found.confirmed
    ('violated', True)
    """
    sizes = states, actions, features
    space = search_space(
        claim, discount, p, temperature, sizes, weights, solver, model, also, keep_rewards, lookahead
    )
    budget, interrupted = as_count("budget", budget), False
    has_users_code = any(map(callable, (solver, model, features)))
    with one_thread(), on_cores(partial(run_leg, space), as_workers(workers), has_users_code) as run_legs:
        hunt = _Hunt(space, seed, run_legs, progress)
        try:
            judged = hunt.run(budget, shrink)
        except KeyboardInterrupt:
            judged, interrupted = hunt.after_ctrl_c(), True
    return SearchResult(judged, hunt.track.trials, hunt.track.failed, hunt.track.first_failure, interrupted)
