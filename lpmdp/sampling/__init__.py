"""Seeded data from a known MDP: a generative model, offline tuples and online trajectories.

Each sampler has a twin that returns only counts, in memory that does not grow with the number of samples.
"""

from lpmdp.sampling.draws import (
    generative,
    generative_counts,
    offline,
    offline_counts,
    online,
    online_counts,
    reward_width,
)

__all__ = [
    "generative",
    "generative_counts",
    "offline",
    "offline_counts",
    "online",
    "online_counts",
    "reward_width",
]
