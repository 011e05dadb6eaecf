"""Example models: the paper's, random and scalable families, control problems and known counterexamples."""

from lpmdp.examples.control import controlled_queue, inventory, mountain_car, queueing_network, two_queues
from lpmdp.examples.theory import (
    baird,
    chain,
    forest,
    garnet,
    grid_world,
    nearly_tight,
    river_swim,
    showcase,
    six_state,
    tsitsiklis_van_roy,
)

__all__ = [
    "baird",
    "chain",
    "controlled_queue",
    "forest",
    "garnet",
    "grid_world",
    "inventory",
    "mountain_car",
    "nearly_tight",
    "queueing_network",
    "river_swim",
    "showcase",
    "six_state",
    "tsitsiklis_van_roy",
    "two_queues",
]
