from dataclasses import replace

import optax
import pytest

from tagjax.evaluation.experiment.fingerprint import compute_data_fingerprint, compute_fingerprint
from tagjax.models import MultDAE

SOURCE = """
from dataclasses import dataclass
from tagjax.models import Model

SCALE = 2.0
UNUSED = 1
calls = []

def transform(x):
    return [SCALE * value + 1 for value in x]

@dataclass(frozen=True)
class Mine(Model):
    rate: float = 0.5

    def score(self, params, batch):
        calls.append(1)
        return transform(params["a"])
"""


def fingerprint_source(source):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return compute_fingerprint(namespace["Mine"]())


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ("UNUSED = 1", "UNUSED = 2\n\n# a comment", True),
        ("calls = []", "calls = [1]", True),
        ("0.5", "0.25", False),
        ('"a"', '"b"', False),
        ("value + 1", "value - 1", False),
        ("SCALE = 2.0", "SCALE = 3.0", False),
    ],
)
def test_model_fingerprint_follows_the_code_that_the_model_uses(old, new, is_same):
    assert (fingerprint_source(SOURCE) == fingerprint_source(SOURCE.replace(old, new))) == is_same


def test_model_fingerprint_covers_optimizers_and_schedules():
    def fingerprint_optimizer(create_optimizer, decay_steps):
        optimizer = create_optimizer(optax.cosine_decay_schedule(0.1, decay_steps))
        return compute_fingerprint(MultDAE().with_optimizers(reconstruction=optimizer))

    expected = fingerprint_optimizer(optax.adam, 10)
    assert fingerprint_optimizer(optax.adam, 10) == expected
    assert fingerprint_optimizer(optax.adam, 20) != expected
    assert fingerprint_optimizer(optax.sgd, 10) != expected


def test_data_fingerprint_covers_content_but_not_the_name(topics):
    expected = compute_data_fingerprint(topics)
    assert compute_data_fingerprint(replace(topics, name="copy")) == expected
    for change in ({"texts": topics.texts[::-1]}, {"evidence_only": frozenset({"code0"})}):
        assert compute_data_fingerprint(replace(topics, **change)) != expected
