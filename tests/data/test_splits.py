import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from tagjax.data.batch import Encoded
from tagjax.data.splits import hold_out, mask_tags


@given(st.lists(st.integers(1, 20), min_size=1, max_size=10), st.booleans())
def test_hiding_loses_nothing(lengths, cold):
    tags = np.float32([np.arange(20) < length for length in lengths])
    held = mask_tags(Encoded(sparse.csr_array(tags)), np.random.default_rng(0), cold)
    np.testing.assert_array_equal((held.queries.tags + held.hidden).toarray(), tags)
    assert held.hidden.sum(axis=1).tolist() == [n if cold else max(1, n // 5) for n in lengths]


def test_evidence_is_never_hidden():
    items = Encoded(sparse.csr_array(np.ones((30, 3), np.float32)), evidence_only=(0, 2))
    assert mask_tags(items, np.random.default_rng(0)).hidden.sum(axis=0).tolist() == [0, 30, 0]


@given(st.lists(st.integers(0, 8), min_size=2, max_size=40), st.integers(1, 10))
def test_groups_stay_whole(groups, count):
    groups = np.array(groups)
    rest, held = hold_out(np.ones(len(groups), bool), count, groups, np.random.default_rng(0))
    assert sorted([*rest, *held]) == list(range(len(groups))) and len(rest)
    assert not set(groups[rest]) & set(groups[held])
    assert bool(len(held)) == (len(set(groups)) > 1)
