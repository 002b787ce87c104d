import numpy as np
import pytest

import tagjax
from tagjax import Dataset
from tagjax.data.feature_scaling import FeatureScaler


def make_items(count, seed):
    """Three classes, each a Gaussian cluster in eight dimensions."""
    classes = np.arange(count) % 3
    features = 3 * np.eye(8)[classes] + np.random.default_rng(seed).normal(size=(count, 8))
    return [f"class{index}" for index in classes], features.astype(np.float32)


@pytest.mark.parametrize("model", ["blend", "knn", "clare"])
@pytest.mark.parametrize(("outlier", "scale"), [(999_999, 1), (0, 1e30)])
def test_extreme_features_do_not_lower_accuracy(model, outlier, scale, tmp_path):
    names, features = make_items(90, seed=0)
    features[7, 4] = outlier
    tags = [[name] for name in names]
    data = Dataset.from_lists(tags, features=features * np.float32(scale), labels=names)
    tagjax.train(data, model).save(tmp_path / "m")
    expected, features = make_items(60, seed=1)
    queries = Dataset.from_lists([[]] * 60, features=features * np.float32(scale))
    actual = [result.tags[0] for result in tagjax.load(tmp_path / "m").suggest_all(queries)]
    assert np.mean(np.array(actual) == expected) > 0.9


@pytest.mark.parametrize("item_count", [3, 90, 3_000])
def test_ordinary_and_binary_features_are_unchanged(item_count):
    rng = np.random.default_rng(0)
    binary = rng.random((item_count, 50)) < np.geomspace(1e-3, 0.99, 50)
    normal = rng.normal(size=(item_count, 8)) * np.geomspace(0.01, 100, 8) + 1_000
    for features in (binary.astype(np.float32), normal.astype(np.float32)):
        np.testing.assert_array_equal(FeatureScaler.fit(features).transform(features), features)


def test_heavy_tail_is_clipped_only_at_its_extreme():
    features = np.random.default_rng(0).lognormal(0, 2, (1_000, 8)).astype(np.float32)
    assert np.mean(FeatureScaler.fit(features).transform(features) != features) < 0.01


@pytest.mark.parametrize("column", ["normal", "binary", "constant"])
@pytest.mark.parametrize("sign", [1, -1])
def test_sentinel_is_clipped_in_any_kind_of_column(column, sign):
    _, features = make_items(90, seed=0)
    features[:, 4] = {"normal": features[:, 4], "binary": features[:, 4] > 0, "constant": 0}[column]
    features[: 1 if column == "constant" else 5, 4] = sign * 999_999
    assert np.abs(FeatureScaler.fit(features).transform(features)).max() < 25


def test_missing_rows_stay_missing():
    features = make_items(90, seed=0)[1] + 1_000
    features[0], features[1] = np.nan, 0
    _, encoded = tagjax.Encoder.fit(
        Dataset.from_lists([["a"]] * 90, features=features), ["features"]
    )
    assert encoded.has_input("features").tolist() == [False, False] + [True] * 88
