"""The test problems of approximate dynamic programming. Each has coordinates and a start."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from lpmdp._arguments.checks import as_count, as_positive
from lpmdp._arguments.limits import check_size
from lpmdp._model_data import from_rows
from lpmdp.examples.outcomes import from_outcomes, numbered_states
from lpmdp.mdp import MDP, model_from_data
from lpmdp.typing import Indices


def controlled_queue(states: int = 1000, discount: float = 0.98) -> MDP:
    """Build a single queue whose rate of service is chosen at every step.

    A job arrives with probability 0.2, and one leaves with the chosen probability q, which is 0.2, 0.4, 0.6
    or 0.8. A step costs the length of the queue plus 60 q^3. The queue starts empty.

    Parameters
    ----------
    states : int, default 1000
        The number of lengths that the queue can have, from 0 up.
    discount : float, default 0.98
        The discount factor, in [0, 1).

    Returns
    -------
    MDP
        The model, whose rewards are the costs with their sign changed.

    References
    ----------
    After D. P. de Farias and B. Van Roy (2003).
    """
    jobs, rates = numbered_states("the queue", states, 4), (0.2, 0.4, 0.6, 0.8)
    longer, shorter = np.minimum(jobs + 1, jobs[-1]), np.maximum(jobs - 1, 0)
    outcomes = [
        (action, following, chance, -(jobs + 60 * rate**3))
        for action, rate in enumerate(rates)
        for following, chance in ((longer, 0.2), (shorter, rate), (jobs, 0.8 - rate))
    ]
    return from_outcomes([f"rate {rate}" for rate in rates], outcomes, discount, start=jobs == 0)


def two_queues(size: int = 50, discount: float = 0.98) -> MDP:
    """Build two queues with one server, which chooses at every step which of them to serve.

    Jobs arrive at the rates 0.2 and 0.12, and are served at the rates 0.6 and 0.3. Dividing a rate by 0.92
    gives its probability in one step. Each waiting job costs 1 or 1.5 a step. Both queues start empty.

    Parameters
    ----------
    size : int, default 50
        The number of lengths that each queue can have, from 0 up.
    discount : float, default 0.98
        The discount factor, in [0, 1).

    Returns
    -------
    MDP
        The model, with size^2 states, whose coordinates are the two lengths.
    """
    size = as_count("size", size, 2)
    states = numbered_states("the two queues", size * size, 2)
    lengths, strides = np.divmod(states, size), (size, 1)
    reward, outcomes = -(lengths[0] + 1.5 * lengths[1]), []
    for served, service in enumerate((0.6, 0.3)):
        events = [(states + strides[k] * (lengths[k] < size - 1), rate) for k, rate in enumerate((0.2, 0.12))]
        events += [(states - strides[served] * (lengths[served] > 0), service), (states, 0.6 - service)]
        outcomes += [(served, following, rate / 0.92, reward) for following, rate in events]
    names = "serve first", "serve second"
    return from_outcomes(names, outcomes, discount, coordinates=np.transpose(lengths), start=states == 0)


def queueing_network(size: int = 8, discount: float = 0.99) -> MDP:
    """Build a network of four queues and two servers, each of which chooses between two of the queues.

    Jobs arrive at the first and the third queue, each with probability 0.08 a step. They go on from the first
    to the second, and from the third to the fourth. One server has the first and the fourth queue, and the
    other the second and the third. A service ends with probability 0.12 in the first two queues, and 0.28 in
    the others. At most one thing happens in a step, and a job cannot enter a full queue. Each job in the
    network costs 1 a step, and the network starts empty.

    Parameters
    ----------
    size : int, default 8
        The number of lengths that each queue can have, from 0 up.
    discount : float, default 0.99
        The discount factor, in [0, 1).

    Returns
    -------
    MDP
        The model, with size^4 states, whose coordinates are the four lengths.

    References
    ----------
    After D. P. de Farias and B. Van Roy (2003).
    """
    size = as_count("size", size, 2)
    states = numbered_states("the network", size**4, 4)
    lengths, strides = np.transpose(np.unravel_index(states, (size,) * 4)), size ** np.arange(3, -1, -1)

    def after(move: tuple[int, ...]) -> Indices:
        is_possible = ((lengths + move >= 0) & (lengths + move < size)).all(axis=1)
        return np.asarray(states + is_possible * (strides @ move))

    arrivals = [(after((1, 0, 0, 0)), 0.08), (after((0, 0, 1, 0)), 0.08)]
    services = {
        1: (after((-1, 1, 0, 0)), 0.12),
        2: (after((0, -1, 0, 0)), 0.12),
        3: (after((0, 0, -1, 1)), 0.28),
        4: (after((0, 0, 0, -1)), 0.28),
    }
    choices, reward, outcomes = ((1, 2), (1, 3), (4, 2), (4, 3)), -1.0 * lengths.sum(axis=1), []
    for action, queues in enumerate(choices):
        events = [*arrivals, *(services[queue] for queue in queues)]
        events.append((states, 1 - sum(chance for _, chance in events)))
        outcomes += [(action, following, chance, reward) for following, chance in events]
    names = [f"serve {first} and {second}" for first, second in choices]
    return from_outcomes(names, outcomes, discount, coordinates=lengths, start=states == 0)


def inventory(states: int = 201, actions: int = 50, demand: float = 19.0, discount: float = 0.99) -> MDP:
    """Build a store that orders stock at every step, and loses the demand that it cannot meet.

    An order arrives at once, and costs 10 plus 2 a unit. Each unit then in stock costs 0.05, and each unit
    sold earns 4. Demand is geometric on 0, 1, 2 and so on. The store starts empty.

    Parameters
    ----------
    states : int, default 201
        The number of levels of stock, from 0 up. An order that would not fit is unavailable.
    actions : int, default 50
        The number of sizes of an order, from 0 up.
    demand : float, default 19.0
        The mean demand in a step.
    discount : float, default 0.99
        The discount factor, in [0, 1).

    Returns
    -------
    MDP
        The model. Its rows of transitions are dense.
    """
    orders, demand = as_count("actions", actions), as_positive("demand", demand)
    levels = numbered_states("the inventory", states, orders := min(orders, as_count("states", states, 2)))
    check_size("transitions", len(levels) ** 2 * orders, "the inventory")
    stock, order = np.nonzero(levels[:, None] + np.arange(orders) < len(levels))
    pair, left = np.nonzero(levels <= (stock + order)[:, None])
    held, more = stock + order, demand / (1 + demand)  # `more` is the chance of at least one further unit
    chance = more ** (held[pair] - left) * np.where(left > 0, 1 - more, 1.0)
    reward = 4 * demand * (1 - more**held) - 0.05 * held - 2 * order - 10 * (order > 0)
    data = from_rows(stock[pair], order[pair], left, chance, reward[pair], range(len(levels)), range(orders))
    return model_from_data(replace(data, coordinates=levels, start=levels == 0), discount)


def mountain_car(size: int = 40, discount: float = 0.99) -> MDP:
    """Build the mountain car on a lattice of positions and velocities. It must swing back to climb out.

    Each step costs 1 until the position is at least 0.5, where the car stays. It starts at rest near -0.5.
    A step that ends between points of the lattice goes to the four around it, with bilinear weights.

    Parameters
    ----------
    size : int, default 40
        The number of positions from -1.2 to 0.6, and of velocities from -0.07 to 0.07.
    discount : float, default 0.99
        The discount factor, in [0, 1).

    Returns
    -------
    MDP
        The model, with size^2 states and the actions left, coast and right.
    """
    size = as_count("size", size, 2)
    states = numbered_states("the mountain car", size * size, 3)
    low, step = np.array([-1.2, -0.07]), np.array([1.8, 0.14]) / (size - 1)
    cells = np.transpose(np.divmod(states, size))
    position, velocity = (points := low + step * cells).T
    at_goal, outcomes = position >= 0.5, []
    for action in range(3):
        speed = np.clip(velocity + 0.001 * (action - 1) - 0.0025 * np.cos(3 * position), -0.07, 0.07)
        place = np.clip(position + speed, -1.2, 0.6)
        reached = np.where(
            at_goal[:, None], cells, ((np.c_[place, speed * (place > -1.2)] - low) / step).round(9)
        )
        corner = np.minimum(reached.astype(int), size - 2)
        for shift in np.ndindex(2, 2):
            weight = np.where(shift, reached - corner, 1 - (reached - corner)).prod(axis=1)
            outcomes.append((action, (corner + shift) @ [size, 1], weight, at_goal - 1.0))
    start = states == np.abs((points - [-0.5, 0]) / step).sum(axis=1).argmin()
    return from_outcomes(("left", "coast", "right"), outcomes, discount, coordinates=points, start=start)
