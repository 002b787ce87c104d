from dataclasses import dataclass
from math import comb

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from tagjax import TagjaxError
from tagjax.interactive import (
    POLICIES,
    Bandit,
    Interactions,
    Policy,
    select_masked_top_k,
    simulate,
)
from tagjax.interactive.policy import BROWSED


@dataclass(frozen=True, kw_only=True)
class InOrder(Policy):
    def recommend(self, state, user, key, n):
        available_mask = self.get_available_mask(state, user)
        return select_masked_top_k(-jnp.arange(len(available_mask), dtype=float), available_mask, n)


# With n=2 and skip_passed=False, user 0 browses item 0 from (0, 1) and 2 from (1, 2), and leaves at
# (1, 3). User 1 browses 1 from (0, 1), and leaves at (0, 2). User 2 has no interests.
# With skip_passed=True, user 0 also browses 4 from (3, 4), and user 1 also 3 from (2, 3).
SMALL = Interactions(np.array([[1, 0, 1, 0, 1], [0, 1, 0, 1, 0], [0, 0, 0, 0, 0]]))


@pytest.fixture(scope="module")
def comparison():
    policies = {"bandit": "bandit", "no votes": Bandit(influence=0), "hybrid": "hybrid"}
    return simulate("sample", policies, runs=3)


def test_simulate_matches_hand_computed_result():
    simulation = simulate(SMALL, InOrder(skip_passed=False), n=2, runs=2)
    np.testing.assert_array_equal(simulation.browses, [[2, 1, 0]] * 2)
    np.testing.assert_allclose(simulation.user_recall[0], [2 / 3, 1 / 2, np.nan])
    np.testing.assert_allclose(simulation.recall_by_round(), [2 / 5, 3 / 5, 3 / 5])
    summary = simulation.summary()
    metrics = [summary[key] for key in ("recall", "user_recall", "diversity", "visit_length")]
    assert metrics == pytest.approx([3 / 5, 7 / 12, 3 / 5, 2])
    assert simulate(SMALL, InOrder(), n=2, runs=1).browses.tolist() == [[3, 2, 0]]


def test_random_policy_matches_exact_expectation():
    item_count, n, interest_counts, expected = 40, 4, (5, 12, 25), []
    for count in interest_counts:
        miss_probabilities = [
            comb(item_count - count, n) / comb(item_count - browsed, n) for browsed in range(count)
        ]
        expected.append(np.cumprod(1 - np.array(miss_probabilities)).sum())
    interests = Interactions(np.arange(item_count) < np.array(interest_counts)[:, None])
    browses = simulate(interests, "random", n, runs=4_000, skip_passed=False).browses
    assert (np.abs(browses.mean(0) - expected) < 3.5 * browses.std(0) / 4_000**0.5).all()


def test_users_arrive_in_random_order_and_see_earlier_browses():
    @dataclass(frozen=True, kw_only=True)
    class FirstUserOnly(Policy):
        def recommend(self, state, user, key, n):
            return jnp.where((state["seen"] == BROWSED).any(), -1, jnp.zeros(1, int))

    browses = simulate(Interactions(np.ones((3, 1))), FirstUserOnly(), runs=600).browses
    assert (browses.sum(axis=1) == 1).all() and (np.abs(browses.sum(axis=0) - 200) < 45).all()


def test_policy_inputs_depend_only_on_responses_to_shown_items():
    def record_policy_inputs(interests):
        calls = []

        @dataclass(frozen=True, kw_only=True)
        class Recording(InOrder):
            def recommend(self, state, user, key, n):
                jax.debug.callback(lambda *values: calls.append(str(values)), state, user)
                return super().recommend(state, user, key, n)

        simulate(Interactions(np.array([interests])), Recording(), n=1, runs=1)
        jax.effects_barrier()
        return sorted(calls)

    expected = record_policy_inputs([1, 0, 0, 0])
    assert record_policy_inputs([1, 0, 1, 1]) == expected != record_policy_inputs([1, 1, 0, 0])


def test_lists_longer_than_catalogue_reach_full_recall():
    for simulation in simulate(SMALL.matrix, list(POLICIES), n=50, runs=2).values():
        assert simulation.browses.tolist() == [[3, 2, 0]] * 2


def test_bandit_beats_hybrid_and_gains_from_votes(comparison):
    recalls = {name: simulation.recall.mean() for name, simulation in comparison.items()}
    assert recalls["bandit"] > 1.05 * recalls["no votes"] > recalls["hybrid"]


def test_comparison_matches_separate_run_and_scipy_paired_interval(comparison):
    separate = simulate("sample", "hybrid", runs=3)
    np.testing.assert_array_equal(comparison["hybrid"].browses, separate.browses)
    summary = comparison.summary()
    expected = stats.ttest_rel(separate.recall, comparison["bandit"].recall).confidence_interval()
    assert summary["best"] == "bandit" and list(summary["differences"]) == ["no votes", "hybrid"]
    assert summary["differences"]["hybrid"]["intervals"]["recall"] == pytest.approx(list(expected))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"policy": []}, "at least one policy"),
        ({"policy": ["knn", "knn"]}, "listed twice"),
        ({"policy": ["knn", "random"], "novelty": 0.5}, "Unknown setting 'novelty'"),
        ({"policy": ["knn"], "hybrid.threshold": 1}, "Unknown policy 'hybrid'"),
        ({"n": 2.5}, "n must be an integer"),
        ({"runs": 0}, "runs must be an integer from 1"),
    ],
)
def test_simulate_rejects_invalid_arguments(arguments, message):
    with pytest.raises(TagjaxError, match=message):
        simulate(SMALL, **arguments)
