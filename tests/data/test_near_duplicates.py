import numpy as np
from scipy import sparse

import tagjax
from tagjax.data.batch import Encoded
from tagjax.data.near_duplicates import find_near_duplicate_groups, group_similar_items


def encode_titles(titles):
    data = tagjax.Dataset.from_lists([["tag"]] * len(titles), titles=titles)
    return tagjax.Encoder.fit(data, ["text"])[1]


def assert_groups_match(actual, expected):
    assert len(set(zip(actual, expected, strict=True))) == len(set(actual))  # no group is mixed
    assert len(set(actual)) < 1.1 * len(set(expected))


def test_sizes_of_one_product_form_a_group_despite_serial_numbers():
    rng = np.random.default_rng(0)
    names = [" ".join(f"w{number}" for number in rng.choice(500, 4)) for _ in range(200)]
    products = rng.permutation(800) // 4
    titles = [f"{names[p]} size{rng.integers(4)} n{row}" for row, p in enumerate(products)]
    assert_groups_match(group_similar_items(encode_titles(titles)), products)
    assert find_near_duplicate_groups(encode_titles([*names, ""])) is None


def test_almost_equal_features_form_a_group():
    rng = np.random.default_rng(0)
    products = np.arange(400) // 4
    features = np.float32(5 + rng.normal(size=(100, 32))[products] + rng.normal(0, 0.05, (400, 32)))
    data = Encoded(sparse.csr_array((400, 1)), features=features.copy())
    assert_groups_match(find_near_duplicate_groups(data), products)
    np.testing.assert_array_equal(data.features, features)


def test_a_chain_of_similar_items_is_not_one_group():
    titles = [" ".join(f"w{start + offset}" for offset in range(12)) for start in range(300)]
    assert np.bincount(find_near_duplicate_groups(encode_titles(titles))).max() < 15
