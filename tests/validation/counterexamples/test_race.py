"""A race must not spend its budget on one local optimum."""

from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lpmdp.validation.counterexamples.arguments import search_space
from lpmdp.validation.counterexamples.candidates import structure
from lpmdp.validation.counterexamples.race import Breeder, Runner, Track
from lpmdp.validation.counterexamples.screening import Trial
from lpmdp.validation.counterexamples.space import Candidate, small_model


def moving_to(successors):
    successors = np.array(successors)
    mdp = small_model(np.eye(len(successors))[successors], np.zeros(successors.size), 0.95)
    return Candidate(mdp, np.ones((successors.size, 1)), 1.0, None)


@given(st.permutations(range(5)), st.integers(0, 999))
def test_a_structure_does_not_depend_on_the_order_of_the_states(order, seed):
    successors, renamed = np.random.default_rng(seed).integers(5, size=(5, 2)), np.argsort(order)
    assert structure(moving_to(renamed[successors[order]])) == structure(moving_to(successors))


def test_the_structures_of_three_states_are_told_apart():
    """Up to the order of the points, three points have seven maps to themselves."""
    assert len({structure(moving_to(np.c_[[*targets]])) for targets in np.ndindex(3, 3, 3)}) == 7


@given(st.integers(0, 999))
def test_copies_of_a_local_optimum_do_not_crowd_out_its_rivals(seed):
    """Theorem 10 has a local optimum with one state, and its best instance is a cycle of two."""
    space = search_space("theorem10", 0.95, 1000, 1, (3, 2, 2), None, "newton", None, (), False)
    breeder = Breeder(Track(space, np.random.default_rng(seed), None, None), space.limits)
    models = [moving_to([[0, 0]])] * 10 + [moving_to([[0], [0]])]
    ranked = [Runner(space.limits, best=Trial(model, -0.02)) for model in models]
    tried = Counter(structure(breeder.offspring(ranked)) for _ in range(100))
    assert tried[structure(moving_to([[1], [0]]))] and tried[structure(models[0])] < 30
