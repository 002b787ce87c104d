from dataclasses import replace

import jax
import numpy as np
import pytest

from tagjax import TagjaxError
from tagjax.core.keys import create_key
from tagjax.interactive import Hybrid
from tagjax.models import create


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"noise": 1}, "noise must be at least 0 and below 1, not 1"),
        ({"learning_rate": "0"}, "learning_rate must be above 0, not 0"),
        ({"learning_rate": "inf"}, "must be a finite number"),
        ({"noise": "nan"}, "must be a finite number"),
        ({"epoch": "3"}, "Did you mean 'epochs'"),
        ({"epochs": "2.5"}, "epochs must be an integer"),
        ({"adversary": "maybe"}, "true or false"),
        ({"corruption": "gausian"}, "Did you mean 'gaussian'"),
        ({"preset": "x"}, "Choose from: paper"),
        ({"smoothin": 0.1}, "Did you mean 'smoothing'"),
    ],
)
def test_invalid_setting_error_names_valid_values(values, message):
    with pytest.raises(TagjaxError, match=message):
        create("tr-aae", **values)


def test_upper_bound_can_be_inclusive():
    assert Hybrid(random_share=1).random_share == 1
    with pytest.raises(TagjaxError, match="at least 0 and at most 1, not"):
        Hybrid(random_share=1.00001)


def test_pytree_leaves_are_float_settings():
    leaves = jax.tree.leaves_with_path(create("clare", alpha=0.5))
    assert {path[0].name: value for path, value in leaves} == {"alpha": 0.5, "tol": 1e-2}
    model = create("tr-aae")
    assert jax.tree.map(lambda value: value, model) == model
    assert jax.tree.structure(model) == jax.tree.structure(replace(model, noise=0.1))
    assert jax.tree.structure(model) != jax.tree.structure(replace(model, hidden=1))


def test_array_of_float_settings_is_validated():
    assert create("tr-aae", noise=np.float32(0.5)).noise == 0.5
    assert create("tr-aae", noise=np.array([0.1, 0.2])).noise.shape == (2,)
    with pytest.raises(TagjaxError, match=r"below 1, not 2\.0"):
        create("tr-aae", noise=np.array([0.1, 2.0]))


@pytest.mark.parametrize("seed", [0, 7, 2**31 - 1, 2**32 + 5])
def test_create_key_matches_jax(seed):
    assert create_key(seed) == jax.random.key(seed)
