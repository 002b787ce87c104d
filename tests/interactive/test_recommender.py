from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tagjax import TagjaxError
from tagjax.core.compilation import record_compilations
from tagjax.interactive import POLICIES, Policy, Recommender

ITEMS = [f"i{index}" for index in range(30)]


def create_recommender(name):
    return Recommender(ITEMS, name, **({} if name == "random" else {"neighbours": 2}))


def assert_states_equal(actual, expected):
    jax.tree.map(np.testing.assert_array_equal, actual.state, expected.state)


@pytest.mark.parametrize("name", POLICIES.list_names())
def test_lists_never_repeat_items_and_survive_save_and_load(name, tmp_path):
    rng, recommender, examined = np.random.default_rng(0), create_recommender(name), {}
    for user in [*map(str, range(70)), *"012" * 12]:
        shown = recommender.recommend(user, 10)
        remaining_count = 30 - len(examined.setdefault(user, set()))
        assert len(set(shown)) == len(shown) == min(10, remaining_count)
        assert not examined[user] & set(shown)
        index = rng.integers(4)
        recommender.observe(user, shown, shown[index] if index < len(shown) else None)
        examined[user] |= set(shown[: index + 1])
    recommender.save(tmp_path / "state")
    assert Recommender.load(tmp_path / "state").recommend("7") == recommender.recommend("7")


def test_neighbours_vote_and_hybrid_is_random_below_threshold():
    knn, hybrid = (Recommender(list("abcdefgh"), name, neighbours=1) for name in ("knn", "hybrid"))
    histories = {"similar": "abcd", "different": "aefg", "target": "abc", "new": "a"}
    for recommender in (knn, hybrid):
        for user, items in histories.items():
            recommender.observe(user, list(items), browsed=list(items))
        assert {recommender.recommend("target", 4)[0] for _ in range(10)} == {"d"}
    assert len({hybrid.recommend("new", 4)[0] for _ in range(30)}) > 4


@pytest.mark.parametrize("name", POLICIES.list_names())
def test_several_browsed_items_mark_items_above_the_last_as_passed(name):
    actual, expected = create_recommender(name), create_recommender(name)
    actual.observe("ann", ITEMS[:6], browsed=["i3", "i1"])
    expected.observe("ann", ITEMS[:2], "i1")
    expected.observe("ann", ITEMS[2:6], "i3")
    assert actual.state["seen"][0, :6].tolist() == [1, 2, 1, 2, 0, 0]
    assert_states_equal(actual, expected)


def test_knn_counts_a_repeated_browse_once():
    actual, expected = create_recommender("knn"), create_recommender("knn")
    for user in ("ann", "bob"):
        expected.observe(user, ["i0"], "i0")
    for user in ("ann", "bob", "bob", "ann"):
        actual.observe(user, ["i0"], "i0")
    assert_states_equal(actual, expected)


@pytest.mark.parametrize("name", POLICIES.list_names())
def test_candidates_restrict_and_fill_the_list(name):
    recommender = create_recommender(name)
    recommender.observe("ann", ["i5"], "i5")
    assert sorted(recommender.recommend("ann", candidates=ITEMS[4:8])) == ["i4", "i6", "i7"]
    shown = recommender.recommend("ann", candidates=np.array(ITEMS[15:]))
    assert len(set(shown) & set(ITEMS[15:])) == 10
    assert recommender.recommend("ann", candidates=[]) == []
    assert len(recommender.recommend("ann")) == 10


def test_candidates_also_restrict_policy_that_ignores_the_mask():
    @dataclass(frozen=True, kw_only=True)
    class FirstItems(Policy):
        def recommend(self, state, user, key, n):
            return jnp.arange(n)

    assert Recommender(ITEMS, FirstItems()).recommend("ann", 3, ["i1", "i9"]) == ["i1"]


@pytest.mark.parametrize("name", ["bandit", "hybrid"])
def test_add_items_keeps_history_and_reuses_compiled_programs(name, tmp_path):
    recommender = create_recommender(name)
    recommender.observe("ann", ITEMS[:28], "i27")
    recommender.add_items(["i0", "new", "new"])
    assert sorted(recommender.recommend("ann")) == ["i28", "i29", "new"]
    with record_compilations() as log:
        recommender.add_items("newer")
        assert sorted(recommender.recommend("ann")) == ["i28", "i29", "new", "newer"]
    assert log.program_count == 0
    recommender.observe("ann", ["newer"], "newer")
    recommender.save(tmp_path / "state")
    loaded = Recommender.load(tmp_path / "state")
    assert loaded.items == [*ITEMS, "new", "newer"]
    assert sorted(loaded.recommend("ann")) == ["i28", "i29", "new"]


@pytest.mark.parametrize("name", POLICIES.list_names())
def test_forget_restores_state_without_the_user(name):
    actual, expected = create_recommender(name), create_recommender(name)
    for recommender in (actual, expected):
        recommender.observe("ann", ["i0", "i1"], "i1")
    actual.observe("bob", ["i0", "i2", "i1", "i3"], ["i1", "i3"])
    actual.forget("bob")
    actual.forget("unknown")
    for key, array in actual.state.items():  # the bandit's residuals are rounded to 1/127
        np.testing.assert_allclose(array, expected.state[key], atol=0.01 * (key == "item_bias"))


def test_forgotten_user_is_not_saved_and_index_is_reused(tmp_path):
    recommender = create_recommender("knn")
    for user, item in {"ann": "i0", "secret-user": "i1", "cy": "i2"}.items():
        recommender.observe(user, [item], item)
    recommender.forget("secret-user")
    recommender.save(tmp_path / "state")
    assert b"secret-user" not in (tmp_path / "state").read_bytes()
    loaded = Recommender.load(tmp_path / "state")
    for user, item in {"dee": "i3", "eve": "i4", "cy": "i5"}.items():
        loaded.observe(user, [item], item)
    assert np.argwhere(loaded.state["seen"]).tolist() == [[0, 0], [1, 3], [2, 2], [2, 5], [3, 4]]


def test_state_that_was_read_is_unchanged_by_later_updates():
    recommender = create_recommender("bandit")
    snapshots = []
    for item in ITEMS[:3]:
        recommender.observe("ann", [item], item)
        snapshots.append(recommender.state)
    recommender.forget("ann")
    assert [int((state["seen"] > 0).sum()) for state in snapshots] == [1, 2, 3]
    recommender.state = snapshots[0]
    recommender.observe("bob", ["i9"], "i9")
    assert int((snapshots[0]["seen"] > 0).sum()) == 1


def test_observe_updates_unread_state_in_place():
    recommender = create_recommender("bandit")
    recommender.observe("ann", ["i0"], "i0")
    address = recommender._state["seen"].unsafe_buffer_pointer()
    recommender.observe("ann", ["i1"], "i1")
    assert recommender._state["seen"].unsafe_buffer_pointer() == address


@pytest.mark.parametrize(
    "items",
    [np.array([7, 8]), [{"id": 7, "title": "a"}, {"id": 8}], [{"sku": "7"}, {"sku": "8"}]],
)
def test_items_may_be_an_array_or_dicts(items):
    assert Recommender(items, "random").items == ["7", "8"]


def test_invalid_requests_raise_and_change_nothing():
    recommender = create_recommender("random")
    with pytest.raises(TagjaxError, match="'i2' is not among the items shown"):
        recommender.observe("ann", ["i0", "i1"], ["i0", "i2"])
    with pytest.raises(TagjaxError, match=r"candidates contains 'x'.*add_items"):
        recommender.recommend("ann", candidates=["x"])
    with pytest.raises(TagjaxError, match="n must be an integer"):
        recommender.recommend("ann", 0)
    with pytest.raises(TagjaxError, match="needs an 'id' key"):
        recommender.add_items([{"title": "a"}])
    with pytest.raises(TagjaxError, match="one column"):
        recommender.add_items(np.eye(2))
    assert not recommender.state["seen"].any() and recommender.items == ITEMS
