"""`search` on claims with known answers, beside two other ways to spend the same number of certificates."""

import math
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed
from scipy.optimize import differential_evolution

from benchmarks.timing import best_time
from lpmdp import examples, features
from lpmdp.validation import search
from lpmdp.validation.counterexamples.arguments import search_space
from lpmdp.validation.counterexamples.screening import screen
from lpmdp.validation.counterexamples.space import Candidate, small_model

SEEDS, BASELINE_SEEDS = range(200, 210), range(5)  # the search was tuned on seeds below 110


class Case(NamedTuple):
    """A claim and the share to reach. Differential evolution is told sizes at which it can be reached."""

    claim: str
    discount: float
    p: float
    temperature: float
    goal: float
    sizes: tuple[int, int, int]
    most_states: int = 8


CASES = (
    Case("error <= horizon * best_error", 0.95, 80, 1, 1, (2, 2, 2)),
    Case("greedy_loss <= 2 * horizon * best_error", 0.95, 80, 0, 1, (2, 2, 1)),
    Case("greedy_loss <= 2 * horizon * residual", 0.95, 2, 0, 1, (2, 2, 1)),
    Case("error <= 2 * horizon * best_error", 0.9, 2, 1, 1, (5, 1, 1), most_states=5),
    Case("theorem10", 0.95, 1000, 1, 0.98, (2, 1, 1)),
    Case("refined", 0.95, 1000, 1, 0.99, (2, 1, 1)),
)


def share_of(case):
    """The search's own judge: quick, and with all starts for a record."""
    space = search_space(
        case.claim, case.discount, case.p, case.temperature, (8, 2, 2), None, "newton", None, (), False
    )
    record = [0.0]

    def share(mdp, matrix):
        candidate = Candidate(mdp, matrix, case.temperature, None)
        if (found := math.exp(min(screen(space, candidate, 2).score, 700))) > record[0]:
            found = math.exp(min(screen(space, candidate).score, 700))
            record[0] = max(record[0], found)
        return found

    return share, record


def random_garnets(case, budget, seed):
    (share, record), rng = share_of(case), np.random.default_rng(seed)
    for _ in range(budget):
        states = int(rng.integers(2, 9))
        mdp = examples.garnet(states, 2, int(rng.integers(1, min(states, 3) + 1)), case.discount, rng)
        share(mdp, features.gaussian(mdp, 2, rng, constant=rng.random() < 0.5))
        if record[0] > case.goal:
            break
    return record[0]


def evolution(case, budget, seed):
    (share, record), (states, actions, count) = share_of(case), case.sizes
    pairs = states * actions

    def loss(vector):
        roots, rewards, matrix = np.split(vector, [pairs * states, pairs * (states + 1)])
        mdp = small_model(roots.reshape(states, actions, states) ** 2, 10 * rewards, case.discount)
        return -share(mdp, matrix.reshape(pairs, count))

    size = pairs * (states + 1 + count)
    multiple = max(1, 40 // size)  # the default of 15 would leave only a few generations
    differential_evolution(
        loss,
        [(-1, 1)] * size,
        popsize=multiple,
        maxiter=budget // (multiple * size),
        tol=0,
        polish=False,
        rng=seed,
        callback=lambda intermediate_result: record[0] > case.goal,
    )
    return record[0]


def meets(case, found):
    if case.goal < 1:
        assert found.check.verdict == "holds", found
        return found.check.share >= case.goal
    is_proved = found.check.verdict == "violated" and found.confirmed and found.proof.outcome == "proved"
    return is_proved and found.problem.mdp.n_states <= case.most_states


def table():
    yield "| claim | discount, p, temperature | goal | search | median seconds (most) | certificates | random Garnets | differential evolution |"  # noqa: E501
    yield "|---|---|---|--:|--:|--:|--:|--:|"
    for case in CASES:
        settings = {"discount": case.discount, "p": case.p, "temperature": case.temperature}
        runs = [
            best_time(lambda s=seed, c=case, k=settings: search(c.claim, seed=s, **k), 0) for seed in SEEDS
        ]
        seconds, budget = [time for time, _ in runs], int(np.median([found.tried for _, found in runs]))
        ours = f"{sum(meets(case, found) for _, found in runs)} of {len(runs)}"
        ours += f" ({np.median([found.check.share for _, found in runs]):.3f})" * (case.goal < 1)
        others = []
        for method in random_garnets, evolution:
            shares = np.array(Parallel(-1)(delayed(method)(case, budget, seed) for seed in BASELINE_SEEDS))
            others.append(f"{(shares > case.goal).sum()} of {len(shares)} ({np.median(shares):.3f})")
        goal = (
            f"share {case.goal}"
            if case.goal < 1
            else "refuted" + f", {case.most_states} states" * (case.most_states < 8)
        )
        times = f"{np.median(seconds):.1f} ({max(seconds):.1f})"
        cells = (
            f"`{case.claim}`",
            ", ".join(f"{x:g}" for x in settings.values()),
            goal,
            ours,
            times,
            f"{budget:,}",
            *others,
        )
        yield f"| {' | '.join(cells)} |"
