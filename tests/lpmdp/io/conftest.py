import pytest

from lpmdp import load_transitions
from lpmdp.solvers import estimate_mdp, solve


@pytest.fixture
def planned_values():
    """V* at discount 0.9 of the model that a log estimates."""
    return lambda source, **options: solve(estimate_mdp(load_transitions(source, **options), 0.9)).v
