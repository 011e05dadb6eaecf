import tracemalloc

import numpy as np
import pytest
from scipy import stats

from lpmdp import MDP, InputError, Transitions, examples, load, load_transitions, sampling
from lpmdp.sampling.simulator import RowSampler

ROWS = [[[0.2, 0.5, 0.3], [0, 0, 1]], [[0.9, 0, 0.1], [0, 0, 0]], [[0.25, 0.25, 0.5], [0.6, 0.4, 0]]]
MODEL = MDP(ROWS, [[-3, 20], [5, -np.inf], [0, 7]], 0.9, start=[0.5, 0.5, 0])


def follows(tallies, chances):
    tallies, chances = np.ravel(tallies), np.ravel(chances) / np.sum(chances)
    assert not tallies[chances == 0].any()
    return stats.chisquare(tallies[chances > 0], tallies.sum() * chances[chances > 0]).pvalue > 1e-6


def counted(data):
    return data.counts if isinstance(data, Transitions) else data


@pytest.mark.parametrize("sampler", [sampling.generative, sampling.generative_counts])
def test_generative_samples_follow_the_model(sampler):
    counts = counted(sampler(MODEL, 30_000, seed=1, noise=2))
    assert (counts.visits == 30_000).all() and follows(counts.tallies.toarray(), MODEL.transitions)
    assert counts.reward_range == (-5, 22) and sampling.reward_width(MODEL, 2) == 27
    assert counts.scatter / len(counts) == pytest.approx(4, rel=1e-3)
    assert (
        np.abs(counts.rewards - MODEL.rewards[counts.entry_pairs]) < 10 / np.sqrt(counts.tallies.data)
    ).all()


@pytest.mark.parametrize("sampler", [sampling.offline, sampling.offline_counts])
def test_offline_pairs_follow_the_distribution(sampler):
    weights = np.array([1, 0, 2, 3, 4])
    counts = counted(sampler(MODEL, 100_000, weights, seed=1))
    assert follows(counts.tallies.toarray(), weights[:, None] * MODEL.transitions)
    assert counts.unvisited.tolist() == [False, True, False, False, False]


def test_trajectories_are_chained_and_follow_each_policy():
    data = sampling.online(MODEL, [[0, 0, 1], None], episodes=20_000, steps=3, seed=2)
    states, successors = data.states.reshape(2, -1, 3), data.next_states.reshape(2, -1, 3)
    assert (states[..., 1:] == successors[..., :-1]).all()
    chain = np.array([ROWS[0][0], ROWS[1][0], ROWS[2][1]])
    assert follows(np.bincount(states[0, :, 2]), MODEL.start @ chain @ chain)
    assert follows(np.bincount(data.pairs.reshape(2, -1, 3)[1, :, 0], minlength=5), [1, 1, 2, 0, 0])


def test_online_counts_are_the_counts_of_the_same_walk():
    whole = sampling.online(MODEL, [None], 1000, 600, seed=3, noise=1).counts
    merged = sampling.online_counts(MODEL, [None], 1000, 600, seed=3, noise=1)
    assert (whole.tallies != merged.tallies).nnz == 0 and whole.reward_range == merged.reward_range
    assert merged.rewards == pytest.approx(whole.rewards) and merged.scatter == pytest.approx(whole.scatter)


def test_rewards_follow_the_transition():
    data = sampling.generative(examples.river_swim(3), 500, seed=0)
    paid = (data.states == 2) & (data.actions == 1) & (data.next_states == 2)
    assert paid.any() and ((data.rewards == 1e4) == paid).all()


def test_a_seed_fixes_the_sample_and_the_data_hide_the_model():
    first, again, other = (sampling.generative(MODEL, 50, seed) for seed in (4, 4, 5))
    assert (first.next_states == again.next_states).all() and (first.next_states != other.next_states).any()
    assert not first.space.rewards.any() and first.space.branching == 1


@pytest.mark.parametrize("chance, entry", [(0.0, 1), (0.5, 3), (1 - 2**-53, 3)])
def test_entries_of_probability_zero_are_never_drawn_even_in_late_rows(chance, entry):
    class Fixed:
        def random(self, size):
            return np.full(size, chance)

    sampler = RowSampler(np.tile([0, 0.5, 0, 0.5, 0], 5000), np.arange(5001) * 5)
    assert (sampler.draw(np.arange(5000), Fixed()) == np.arange(5000) * 5 + entry).all()


def test_counts_take_no_memory_for_their_samples():
    tracemalloc.start()
    counts = sampling.generative_counts(MODEL, 10**14), sampling.offline_counts(MODEL, 10**14)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6 and [len(c) for c in counts] == [5 * 10**14, 10**14]


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: sampling.generative(MODEL, 10**9), "above the limit"),
        (lambda: sampling.generative_counts(MODEL, 10**30), "too many"),
        (lambda: sampling.generative(MODEL, 0), "samples_per_pair"),
        (lambda: sampling.offline(MODEL, 5, [1, -1, 0, 0, 0]), r"distribution\[1\]"),
        (lambda: sampling.online(MODEL, [0, 0, 1], 1, 1), r"as in \[policy\]"),
        (lambda: Transitions.from_arrays([0, 1.5], [0, 0], [0, 0], [0, 0]), r"states\[1\] is 1.5"),
        (lambda: Transitions.from_arrays([0], [0], [np.nan], [0]), r"rewards\[0\]"),
        (lambda: Transitions.from_arrays([0], [0], [0], [10**12]), "above the limit"),
        (lambda: Transitions.from_arrays([1], [1], [0], [0], like=MODEL), "not available in state 1"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.fixture
def log(tmp_path):
    def write(text, **options):
        (tmp_path / "log.csv").write_text(text, encoding="utf-8")
        return load_transitions(tmp_path / "log.csv", **options)

    return write


def test_a_spreadsheet_log_with_counts(log):
    data = log(
        "Log\n\nEpisode;State;Action;Reward;Next state;Count\n1;ok;run;2,5;worn;2\n1;worn;fix;-4;scrap;1\n"
    )
    assert data.space.state_labels == ("ok", "worn", "scrap") and data.ends.tolist() == [False, False, True]
    assert data.rewards.tolist() == [2.5, 2.5, -4] and data.next_states.tolist() == [1, 1, 2]


def test_done_ends_an_episode_and_a_cut_off_log_does_not(log):
    data = log("obs,action,reward,next_obs,done\n0,0,1,0,True\n0,0,1,1,False\n0,0,1,2,True\n")
    assert data.space.state_labels == (0, 1, 2, "end") and data.next_states.tolist() == [3, 1, 2]
    assert data.ends.tolist() == [False, False, True, True]
    assert data.counts.unvisited.tolist() == [False, True, False, False]


def test_a_log_beside_its_model(log, tmp_path):
    (tmp_path / "m.csv").write_text("s,a,next,p,r,done\nb,go,a,1,0,0\na,go,b,1,1,1\na,wait,a,1,0,0\n")
    model = load(tmp_path / "m.csv", 0.9)
    data = log("s,a,r,next,done,autoreset\nA,go,1,b,1,disabled\nb,go,0,a,0,disabled\n", like=model)
    assert [model.state_labels[s] for s in data.next_states] == ["end", "a"]
    assert data.counts.unvisited.sum() == 1
    with pytest.raises(InputError, match="line 2: action is 'wait'; the model does not allow"):
        log("s,a,r,next\nb,wait,1,b\n", like=model)


def test_two_spellings_of_a_label_need_a_choice(log):
    text = "s,a,r,next\nlow,x,1,low\nLow,x,2,low\n"
    assert [log(text, match_case=choice).space.n_states for choice in (True, False)] == [2, 1]
    with pytest.raises(InputError, match="line 3: state is 'Low'"):
        log(text)


@pytest.mark.parametrize(
    "text, message",
    [
        ("s,a,r,next\n0,0,1,0\n0,0,,0\n", "line 3: reward is empty"),
        ("s,a,next\n0,0,1\n", "Missing: reward"),
        ("s,a,r,next,count\n0,0,1,0,0.5\n", "line 2: count"),
        ("s,a,r,next,count\n0,0,1,0,1e15\n", "above the limit"),
        ("s,a,r,next,probability\n0,0,1,0,0.3\n0,0,1,1,0.7\n", "a model, not a log"),
    ],
)
def test_bad_logs_are_named(log, text, message):
    with pytest.raises(InputError, match=message):
        log(text)
